"""`droonga send` against a real node. Each test has a tag of its own."""

import gzip
import json
import signal
import socket
import threading

import pytest

from tests.cli.shell import Shell, finish
from tests.nodes import PATIENCE, eventually

CATALOG = "{datasets: {logs: {}}, routes: [{match: 'app.**', dataset: logs}]}"
RECORDS = [
    {"time": "2026-12-01T06:00:00.123456789Z", "message": "caf\u00e9 \u2028", "n": 1, "x": 1.0},
    {"ts": 1796104801.25, "nested": {"list": [None, True, "2"]}},
]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()
MANY = 60_000  # a dozen chunks


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(CATALOG)


@pytest.fixture
def shell(tmp_path, node):
    return Shell(tmp_path, node)


def numbered(count):
    return "".join(f'{{"n": {n}}}\n' for n in range(count))


def test_every_form_of_a_file_gives_the_same_events(shell, node):
    forms = {
        "clean.jsonl": CLEAN,
        "windows.jsonl": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
        "gaps.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n \n").rstrip(),
        "joined.jsonl": CLEAN.replace(b"\n", b"\n\xef\xbb\xbf", 1),
        "array.json": json.dumps(RECORDS, indent=2).encode(),
        "members.jsonl.gz": gzip.compress(CLEAN[:20]) + gzip.compress(CLEAN[20:]),
    }
    for name, content in forms.items():
        (shell.folder / name).write_bytes(content)
    result = shell.run("send", "app.forms", *forms, "-", stdin=CLEAN)

    copies = len(forms) + 1
    assert result.rows == [{"sent": 2 * copies, "plain": 0, "without_time": 0, "without_zone": 0}]
    assert result.err == ""
    events = node.events("_tag:app.forms")
    assert [event["record"] for event in events] == [RECORDS[0]] * copies + [RECORDS[1]] * copies
    times = {event["time"] for event in events}
    assert times == {"2026-12-01T06:00:00.123456789Z", "2026-12-01T06:00:01.250000000Z"}


def test_no_line_is_lost_and_the_summary_says_what_happened(shell, node):
    lines = {
        b"2020-01-01 06:00:00 caf\xe9": {"message": "2020-01-01 06:00:00 caf\\xe9"},
        b'{"a": "caf\xe9", "b": "C:\\\\x"}': {"a": "caf\\xe9", "b": "C:\\x"},
        b'{"big": 18446744073709551616, "n": NaN}': {"big": "18446744073709551616", "n": None},
        b'{"cut": "sho': {"message": '{"cut": "sho'},
        b"  [1, \0]": {"message": "  [1, \0]"},
        b'{"a":' * 5000: {"message": '{"a":' * 5000},
    }
    result = shell.run("send", "app.odd", stdin=b"\n".join(lines))

    assert result.rows == [{"sent": 6, "plain": 4, "without_time": 5, "without_zone": 1}]
    assert "4 lines held no JSON object" in result.err
    assert "5 lines had no readable time" in result.err
    assert "1 line had no time zone" in result.err
    assert node.records("_tag:app.odd") == list(lines.values())


def test_time_field_and_timezone(shell, node):
    line = b'{"time": 1700000000, "at": "2026-12-01 15:00:00"}'
    options = "--time-field", "at", "--timezone", "Asia/Tokyo"
    assert shell.run("send", "app.zone", *options, stdin=line).err == ""
    assert node.events("_tag:app.zone")[0]["time"] == "2026-12-01T06:00:00.000000000Z"


def test_a_file_is_stored_once_unless_asked_again(shell, node):
    (shell.folder / "same.log").write_text("the same line\n" * 10_000)  # two equal chunks
    shell.run("send", "app.twice", "same.log")
    assert "--again" in shell.run("send", "app.twice", "./same.log").err
    assert node.count("_tag:app.twice") == 10_000
    shell.run("send", "app.twice", "same.log", "--again")
    assert node.count("_tag:app.twice") == 20_000


def test_standard_input_is_stored_every_time(shell, node):
    for _ in range(2):
        shell.run("send", "app.stdin", stdin=b"the same line\n")
    assert node.count("_tag:app.stdin") == 2


def test_a_slow_pipe_goes_out_line_by_line_until_ctrl_c(shell, node):
    sender = shell.start("send", "app.tail")
    for count, piece in enumerate([b"one\ncaf\xc3", b"\xa9\n"], 1):
        sender.stdin.write(piece)
        sender.stdin.flush()
        eventually(lambda count=count: node.count("_tag:app.tail") == count)
    sender.send_signal(signal.SIGINT)
    assert sender.wait(PATIENCE) == 130
    assert "Stopped after" in finish(sender).err
    assert node.records("_tag:app.tail") == [{"message": "one"}, {"message": "caf\u00e9"}]


def test_a_lost_ack_doubles_nothing_and_a_second_run_finishes_the_job(shell, node):
    (shell.folder / "many.jsonl").write_text(numbered(MANY))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = threading.Thread(target=relay_once_without_acks, args=(listener, node))
        relay.start()
        forward = f"127.0.0.1:{listener.getsockname()[1]}"
        failed = shell.run("send", "app.rerun", "many.jsonl", "--forward", forward, "--timeout=1")
        relay.join()
    assert failed.code == 3
    assert "the same command stores only the rest" in failed.err
    eventually(lambda: 0 < node.count("_tag:app.rerun") < MANY)

    assert shell.run("send", "app.rerun", "many.jsonl").code == 0
    assert sorted(record["n"] for record in node.records("_tag:app.rerun")) == list(range(MANY))


def relay_once_without_acks(listener, node):
    sender, _ = listener.accept()
    listener.close()
    with sender, socket.create_connection(node.forward) as upstream:
        upstream.sendall(sender.recv(200_000, socket.MSG_WAITALL))  # a few of the chunks
        upstream.recv(1)  # an ack: the node has stored something


def test_it_carries_on_after_the_node_is_killed(tmp_path, start_node):
    node = start_node()
    sender = Shell(tmp_path, node).start("send", "app")
    sender.stdin.write(numbered(MANY).encode())
    sender.stdin.flush()
    eventually(node.count)
    node.kill()
    sender.stdin.write(b'{"n": -1}\n')
    sender.stdin.flush()
    node.start()
    assert finish(sender).rows[0]["sent"] == MANY + 1
    assert sorted(record["n"] for record in node.records()) == list(range(-1, MANY))


def test_it_warns_of_events_without_a_route(shell):
    assert "2 events in _errors" in shell.run("send", "unrouted", stdin=CLEAN).err


def test_a_terminal_gets_a_progress_bar_and_a_sentence(shell):
    (shell.folder / "clean.jsonl").write_bytes(CLEAN)
    screen = shell.screen("send", "app.bar", "clean.jsonl")
    assert "100%" in screen
    assert "Sent 2 events" in screen
    assert "a tag comes before the file" in shell.screen("send", "clean.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("wide.log", "text\n".encode("utf-16"), "wide.log is not UTF-8 text"),
        ("packed.log", gzip.compress(CLEAN), "packed.log is not UTF-8 text"),
        ("cut.gz", gzip.compress(CLEAN)[:-12], "cannot read cut.gz"),
        ("not.gz", CLEAN, "Not a gzipped file"),
    ],
    ids=["utf-16", "archive", "truncated", "misnamed"],
)
def test_a_file_that_is_not_text_is_refused(shell, node, name, content, cause):
    (shell.folder / name).write_bytes(content)
    result = shell.run("send", "app.refused", name)
    assert (result.code, node.count("_tag:app.refused")) == (2, 0)
    assert cause in result.err


def test_a_missing_file_stops_it_before_anything_is_sent(shell, node):
    result = shell.run("send", "app.missing", "-", "absent.log", stdin=CLEAN)
    assert (result.code, node.count("_tag:app.missing")) == (2, 0)
    assert "absent.log" in result.err
