"""Bytes that real clients sent, and inputs that other log systems have misread."""

import json
import socket
import time
from pathlib import Path

import msgpack
import pytest

from droonga_py.forward.framing import framer_for
from droonga_py.forward.requests import read_requests
from droonga_py.model.times import format_time

SAMPLES = Path(__file__).parent / "samples"
CAPTURES = sorted(SAMPLES.glob("captures/*.bin"))
AWKWARD = sorted(SAMPLES.glob("awkward/*.bin"))


@pytest.fixture(scope="module")
def shared_node(start_shared_node):
    return start_shared_node()


def replay(node, path):
    """Send the file; return the node's answer and the new events, in order of arrival."""
    known = {event["id"] for event in node.events()}
    with node.connect() as client:
        client.send(path.read_bytes())
        client.socket.shutdown(socket.SHUT_WR)
        answer = client.socket.makefile("rb").read()
    node.call("system.flush")
    events = [event for event in node.events() if event["id"] not in known]
    return answer, sorted(events, key=lambda event: int(event["id"].split("-")[1]))


def typed(value):
    """JSON text, in which 1, 1.0 and true differ."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.stem)
def test_capture(shared_node, path):
    answer, events = replay(shared_node, path)

    expected = map(json.loads, path.with_suffix(".jsonl").read_text().splitlines())
    assert [(e["tag"], e["time"], typed(e["record"])) for e in events] == [
        (e["tag"], format_time(e["time_ns"]), typed(e["record"])) for e in expected
    ]
    reply = path.with_suffix(".reply")
    assert answer == (reply.read_bytes() if reply.exists() else b"")


@pytest.mark.parametrize("path", AWKWARD, ids=lambda path: path.stem)
def test_awkward(shared_node, path):
    expected = json.loads(path.with_suffix(".json").read_text())
    start = format_time(time.time_ns())

    answer, events = replay(shared_node, path)

    assert [typed(event["record"]) for event in events] == list(map(typed, expected["records"]))
    for event, time_ns in zip(events, expected["times_ns"], strict=True):
        if time_ns is None:
            assert start <= event["time"] <= format_time(time.time_ns())
        else:
            assert event["time"] == format_time(time_ns)
    assert answer == b"".join(msgpack.packb({"ack": ack}) for ack in expected["acks"])


@pytest.mark.parametrize("path", CAPTURES + AWKWARD, ids=lambda path: path.stem)
def test_reads_the_same_byte_by_byte(path):
    def read(pieces):
        framer, entries, acks = framer_for(pieces[0][0]), [], []
        for piece in pieces:
            frames, fault = framer.feed(piece)
            assert fault is None
            for request in read_requests(frames):
                acks += [bytes(request.ack)] if request.ack is not None else []
                for batch in request.batches:
                    entries += zip(batch.each_tag(), map(bytes, batch.split()), strict=True)
        assert framer.pending_bytes == 0
        return entries, acks

    data = path.read_bytes()
    whole = read([data])
    assert whole[0]
    assert read([data[n : n + 1] for n in range(len(data))]) == whole
