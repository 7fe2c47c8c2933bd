"""Count and aggregate the events that match a query.

  droonga collect --by service
  droonga collect 'status:>=500' --by _time:1h --since 1d
  droonga collect --by service -v 'n=count()' -v 'quantile(latency_ms, 0.95)' --sort -n

Values: count(), sum(F), min(F), max(F), avg(F), stddev(F), distinct(F), quantile(F, Q).
"""

import argparse
import re

from droonga_py.cli.arguments import Parser, whole_number
from droonga_py.cli.client import Query
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import for_people, note, write_json

_TIME = "_time"
_VALUE = re.compile(r"(?:(?P<name>[^=(]+?)\s*=\s*)?(?P<call>\w+\(.*\))")
_COMMA = re.compile(r",(?![^(]*\))")  # but not the one in `quantile(x, 0.5)`


def configure(parser: Parser) -> None:
    parser.add_query()
    for flags, metavar, about in (
        (["--by"], "FIELD", "group by this field; _time:1h groups by hour"),
        (["-v", "--value"], "[NAME=]VALUE", "what to compute for each group (default: count())"),
        (["--sort"], "[-]COLUMN", "- is descending (default: by time, then largest first)"),
    ):
        parser.add_argument(*flags, metavar=metavar, action="append", default=[], help=about)
    parser.add_argument("-n", "--limit", metavar="N", type=whole_number, help="default: all rows")
    parser.epilog = "--by, --value and --sort can be repeated, or take a list with commas."


def run(args: argparse.Namespace) -> Exit:
    by = _items(args.by)
    groups = [_TIME if field.startswith(f"{_TIME}:") else field for field in by]
    values = [_named_value(item) for item in _items(args.value) or ["count()"]]
    names = [name for name, _ in values]
    sort = _items(args.sort) or ([_TIME] if _TIME in groups else []) + [f"-{names[0]}"]
    _check_columns(groups + names, sort)

    finalize = {"sort": sort} | ({} if args.limit is None else {"limit": args.limit})
    reply = Query(args).ask(
        "collect", collect={"by": by, "values": dict(values)}, finalize=finalize
    )
    if not for_people(args.json):
        write_json(reply["rows"])
    elif reply["rows"]:
        from droonga_py.cli.terminal import print_rows

        print_rows(reply["rows"], groups, names, bars=_TIME in groups)
    else:
        note("No rows.")
    return Exit.OK


def _items(options: list[str]) -> list[str]:
    return [item.strip() for option in options for item in _COMMA.split(option) if item.strip()]


def _named_value(text: str) -> tuple[str, str]:
    match = _VALUE.fullmatch(text)
    if match is None:
        raise BadInput(f"{text} is not a value", "Write it like 'avg(bytes)' or 'n=count()'.")
    return match["name"] or match["call"].removesuffix("()"), match["call"]


def _check_columns(columns: list[str], sort: list[str]) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise BadInput(f"two columns are called {column}", "NAME=VALUE names a value.")
    for key in sort:
        if key.removeprefix("-") not in columns:
            raise BadInput(f"cannot sort by {key}: the columns are {', '.join(columns)}")
