"""Usage errors, `serve`, `catalog check` and `demo`: all that needs no node beforehand."""

import signal
import socket

import psutil
import pytest

from tests.cli.shell import Shell, finish
from tests.nodes import eventually


@pytest.fixture
def dead_address():
    """A port that is ours and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def shell(tmp_path, dead_address):
    return Shell(tmp_path, DROONGA_FORWARD=dead_address, DROONGA_HTTP=dead_address)


def test_version(shell):
    assert shell.run("--version").out.startswith("droonga 0.")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "commands:"),
        ("serach", "invalid choice"),
        ("search --http nowhere", "is not an address"),
        ("search --limit -1", "-1 is not a whole number"),
        ("search --before 3", "go with --around"),
        ("collect -v latency", "latency is not a value"),
        ("collect --by host --sort -n", "the columns are host, count"),
        ("collect --map words --by host", "do not go with --map"),
        ("collect --map words --param least", "takes NAME=VALUE"),
        ("collect --finalize top -n 3", "takes the place of"),
        ("errors replay -n 1", "no --limit"),
        ("send app --timezone Mars", "Mars is not a zone"),
        ("send app .", "is a folder"),
        ("catalog check", "there is no catalog.yaml here"),
    ],
)
def test_bad_usage(shell, command, cause):
    result = shell.run(*command.split())
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_bad_variable_is_named(tmp_path):
    assert "from DROONGA_HTTP" in Shell(tmp_path, DROONGA_HTTP="8080").run("status").err


@pytest.mark.parametrize("command", ["search", "send app"])
def test_no_node(shell, dead_address, command):
    result = shell.run(*command.split())
    assert result.code == 3
    assert f"cannot reach a node at {dead_address}" in result.err


@pytest.mark.parametrize("command", ["catalog check", "serve"])
def test_a_faulty_catalog_is_reported_with_its_line(shell, command):
    (shell.folder / "catalog.yaml").write_text("datasets:\n  logs:\n    partitoin: {}\n")
    result = shell.run(*command.split())
    assert result.code == 2
    assert all(part in result.err for part in ("catalog.yaml", "3", "partitoin"))


def test_serve_takes_variables_and_says_why_it_cannot_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        shell = Shell(tmp_path, DROONGA_FORWARD=address, DROONGA_DATA="elsewhere")
        result = shell.run("serve", "--http", "127.0.0.1:0")
    assert result.code == 3
    assert address in result.err
    assert not (tmp_path / "data").exists()


def test_the_demo_runs_on_its_own_node_and_leaves_nothing(shell):
    result = shell.run("demo")
    assert result.rows[0]["sent"] == 20_000
    assert "timeout" in result.rows[1]["record"]["message"]
    assert result.rows[-4]["service"] == "payments"
    assert "$ droonga collect" in result.err
    assert list(shell.folder.iterdir()) == []


def test_the_demo_cleans_up_after_ctrl_c(shell):
    demo = shell.start("demo")
    eventually(lambda: b"$ droonga send" in demo.stderr.readline())
    started = psutil.Process(demo.pid).children(recursive=True)
    demo.send_signal(signal.SIGINT)
    assert finish(demo).code == 130
    eventually(lambda: not any(map(alive, started)))
    assert list(shell.folder.iterdir()) == []


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
