"""What only a whole program shows: logging, forks and exits."""

import subprocess
import sys
import textwrap

import pytest

from tests.nodes import PATIENCE

PROLOGUE = """
import logging, os, sys
import droonga_py as droonga

def attach(**options):
    logging.basicConfig(level="INFO", handlers=[])
    logging.root.addHandler(handler := droonga.LogHandler("app", sys.argv[1], **options))
    return handler
"""


def start(address, program):
    command = [sys.executable, "-c", PROLOGUE + textwrap.dedent(program), str(address)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)


def finish(process):
    try:
        _, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0 and "Traceback" not in errors, errors
    return errors


def test_log_records_arrive_by_the_exit(node):
    program = """
        class Chatty:
            def __repr__(self):
                logging.info("never ends: %r", self)
                return "chatty"

        attach(fields={"service": "shop"})
        logging.info("sold %d", 3, extra={"cart": {"id": 7}, "big": 2**70, "odd": Chatty()})
        try:
            1 / 0
        except ZeroDivisionError:
            logging.exception("bad \\udcff")
    """
    finish(start(node.forward, program))
    (sold,), (failed,) = node.records("level:info"), node.records("level:error")
    expected = {"message": "sold 3", "service": "shop", "cart": {"id": 7}, "odd": "chatty"}
    assert sold.items() >= (expected | {"big": str(2**70), "logger": "root"}).items()
    assert failed["message"] == "bad \\udcff"
    assert "ZeroDivisionError" in failed["exception"]


def test_logging_goes_on_without_a_node_and_owns_up_to_what_it_dropped(node):
    node.kill()
    program = """
        attach(buffer_bytes=20_000, flush_timeout=60)
        for n in range(5000):
            logging.info("line %d", n)
        print("logged", flush=True)
    """
    process = start(node.forward, program)
    assert process.stdout.readline() == "logged\n"
    node.start()
    finish(process)
    dropped = sum(record["dropped"] for record in node.records("dropped:*"))
    assert 0 < node.count("line") == 5000 - dropped < 500


def test_an_exit_without_a_node_says_so_once(dead_address):
    errors = finish(start(dead_address, "attach(flush_timeout=0.1); logging.info('lost')"))
    assert errors.count("log records may be lost") == 1


@pytest.mark.parametrize(
    "say",
    ["attach() and logging.info", "lambda t, c=droonga.Client(sys.argv[1]): c.emit('app', t)"],
)
def test_each_side_of_a_fork_sends_its_own_once(node, say):
    program = f"""
        say = {say}
        say("before")
        child = os.fork()
        say("parent" if child else "child")
        if child:
            os.waitpid(child, 0)
    """
    finish(start(node.forward, program))
    assert sorted(record["message"] for record in node.records()) == ["before", "child", "parent"]


def test_the_blocking_client_imports_nothing_heavy():
    program = """
        droonga.Client, droonga.LogHandler
        assert not {"trio", "pyarrow", "numpy"} & sys.modules.keys()
    """
    finish(start("", program))
