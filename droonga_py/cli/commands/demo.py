"""Start a temporary node, send it sample events, search and collect, and clean up."""

import argparse
import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from droonga_py.cli.arguments import Parser
from droonga_py.cli.client import fetch_status
from droonga_py.cli.exits import Exit, NodeFailed
from droonga_py.cli.output import note
from droonga_py.cli.sample import write_sample
from droonga_py.model.address import Address

_DROONGA = [sys.executable, "-m", "droonga_py"]
_SAMPLE = "shop.jsonl"
_STEPS = {
    "Send six hours of a shop's logs through the forward port": f"send shop.web {_SAMPLE}",
    "Find the newest timeouts": "search timeout --limit 3",
    "See when requests failed": "collect 'status:>=500' --by _time:30m",
    "See which service is slow": "collect --by service -v 'p95=quantile(latency_ms, 0.95),count()'",
}
_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 10


def configure(parser: Parser) -> None:
    """The demo has no options."""


def run(args: argparse.Namespace) -> Exit:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # clean up as after Ctrl-C
    with tempfile.TemporaryDirectory(prefix="droonga-demo-") as name:
        folder = Path(name)
        write_sample(folder / _SAMPLE)
        _announce("Start a node, here in a temporary folder and on free ports", "serve")
        with _node(folder) as environment:
            for purpose, command in _STEPS.items():
                note("")
                _announce(purpose, command)
                arguments = [*_DROONGA, *shlex.split(command)]
                if subprocess.run(arguments, cwd=folder, env=environment).returncode:
                    raise NodeFailed(f"`droonga {command}` failed")
    note("", "The node and its data are gone. `droonga serve` starts one that stays.")
    return Exit.OK


def _announce(purpose: str, command: str) -> None:
    if sys.stdout.isatty():
        from droonga_py.cli.terminal import print_line

        print_line(f"# {purpose}", "dim")
        print_line(f"$ droonga {command}", "bold")
    else:
        note(f"# {purpose}", f"$ droonga {command}")


@contextlib.contextmanager
def _node(folder: Path) -> Iterator[dict[str, str]]:
    """Run a node in `folder`, and give the environment in which commands reach it."""
    forward, http = _free_addresses()
    # The user's own settings would lead the demo to their data.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("DROONGA_")}
    environment |= {"DROONGA_FORWARD": str(forward), "DROONGA_HTTP": str(http)}
    log = folder / "node.log"
    with log.open("wb") as output:
        node = subprocess.Popen(
            [*_DROONGA, "serve"], cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        _wait_until_serving(node, http, log)
        yield environment
    finally:
        node.terminate()
        try:
            node.wait(_STOP_TIMEOUT_S)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            node.kill()
            node.wait()


def _free_addresses() -> tuple[Address, Address]:
    anywhere = ("127.0.0.1", 0)
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        return Address(*one.getsockname()), Address(*other.getsockname())


def _wait_until_serving(node: subprocess.Popen[bytes], http: Address, log: Path) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while node.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(NodeFailed):
            fetch_status(http)
            return
        time.sleep(0.05)
    raise NodeFailed("the demo's node did not start", *log.read_text(errors="replace").splitlines())
