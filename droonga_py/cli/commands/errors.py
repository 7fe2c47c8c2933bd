"""Show what went to _errors, newest first, or run it again once the cause is mended.

  droonga errors --since 1h
  droonga errors --summary
  droonga errors replay name:NoRoute --dry-run

Words are looked for in the reasons. To look for the word replay, write reason:replay.
"""

import argparse

from droonga_py.cli.arguments import Parser, whole_number
from droonga_py.cli.client import LONGEST_TIMEOUT_S, Query
from droonga_py.cli.exits import BadInput, Exit, NodeFailed
from droonga_py.cli.output import for_people, note, write_json

_DEFAULT_LIMIT = 20
_CAUSE = ["name", "reason"]


def configure(parser: Parser) -> None:
    parser.usage = "droonga errors [replay] [QUERY ...] [OPTION ...]"
    parser.add_query(dataset="_errors")
    add = parser.add_argument
    add("-n", "--limit", metavar="N", type=whole_number, help=f"default: {_DEFAULT_LIMIT}")
    add("--summary", action="store_true", help="show only how many there are of each cause")
    add("--dry-run", action="store_true", help="with replay: only count what it would take")


def run(args: argparse.Namespace) -> Exit:
    action, _, rest = args.query.partition(" ")
    if action == "replay":
        args.query = rest
        return _replay(args)
    if args.dry_run:
        raise BadInput("--dry-run goes with replay")
    limit = _DEFAULT_LIMIT if args.limit is None else args.limit
    if for_people(args.json):
        _show(Query(args), limit, with_events=not args.summary)
    elif args.summary:
        write_json(_causes(Query(args), limit))
    else:
        for page in Query(args).pages(limit):
            write_json(page["events"])
    return Exit.OK


def _causes(query: Query, limit: int) -> list[dict[str, object]]:
    finalize = {"sort": ["-count"], "limit": limit}
    return list(query.ask("collect", collect={"by": _CAUSE}, finalize=finalize)["rows"])


def _show(query: Query, limit: int, *, with_events: bool) -> None:
    from droonga_py.cli.terminal import print_events, print_table

    if not (causes := _causes(query, limit)):
        note("No errors.")
        return
    if with_events:
        for page in query.pages(limit):
            print_events(page["events"], marked_id=None, message_fields=["reason"])
        print()
    rows = ([f"{row['count']:,}", *(str(row[key]) for key in _CAUSE)] for row in causes)
    print_table(["count", *_CAUSE], rows, right=["count"])


def _replay(args: argparse.Namespace) -> Exit:
    if args.summary or args.limit is not None:
        raise BadInput("replay takes all that the query matches, so no --limit or --summary")
    query = Query(args, default_timeout_s=LONGEST_TIMEOUT_S)
    counts = query.ask("errors.replay", dry_run=args.dry_run)
    if for_people(args.json):
        verb = "Would replay" if args.dry_run else "Replayed"
        print(
            f"{verb} {counts['replayed']:,}; "
            f"{counts['failed']:,} failed again, {counts['skipped']:,} skipped."
        )
    else:
        write_json([counts])
    if counts["failed"]:
        raise NodeFailed("not all could be replayed", "`droonga errors` shows why.")
    return Exit.OK
