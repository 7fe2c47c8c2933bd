"""Show the events that match a query, newest first; in a keyed dataset, best first.

  droonga search timeout -level:debug --since 15m
  droonga search '"connection reset"' 'status:>=500' --all > events.jsonl
  droonga search --around ID --before 20

The exit code is 1 when nothing matches.
"""

import argparse
import math
import re
import shlex
from collections.abc import Iterator

from droonga_py.cli.arguments import Parser, whole_number
from droonga_py.cli.client import Body, Query
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import for_people, note, write_json

_DEFAULT_LIMIT = 20
_DEFAULT_NEIGHBOURS = 10
_BARE_WORD = re.compile(r"\w[\w.@-]*")


def configure(parser: Parser) -> None:
    parser.add_query()
    add = parser.add_argument
    add("--order", metavar="ORDER", help="newest, oldest, or in a keyed dataset relevance")
    amount = parser.add_mutually_exclusive_group().add_argument
    amount("-n", "--limit", metavar="N", type=whole_number, help=f"default: {_DEFAULT_LIMIT}")
    amount("--all", action="store_true", help="show every match")
    amount("--count", action="store_true", help="show only the number of matches")
    amount("--around", metavar="ID", help="show this event among its neighbours")
    for side in ("before", "after"):
        about = f"with --around: events {side} it (default: {_DEFAULT_NEIGHBOURS})"
        add(f"--{side}", metavar="N", type=whole_number, help=about)


def run(args: argparse.Namespace) -> Exit:
    if args.around is None and (args.before, args.after) != (None, None):
        raise BadInput("--before and --after go with --around", "For times use --since, --until.")
    if args.limit == 0:
        raise BadInput("--limit must be 1 or more", "--all shows every match, --count none.")
    found = _show_count(args) if args.count else _show_events(args)
    if found:
        return Exit.OK
    if _BARE_WORD.fullmatch(args.query):
        anywhere = shlex.quote(f"*:{args.query}")
        note(f"No text field has that word. To look in every field, search for {anywhere}")
    elif for_people(args.json) and not args.count:
        note("No events match.")
    return Exit.NOTHING_FOUND


def _show_count(args: argparse.Namespace) -> int:
    count: int = Query(args).ask("search", limit=0, count=True)["count"]
    print(count)
    return count


def _show_events(args: argparse.Namespace) -> int:
    shown, more = 0, False
    for page in _neighbours(args) if args.around is not None else _pages(args):
        if for_people(args.json):
            from droonga_py.cli.terminal import print_events

            print_events(page["events"], marked_id=args.around)
        else:
            write_json(page["events"])
        shown += len(page["events"])
        more = bool(page.get("cursor"))
    if more and args.around is None and for_people(args.json):
        note(f"More than {shown:,} match: see --limit, --all and --count.")
    return shown


def _neighbours(args: argparse.Namespace) -> Iterator[Body]:
    around = {
        "id": args.around,
        "before": _DEFAULT_NEIGHBOURS if args.before is None else args.before,
        "after": _DEFAULT_NEIGHBOURS if args.after is None else args.after,
    }
    yield Query(args).ask("search", around=around, order=args.order)


def _pages(args: argparse.Namespace) -> Iterator[Body]:
    return Query(args).pages(math.inf if args.all else args.limit or _DEFAULT_LIMIT, args.order)
