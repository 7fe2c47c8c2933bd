"""Edits the catalog of a running node."""

from tests.nodes import eventually


def save(node, text):
    """Save `text`, and wait until the node has applied it."""
    applied = node.log().count("INFO applied")
    node.catalog.write_text(text)
    eventually(lambda: node.log().count("INFO applied") > applied)


def status(node):
    return node.call("system.status")


def problem(node, containing):
    """Wait for a problem in the node's status, and return it."""
    return eventually(lambda: [one for one in status(node)["problems"] if containing in one])[0]


def listening(node):
    return status(node)["nodes"]["a"]["listening"]
