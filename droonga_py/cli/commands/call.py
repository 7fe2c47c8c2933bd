"""Send a message of any type, and write the body of its reply as JSON.

droonga call dataset.list
droonga call visit.add '{"key": "ada"}' -d users
droonga call add - -d logs < body.json
"""

import argparse
import json
import sys

from droonga_py.cli.arguments import Parser
from droonga_py.cli.client import GRACE_S, LONGEST_TIMEOUT_S, call
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import for_people, write_json


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("type", metavar="TYPE", help="the message's type")
    add("body", metavar="JSON", nargs="?", default="{}", help="its body; - reads standard input")
    add("-d", "--dataset", metavar="NAME", help="the dataset that it is about")
    add("--idempotency-key", metavar="KEY", help="makes it safe to run the command again")
    parser.add_http()
    parser.add_json()


def run(args: argparse.Namespace) -> Exit:
    try:
        body = json.loads(sys.stdin.buffer.read() if args.body == "-" else args.body)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the body is not JSON: {error}") from None
    reply = call(
        args.http,
        args.type,
        body,
        dataset=args.dataset,
        idempotencyKey=args.idempotency_key,
        timeout_s=LONGEST_TIMEOUT_S + GRACE_S,  # the node holds each type to its own
    )
    if for_people(args.json):
        print(json.dumps(reply, indent=2))
    else:
        write_json([reply])
    return Exit.OK
