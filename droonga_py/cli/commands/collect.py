"""Count and aggregate the events that match a query.

  droonga collect --by service
  droonga collect 'status:>=500' --by _time:1h --since 1d
  droonga collect --by service -v 'n=count()' -v 'quantile(latency_ms, 0.95)' --sort -n
  droonga collect --map words --reduce sum -n 10

Values: count(), sum(F), min(F), max(F), avg(F), stddev(F), distinct(F), quantile(F, Q).
"""

import argparse
import json
import re
from typing import Any

from droonga_py.cli.arguments import Parser, whole_number
from droonga_py.cli.client import LONGEST_TIMEOUT_S, Body, Query
from droonga_py.cli.exits import BadInput, Exit
from droonga_py.cli.output import counted, for_people, note, printable, write_json
from droonga_py.cli.progress import showing_progress

_TIME = "_time"
_NUMERIC_REDUCERS = ("sum", "min", "max")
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
    parser.add_argument("--out", metavar="DATASET", help="replace this dataset with the result")
    functions = parser.add_argument_group("functions from the node's plugins")
    source, add = functions.add_mutually_exclusive_group().add_argument, functions.add_argument
    source("--map", metavar="NAME", help="takes an event, and yields (key, value) pairs")
    source("--collect", metavar="NAME", help="the same for an Arrow batch")
    add("--reduce", metavar="NAME", help="sum, min, max, or a function of a key and its values")
    add("--finalize", metavar="NAME", help="takes all the rows, and gives rows")
    for flag, metavar, about in (
        ("--param", "NAME=VALUE", "goes into their `params`; VALUE is JSON, or else text"),
        ("--field", "FIELD", "with --collect: a column for the batch (default: all)"),
    ):
        add(flag, metavar=metavar, action="append", default=[], help=about)
    parser.epilog = "--by, --value, --field and --sort can be repeated, or take a list with commas."


def run(args: argparse.Namespace) -> Exit:
    body, groups, values = _with_functions(args) if args.map or args.collect else _grouping(args)
    if args.finalize:
        if args.sort or args.limit is not None:
            raise BadInput("--finalize takes the place of --sort and --limit")
        body["finalize"] = args.finalize
    elif args.limit is not None:
        body["finalize"]["limit"] = args.limit
    body["params"] = dict(map(_parameter, args.param)) or None
    body["out"] = args.out and {"dataset": args.out}

    # Functions may take long, and Ctrl-C stops them: the node cancels work for a closed connection.
    is_long = args.map or args.collect or args.finalize
    query = Query(args, LONGEST_TIMEOUT_S) if is_long else Query(args)
    with showing_progress(args.http, query.message_id):
        reply = query.ask("collect", **body)
    if not for_people(args.json):
        write_json([reply] if args.out else reply["rows"])
    elif args.out:
        print(printable(f"Wrote {counted(reply['written'], 'record')} to {args.out}."))
    else:
        _show(reply["rows"], groups, values)
    return Exit.OK


def _grouping(args: argparse.Namespace) -> tuple[Body, list[str], list[str]]:
    """The message's body, and the names of the result's groups and of its values."""
    if args.reduce or args.field:
        raise BadInput("--reduce goes with --map or --collect, and --field with --collect")
    by = _items(args.by)
    groups = [_TIME if field.startswith(f"{_TIME}:") else field for field in by]
    values = [_named_value(item) for item in _items(args.value) or ["count()"]]
    names = [name for name, _ in values]
    sort = _items(args.sort) or ([_TIME] if _TIME in groups else []) + [f"-{names[0]}"]
    _check_columns(groups + names, sort)
    body = {"collect": {"by": by, "values": dict(values)}, "finalize": {"sort": sort}}
    return body, groups, names


def _with_functions(args: argparse.Namespace) -> tuple[Body, list[str], list[str]]:
    if args.by or args.value:
        raise BadInput("--by and --value do not go with --map or --collect")
    sort = _items(args.sort) or (["-value"] if args.reduce in _NUMERIC_REDUCERS else [])
    _check_columns(["key", "value"], sort)
    body = {"map": args.map, "collect": args.collect, "reduce": args.reduce}
    body |= {"fields": _items(args.field) or None, "finalize": {"sort": sort}}
    return body, ["key"], ["value"]


def _parameter(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise BadInput(f"--param takes NAME=VALUE, and not {text}")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        return name, value


def _show(rows: list[Any], groups: list[str], values: list[str]) -> None:
    from droonga_py.cli.terminal import print_rows

    if not rows:
        note("No rows.")
    elif all(isinstance(row, dict) and row.keys() == {*groups, *values} for row in rows):
        print_rows(rows, groups, values, bars=_TIME in groups)
    else:  # what a finalize function has made of them
        write_json(rows)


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
