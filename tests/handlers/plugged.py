"""Nodes with a plugin that a test spells out."""

import textwrap

from tests.nodes import eventually

HEADER = "import os, time\nimport droonga_py as droonga\n"


def write_plugin(folder, source, name="mine.py"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(HEADER + textwrap.dedent(source))


def start_plugged(start, folder, source, catalog):
    write_plugin(folder, source)
    return start(f"plugins: [{folder}]\n{textwrap.dedent(catalog)}")


def line_of(source, marker):
    lines = (HEADER + textwrap.dedent(source)).splitlines()
    return next(number for number, line in enumerate(lines, 1) if marker in line)


def find(node, key, dataset="users"):
    return node.call("find", {"keys": [key]}, dataset)["records"][0]


def errors(node, query="*"):
    node.call("system.flush")
    return node.records(query, "_errors")


def saved(node, write):
    """Call `write`, and wait until the node has reacted to the save."""
    before = node.log()
    write()
    eventually(lambda: node.log() != before)
