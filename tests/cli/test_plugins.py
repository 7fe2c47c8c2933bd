"""The commands that reach plugins, keyed datasets and `_errors`."""

import json
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

from tests.cli.shell import DROONGA, Shell, without_colours
from tests.cli.test_commands import alive
from tests.nodes import PATIENCE, eventually

PLUGIN = '''import os
import droonga_py as droonga

@droonga.function
def words(event, params):
    """Each word that is long enough."""
    for word in event.record["message"].split():
        if len(word) >= params.get("least", 0):
            yield word, 1

@droonga.function
def sizes(batch):
    yield "events", batch.num_rows

@droonga.function
def shout(rows):
    return sorted(({"word": row["key"].upper()} for row in rows), key=str)

@droonga.function
def spin(event, params):
    open(f"{params['folder']}/{os.getpid()}.pid", "w").close()
    while True:
        pass
    yield

@droonga.handler("echo", route="any")
def echo(message, context):
    return message.body
'''
CATALOG = """
plugins: [{}]
datasets: {{logs: {{}}, users: {{key: id, text: [bio]}}}}
routes: [{{match: "app.**", dataset: logs}}]
"""
USERS = [
    {"id": 1, "bio": "\x1b likes tea, and [b]more[/b] tea"},
    {"id": "b", "bio": "tea or a pie"},
]


@pytest.fixture(scope="module")
def node(start_shared_node, tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugins") / "mine.py"
    plugin.write_text(PLUGIN)
    node = start_shared_node(CATALOG.format(plugin))
    node.call("add", {"records": ["to be or", "not to be", "be"]})
    node.call("add", {"records": USERS}, "users")
    return node


@pytest.fixture
def shell(tmp_path, node):
    return Shell(tmp_path, node)


def test_plugins_lists_what_each_adds(shell):
    listed = {row["name"]: row["kind"] for row in shell.run("plugins").rows}
    functions = dict.fromkeys(["words", "sizes", "shout", "spin"], "function")
    assert listed == functions | {"echo": "handler"}
    assert "search" in [row["name"] for row in shell.run("plugins", "--all").rows]
    assert "Each word that is long enough." in shell.screen("plugins")


def test_call_takes_any_message(shell):
    assert shell.run("call", "echo", '{"a": [1]}', "-d", "logs").rows == [{"a": [1]}]
    assert shell.run("call", "system.flush", "-", stdin=b"{}").rows == [True]
    for arguments, cause in [(["ehco"], "did you mean 'echo'"), (["echo", "{a"], "not JSON")]:
        result = shell.run("call", *arguments)
        assert result.code == 2 and cause in result.err


def test_find_gives_a_line_for_each_key(shell):
    assert shell.run("find", "-d", "users", "1", "b").rows == USERS
    missed = shell.run("find", "-d", "users", "nobody", "b")
    assert (missed.code, list(map(json.loads, missed.out.splitlines()))) == (1, [None, USERS[1]])


def test_a_search_by_relevance_marks_its_words(shell):
    search = "search", "-d", "users", "--order", "relevance", "tea"
    assert [event["record"] for event in shell.run(*search).rows] == USERS
    screen = shell.screen(*search)
    assert screen.count("\x1b[7mtea\x1b[0m") == 3
    assert r'bio="\x1b likes tea, and [b]more[/b] tea"' in without_colours(screen)


def test_collect_with_functions(shell, node):
    words = "collect", "--map", "words", "--reduce", "sum"
    assert shell.run(*words, "-n2").rows == [{"key": "be", "value": 3}, {"key": "to", "value": 2}]
    assert shell.run(*words, "--param", "least=3", "--finalize", "shout").rows == [{"word": "NOT"}]
    assert '{"word":"BE"}' in shell.screen(*words, "--finalize", "shout")
    assert shell.run("collect", "--collect", "sizes", "--reduce", "sum").rows[0]["value"] == 3
    assert "Wrote 4 records to counts." in shell.screen(*words, "--out", "counts")
    assert node.call("find", {"keys": ["be"]}, "counts")["records"][0]["value"] == 3


def test_collect_shows_progress_and_ctrl_c_stops_the_workers(shell, node):
    ours, theirs = pty.openpty()
    command = [*DROONGA, "collect", "--map=spin", "--reduce=sum", f"--param=folder={shell.folder}"]
    collect = subprocess.Popen(command, env=shell.env, stderr=theirs)
    os.close(theirs)
    try:
        shown = b""
        while b"0 of 3" not in shown:
            shown += os.read(ours, 1 << 16)
        pids = eventually(lambda: [int(path.stem) for path in shell.folder.glob("*.pid")])
        workers = list(map(psutil.Process, pids))
        collect.send_signal(signal.SIGINT)
        assert collect.wait(PATIENCE) == 130
    finally:
        collect.kill()
        os.close(ours)
    eventually(lambda: not any(map(alive, workers)))
    assert node.call("system.status")["running"] == []


def test_errors_are_listed_summed_up_and_replayed(tmp_path, start_node):
    node = start_node("datasets: {logs: {}}")
    shell = Shell(tmp_path, node)
    assert "No errors." in shell.screen("errors")
    with node.connect() as client:
        for tag in ("web", "web", "db"):
            client.store(tag, [[0, {"message": tag}]])
    assert [event["record"]["tag"] for event in shell.run("errors", "-n2").rows] == ["db", "web"]
    causes = shell.run("errors", "--summary").rows
    assert [(row["name"], row["count"]) for row in causes] == [("NoRoute", 2), ("NoRoute", 1)]
    assert "2  NoRoute  no route matches the tag 'web'" in without_colours(shell.screen("errors"))

    node.catalog.write_text("{datasets: {logs: {}}, routes: [{match: '**', dataset: logs}]}")
    eventually(lambda: "applied" in node.log())
    assert "Would replay 2" in shell.screen("errors", "replay", "tag:web", "--dry-run")
    assert node.count() == 0
    assert shell.run("errors", "replay", "tag:web").rows[0]["replayed"] == 2
    assert node.records() == [{"message": "web"}] * 2


def test_search_imports_nothing_heavy():
    program = """if True:
        import sys, droonga_py.cli.main, droonga_py.cli.commands.search
        assert not {"rich", "trio", "msgspec", "msgpack", "pyarrow"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
