"""Picks the command, runs it, and turns its outcome into an exit code."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence

from droonga_py.cli.arguments import Parser
from droonga_py.cli.exits import CommandError, Exit, reason
from droonga_py.cli.output import note

COMMANDS = {
    "serve": "run a node",
    "send": "send log files or standard input to a node",
    "search": "show the events that match a query",
    "collect": "count and aggregate the events that match a query",
    "find": "show the records that have these keys",
    "call": "send a message of any type",
    "errors": "show what could not be stored or handled, or replay it",
    "plugins": "list what a node's plugins add",
    "status": "show a node's health and datasets",
    "catalog": "check a catalog file",
    "demo": "try it all on a temporary node",
}

_EXIT_CODES = """\
exit codes: 0 done, 1 nothing found, 2 bad usage or input,
            3 the node is unreachable or failed, 130 interrupted"""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8 in every locale; a terminal gets escapes for what it cannot show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except CommandError as error:
        first, *rest = str(error).split("\n")
        note(f"droonga: {first}", *rest, *error.hints)
        return error.exit
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        _discard_output()  # the reader, such as `head`, has had enough
        return Exit.OK
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _discard_output()
        note(f"droonga: cannot write: {reason(error)}")
        return Exit.BAD_INPUT
    return code


def _discard_output() -> None:
    """Keep Python's last flush from failing on what could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(argv: Sequence[str]) -> Exit:
    if not argv:
        _overview().print_help(sys.stderr)
        return Exit.BAD_INPUT
    chosen = _overview().parse_args(argv[:1])
    if chosen.version:
        from importlib.metadata import version

        print("droonga", version("droonga-py"))
        return Exit.OK
    if chosen.command is None:
        _overview().error("a command must come first")
    command = importlib.import_module(f"droonga_py.cli.commands.{chosen.command}")
    parser = Parser(f"droonga {chosen.command}", command.__doc__)
    command.configure(parser)
    return Exit(command.run(parser.parse(argv[1:])))


def _overview() -> Parser:
    listing = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    parser = Parser("droonga", f"A log router with its own store.\n\ncommands:\n{listing}")
    parser.usage = "droonga COMMAND [ARGUMENT ...]"
    parser.epilog = f"`droonga COMMAND --help` describes a command.\n\n{_EXIT_CODES}"
    parser.add_argument(
        "command", nargs="?", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    return parser
