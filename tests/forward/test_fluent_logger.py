"""The stock Python client, unchanged."""

import logging

import pytest
from fluent import asyncsender, handler, sender

from tests.forward.wire import NOW
from tests.nodes import eventually


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node()


def arrived(node, tag, count):
    eventually(lambda: node.count(f"_tag:{tag}") >= count)
    return node.events(f"_tag:{tag}")


@pytest.mark.parametrize("module", [sender, asyncsender], ids=["sync", "async"])
def test_a_sender_keeps_its_order(node, module):
    records = [{"n": n, "text": "é日本", "nested": {"list": [n, None, 0.5]}} for n in range(3000)]
    with module.FluentSender(module.__name__, *node.forward, timeout=60) as client:
        assert all(client.emit_with_time("a", NOW, record) for record in records)

    events = arrived(node, f"{module.__name__}.a", len(records))
    assert [event["record"] for event in events] == records


@pytest.mark.parametrize("precise", [False, True])
def test_fractions_of_a_second(node, precise):
    with sender.FluentSender("time", *node.forward, nanosecond_precision=precise) as client:
        assert client.emit_with_time(str(precise), NOW + 0.25, {})

    assert arrived(node, f"time.{precise}", 1)[0]["time"] == "2026-12-01T06:00:00.250000000Z"


def test_a_message_needs_no_reply(node):
    add = {"type": "add", "dataset": "logs", "body": {"tag": "added", "records": [{"n": 1}]}}
    with sender.FluentSender("droonga", *node.forward) as client:
        assert client.emit("message", add)

    assert arrived(node, "added", 1)[0]["record"] == {"n": 1}


def test_the_logging_handler(node):
    logger, fluent = logging.Logger("app"), handler.FluentHandler("handler", *node.forward)
    logger.addHandler(fluent)
    logger.warning("plain %s", "text")
    fluent.setFormatter(handler.FluentRecordFormatter({"level": "%(levelname)s"}))
    logger.error({"user": 7})
    fluent.close()

    records = [event["record"] for event in arrived(node, "handler", 2)]
    assert records == [{"message": "plain text"}, {"level": "ERROR", "user": 7}]
