"""`droonga search`, `collect` and `status` against a real node."""

import re

import pytest

from tests.cli.shell import Shell, finish, without_colours
from tests.nodes import eventually

SIX = 1_796_104_800  # 2026-12-01T06:00:00Z
EVENTS = 10_500  # more than a page
HOSTILE = "[bold]x[/nope] :smile: \x1b]0;title\x07 \x9b2J \u202e\nforged"
HOSTILE_SHOWN = r"[bold]x[/nope] :smile: \x1b]0;title\x07 \x9b2J \u202e\nforged"


@pytest.fixture(scope="module")
def node(start_shared_node):
    node = start_shared_node()
    with node.connect() as client:
        client.store("web", [[SIX + n, record(n)] for n in range(EVENTS)])
        client.store("odd", [[SIX - 1, {"message": HOSTILE, "odd\x1b": HOSTILE, "odd": HOSTILE}]])
    return node


def record(n):
    return {
        "message": "debug" if n % 2 else "nginx",
        "n": n,
        "service": "cart" if n % 3 else "bank",
    }


@pytest.fixture
def shell(tmp_path, node):
    return Shell(tmp_path, node)


def numbers(result):
    return [event["record"]["n"] for event in result.rows]


def test_a_pipe_gets_the_events_as_the_node_gives_them(shell, node):
    assert shell.run("search").rows == node.call("search", {})["events"]


def test_limit_and_all_follow_the_cursor(shell):
    oldest = "search", "_tag:web", "--order", "oldest"
    assert numbers(shell.run(*oldest, "--all")) == list(range(EVENTS))
    assert numbers(shell.run(*oldest, "-n", "10001")) == list(range(10_001))


@pytest.mark.parametrize(
    ("words", "found"),
    [(["-debug", "-n2", "n:<9"], [8, 6]), (["-n", "2", "--", "-nginx", "-n", "n:<9"], [7, 5])],
)
def test_a_negation_is_not_an_option(shell, words, found):
    assert numbers(shell.run("search", *words)) == found


def test_count_within_times(shell):
    times = "--since", str(SIX + 10), "--until", "2026-12-01T06:01:00Z"
    assert shell.run("search", "--count", *times).rows == [50]


def test_around(shell, node):
    [event] = node.events("n:100")
    around = "search", "--around", event["id"], "--before", "2", "--after", "1"
    assert sorted(numbers(shell.run(*around))) == [98, 99, 100, 101]
    assert re.findall(r"^> .* n=(\d+)", without_colours(shell.screen(*around)), re.M) == ["100"]


def test_a_bare_word_that_finds_nothing_gets_a_suggestion_that_works(shell):
    result = shell.run("search", "bank")
    assert (result.code, result.out) == (1, "")
    assert "'*:bank'" in result.err
    assert shell.run("search", "*:bank").code == 0
    assert shell.run("search", "service:none") == (1, "", "")


def test_a_faulty_query_gets_a_caret(shell):
    result = shell.run("search", "\u65e5\u672c (b")
    assert result.code == 2
    assert result.err.splitlines()[-2:] == ["  \u65e5\u672c (b", "       ^"]


def test_a_closed_pipe_ends_it_quietly(shell):
    search = shell.start("search", "--all")
    search.stdout.readline()
    search.stdout.close()
    assert finish(search) == (0, "", "")


def test_search_in_a_pipe_imports_nothing_heavy(tmp_path, node):
    result = Shell(tmp_path, node, PYTHONPROFILEIMPORTTIME="1").run("search")
    imported = {line.split()[-1].split(".")[0] for line in result.err.splitlines()}
    assert "http" in imported
    assert not imported & {"trio", "rich", "pyarrow", "numpy", "yaml", "httpx", "msgspec"}


@pytest.mark.parametrize("command", [["search"], ["collect", "--by", "odd"]])
def test_a_terminal_shows_events_as_text_and_obeys_nothing_in_them(shell, command):
    screen = without_colours(shell.screen(*command, "_tag:odd"))
    assert HOSTILE_SHOWN in screen
    assert screen.replace("\n", "").isprintable()


def test_collect_names_sorts_and_limits(shell):
    values = "-v", "n=count(),quantile(n, 0)", "--value", "max(n)"
    result = shell.run("collect", "n:<6", "--by", "service", *values, "--sort", "-n", "-n", "1")
    assert result.rows == [
        {"service": "cart", "n": 4, "quantile(n, 0)": pytest.approx(1, rel=0.01), "max(n)": 5}
    ]


def test_collect_sorts_time_buckets_by_time_and_then_by_size(shell):
    rows = shell.run("collect", "n:[3590 TO 3602]", "--by", "service,_time:1h").rows
    assert [(row["_time"][11:13], row["service"], row["count"]) for row in rows] == [
        ("06", "cart", 7),
        ("06", "bank", 3),
        ("07", "cart", 2),
        ("07", "bank", 1),
    ]


def test_status(shell):
    [status] = shell.run("status").rows
    assert status["datasets"]["logs"]["events"] == EVENTS + 1


def test_the_only_dataset_is_the_default_and_tokens_are_sent(tmp_path, start_node):
    tokens = {"DROONGA_READ_TOKEN": "reader-" * 4, "DROONGA_ADMIN_TOKEN": "admin-" * 4}
    node = start_node("{datasets: {web: {}}, routes: [{match: '**', dataset: web}]}", env=tokens)
    with node.connect() as client:
        client.store("web", [[SIX, {"n": 1}]])
    reader = Shell(tmp_path, node, DROONGA_READ_TOKEN=tokens["DROONGA_READ_TOKEN"])
    assert numbers(reader.run("search")) == [1]

    refused = Shell(tmp_path, node, **tokens, DROONGA_TOKEN="wrong").run("search")
    assert refused.code == 2
    assert "DROONGA_TOKEN" in refused.err

    node.catalog.write_text("{datasets: {web: {}, mail: {}}, routes: []}")
    assert "--dataset: mail, web" in eventually(lambda: reader.run("search").err)
    assert numbers(reader.run("search", "-d", "web")) == [1]
