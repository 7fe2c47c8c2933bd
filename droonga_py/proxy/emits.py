"""What a stored record still owes: its emits, and a message for each event of a `handle` route."""

from collections.abc import Iterator

import msgspec

from droonga_py.model.events import (
    Batch,
    Emit,
    Follow,
    decode_entry,
    event_record,
    event_time,
    own_key,
    receipt_for,
)
from droonga_py.model.fields import lookup
from droonga_py.model.times import format_time
from droonga_py.model.values import Record
from droonga_py.plugin.results import ADAPTED
from droonga_py.proxy.writing import RoutedWrite


def emit_key(log: int, offset: int, number: int) -> bytes:
    """The same at every delivery, which makes a second one harmless."""
    return own_key(log, offset, number)


def emitted_batch(emit: Emit) -> Batch:
    return msgspec.msgpack.decode(emit.body, type=Batch)


async def store_emitted(write: RoutedWrite, emit: Emit, key: bytes) -> None:
    batch = msgspec.structs.replace(emitted_batch(emit), receipt=receipt_for(key, 0))
    await write.add(str(emit.dataset), batch, passed=ADAPTED)


def followed(batch: Batch, follow: Follow) -> Iterator[Record]:
    for tag, packed in zip(batch.each_tag(), batch.split(), strict=True):
        entry = decode_entry(packed)
        record = event_record(memoryview(entry.record))
        body = {
            "key": None if follow.key is None else lookup(record, follow.key),
            "time": format_time(event_time(entry.time, batch.arrival)),
            "tag": tag,
            "record": record,
        }
        yield {"type": follow.type, "dataset": follow.dataset, "body": body}
