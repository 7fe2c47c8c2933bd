"""Show a node's health and datasets. In a pipe it is the whole `system.status`, on one line."""

import argparse

from droonga_py.cli.arguments import Parser
from droonga_py.cli.client import Body, fetch_status
from droonga_py.cli.exits import Exit
from droonga_py.cli.output import counted, duration_text, for_people, size_text, write_json


def configure(parser: Parser) -> None:
    parser.add_http()
    parser.add_json()


def run(args: argparse.Namespace) -> Exit:
    status = fetch_status(args.http)
    if for_people(args.json):
        _show(status)
    else:
        write_json([status])
    return Exit.OK


def _show(status: Body) -> None:
    from droonga_py.cli.terminal import print_line, print_table

    print_table(
        ["node", "status", "version", "up", "disk free", "forward", "http"],
        [_node_row(name, node) for name, node in status["nodes"].items()],
    )
    print()
    datasets = sorted(status["datasets"].items(), key=lambda item: (item[0][0] == "_", item[0]))
    figures = ["events", "size", "shards", "segments", "unsealed"]
    print_table(["dataset", *figures], [_dataset_row(*item) for item in datasets], right=figures)
    print()
    for problem in status["problems"]:
        print_line(f"Problem: {problem}", "red")
    if status["diverted"]:
        diverted = counted(status["diverted"], "event")
        print_line(f"{diverted} went to _errors since start: droonga errors", "yellow")
    if not status["settled"]:
        print_line("Not settled: the data is not yet placed as the catalog asks.", "yellow")
    elif not status["problems"]:
        print_line("No problems.", "green")


def _node_row(name: str, node: Body) -> list[str]:
    if "listening" not in node:  # a node that is down has only a status
        return [name, node["status"]]
    return [
        name,
        node["status"],
        node["version"],
        duration_text(node["uptime_s"]),
        size_text(node["disk_free_bytes"]),
        node["listening"]["forward"],
        node["listening"]["http"],
    ]


def _dataset_row(name: str, dataset: Body) -> list[str]:
    shards = dataset["shards"]
    return [
        name,
        f"{dataset['events']:,}",
        size_text(dataset["bytes"]),
        f"{len(shards):,}",
        f"{sum(shard['segments'] for shard in shards):,}",
        f"{sum(shard['unsealed_events'] for shard in shards):,}",
    ]
