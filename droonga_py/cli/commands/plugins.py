"""List what each of a node's plugins adds.

The exit code is 2 when the node could not load its plugins as they are now saved.
"""

import argparse

from droonga_py.cli.arguments import Parser
from droonga_py.cli.client import Body, call
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import for_people, note, write_json


def configure(parser: Parser) -> None:
    parser.add_argument("--all", action="store_true", help="list what is built in as well")
    parser.add_http()
    parser.add_json()


def run(args: argparse.Namespace) -> Exit:
    reply = call(args.http, "system.plugins", {}, timeout_s=10)
    offers = [offer for offer in reply["plugins"] if args.all or not offer["builtin"]]
    if not for_people(args.json):
        write_json(offers)
    elif offers:
        from droonga_py.cli.terminal import print_table

        print_table(["plugin", "kind", "name", "settings", "about"], map(_row, offers))
    else:
        note("The node has no plugins of yours. --all lists what is built in.")
    if reply["problem"]:
        raise BadInput(reply["problem"])
    return Exit.OK


def _row(offer: Body) -> list[str]:
    line = f":{offer['line']}" if offer["line"] and not offer["builtin"] else ""
    settings = ", ".join(offer["settings"])
    return [offer["plugin"] + line, offer["kind"], offer["name"], settings, offer["about"] or ""]
