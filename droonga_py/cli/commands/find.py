"""Show the record that each key has, as one line of JSON; null if it has none.

  droonga find -d users ada grace

The exit code is 1 when a key has no record.
"""

import argparse

from droonga_py.cli.arguments import Parser
from droonga_py.cli.client import Query
from droonga_py.cli.exits import Exit
from droonga_py.cli.output import write_json


def configure(parser: Parser) -> None:
    parser.add_argument("keys", metavar="KEY", nargs="+", help='1 and "1" are one key')
    parser.add_dataset()
    parser.add_request()


def run(args: argparse.Namespace) -> Exit:
    records = Query(args).ask("find", keys=args.keys)["records"]
    write_json(records)
    return Exit.NOTHING_FOUND if None in records else Exit.OK
