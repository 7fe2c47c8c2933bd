"""One chunk of events in each wire format, ready to send.

These are cached on disk: after changing one, raise `cache.VERSION`.
"""

import json
import struct
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import msgpack
import msgspec

from benchmarks.workload import Event

Format = Callable[[Sequence[Event]], bytes]

TAG = "logs.app"
DATASET = "logs"


def packed_forward(chunk: Sequence[Event]) -> bytes:
    """A PackedForward message that asks for an ack, as Fluentd and Fluent Bit send."""
    entries = b"".join(msgpack.packb([_event_time(time), record]) for time, record in chunk)
    options = {"size": len(chunk), "chunk": uuid.uuid4().hex}
    return bytes(msgpack.packb([TAG, entries, options]))


def unpack_forward(payload: bytes) -> list[Event]:
    """The events that `packed_forward` was given; far faster than generating them again."""
    _, entries, options = msgspec.msgpack.decode(payload)
    return _decode_entries(struct.pack(">BI", 0xDD, options["size"]) + entries)


def single_messages(chunk: Sequence[Event]) -> bytes:
    """One forward message an event, without acks, as logging libraries send."""
    return b"".join(msgpack.packb([TAG, _event_time(time), record]) for time, record in chunk)


def json_lines(chunk: Sequence[Event]) -> bytes:
    return b"".join(_json({"time": time / 1e9, **record}) + b"\n" for time, record in chunk)


def add_message(chunk: Sequence[Event]) -> bytes:
    body = {"tag": TAG, "records": [record for _, record in chunk]}
    return _json({"type": "add", "dataset": DATASET, "body": body})


def opensearch_bulk(chunk: Sequence[Event]) -> bytes:
    """Without ids, which spares OpenSearch a look-up for each event."""
    return b"".join(
        b'{"index":{}}\n' + _json({"time": time // 10**6, **record}) + b"\n"
        for time, record in chunk
    )


def groonga_load(chunk: Sequence[Event]) -> bytes:
    """Column names once, then rows of values: the form that Groonga parses fastest."""
    rows = [_flatten(event) for event in chunk]
    return _json([list(rows[0]), *(list(row.values()) for row in rows)])


def _flatten(event: Event) -> dict[str, Any]:
    time, record = event
    row = {"time": time / 1e9, **record}
    k8s, error = row.pop("k8s"), row.pop("error", {})
    return row | {
        "k8s_namespace": k8s["namespace"],
        "k8s_pod": k8s["pod"],
        "error_kind": error.get("kind", ""),
        "error_retryable": error.get("retryable", False),
    }


def _event_time(nanoseconds: int) -> msgpack.ExtType:
    return msgpack.ExtType(0, struct.pack(">II", *divmod(nanoseconds, 10**9)))


def _nanoseconds(_code: int, data: memoryview) -> int:
    seconds, nanoseconds = struct.unpack(">II", data)
    return int(seconds * 10**9 + nanoseconds)


def _decode_entries(array: bytes) -> list[Event]:
    return msgspec.msgpack.decode(array, type=list[tuple[Any, Any]], ext_hook=_nanoseconds)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
