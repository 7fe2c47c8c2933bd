"""Events as the node moves them: in batches, still in the msgpack that the client sent."""

import itertools
import struct
import time
from collections.abc import Iterable, Iterator
from typing import Self

import msgpack
import msgspec
import xxhash
from msgspec import Raw
from msgspec.msgpack import Ext

from droonga_py.model import times
from droonga_py.model.limits import BATCH_BYTES, BATCH_EVENTS
from droonga_py.model.values import Record, pack, unpack

ERROR_TAG = "droonga.error"  # of the events in `_errors`
ENTRY_HEADER = b"\x92"  # an entry is the array [time, record]

UNTIMED_ENTRY = ENTRY_HEADER + pack(None)  # the start of one that takes its time of arrival
_OWN_KEY = b"\xc1"  # starts no msgpack, and so no key of a client's
_FIRST_MARKER = 0xFFFFFFFE  # Fluent Bit's group markers have these seconds, and the next
_EVENT_TIME_ENTRY = struct.Struct(">3sII").pack
_TIMESTAMP_ENTRY = struct.Struct(">4sIq").pack

PlainTime = int | float | Ext | None
SentTime = PlainTime | tuple[PlainTime, Raw]  # Fluent Bit pairs the time with metadata


class Entry(msgspec.Struct, array_like=True, gc=False):
    time: SentTime
    record: Raw


decode_entry = msgspec.msgpack.Decoder(Entry).decode
_split = msgspec.msgpack.Decoder(list[Raw]).decode


class Event(msgspec.Struct, gc=False):
    """One event, as plugins see it."""

    time: int  # nanoseconds since 1970
    tag: str
    record: Record


class Emit(msgspec.Struct, frozen=True, array_like=True):
    """A message that a handler's call sends once it has committed."""

    type: str
    dataset: str | None
    body: bytes  # packed
    hops: int
    spread: int = 1  # the product, over its hops, of how many calls each one started


class Follow(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A route's `handle`: once stored, each event becomes a message of this type."""

    type: str
    dataset: str
    key: str | None = None  # the field that gives the body's `key`


class Batch(msgspec.Struct, frozen=True):
    """Events that are routed, logged and acknowledged together."""

    tags: list[tuple[str, int]]  # runs of (tag, how many entries bear it)
    entries: bytes  # laid end to end
    receipt: bytes | None = None  # the same for a batch that is sent again
    arrival: int = msgspec.field(default_factory=time.time_ns)
    keys: list[str] | None = None  # in a keyed dataset, each entry's; a nil record deletes its key
    follow: Follow | None = None
    emits: tuple[Emit, ...] = ()
    reply: bytes | None = None  # packed, and kept with the receipt for a caller that asks again
    subject: str | None = None  # the key that the reply is about

    @property
    def count(self) -> int:
        return total_of(self.tags)

    def as_array(self) -> bytes:
        return array_header(self.count) + self.entries

    def split(self) -> list[Raw]:
        """Each entry by itself, undecoded."""
        try:
            return _split(self.as_array())
        except RecursionError:  # msgpack follows a few more levels than msgspec
            unpacker = msgpack.Unpacker(max_buffer_size=0)
            unpacker.feed(self.entries)
            ends = [unpacker.skip() or unpacker.tell() for _ in range(self.count)]
            return [Raw(self.entries[start:end]) for start, end in itertools.pairwise([0, *ends])]

    def each_tag(self) -> Iterator[str]:
        return itertools.chain.from_iterable(itertools.starmap(itertools.repeat, self.tags))

    def holding(self, tags: Iterable[str], entries: Iterable[bytes | Raw]) -> Self:
        """A batch with this one's receipt and arrival, and other entries."""
        return msgspec.structs.replace(self, tags=runs(tags), entries=b"".join(entries))


class Malformed(msgspec.Struct, frozen=True):
    """Input that cannot be stored as an event, on its way to `_errors`."""

    reason: str
    data: bytes
    tag: str = ""
    receipt: bytes | None = None


def total_of(tags: list[tuple[str, int]]) -> int:
    return tags[0][1] if len(tags) == 1 else sum(count for _, count in tags)


def runs(tags: Iterable[str]) -> list[tuple[str, int]]:
    return [(tag, len(list(run))) for tag, run in itertools.groupby(tags)]


def array_header(length: int) -> bytes:
    return struct.pack(">BI", 0xDD, length)


def receipt_for(key: bytes | None, part: int) -> bytes | None:
    """The receipt of one batch of a write that the client named `key`."""
    if key is None:
        return None
    digest = xxhash.xxh3_128_digest(key, seed=part)
    return digest + _OWN_KEY if key.startswith(_OWN_KEY) else digest


def own_key(*parts: object) -> bytes:
    """The key of a write that the node itself may repeat, however long it was down."""
    return _OWN_KEY + pack(parts)


def pack_entry(time: int, record: bytes) -> bytes:
    seconds, nanoseconds = divmod(time, times.SECOND)
    if 0 <= seconds < _FIRST_MARKER:
        return _EVENT_TIME_ENTRY(b"\x92\xd7\x00", seconds, nanoseconds) + record
    return _TIMESTAMP_ENTRY(b"\x92\xc7\x0c\xff", nanoseconds, seconds) + record


def batches_of(tag: str, records: Iterable[bytes | Raw], key: bytes | None) -> Iterator[Batch]:
    """Batches of packed records that take the time of their arrival."""
    remaining = iter(records)
    for part in itertools.count():
        entries, count = bytearray(), 0
        for record in remaining:
            entries += UNTIMED_ENTRY
            entries += record
            count += 1
            if len(entries) >= BATCH_BYTES or count == BATCH_EVENTS:
                break
        if not count:
            return
        yield Batch([(tag, count)], bytes(entries), receipt_for(key, part))


def event_time(sent: SentTime, arrival: int) -> int:
    """The time of an event, from the first element of its entry."""
    if isinstance(sent, tuple):
        sent = sent[0]
    moment = None
    if isinstance(sent, Ext):
        moment = times.from_extension(sent.code, bytes(sent.data))
    elif sent and abs(sent) < 1e20:  # false for NaN too
        moment = times.from_epoch(sent)
    return moment if moment and times.EARLIEST <= moment < times.LATEST else arrival


def event_record(sent: bytes | memoryview) -> Record:
    """The record of an event, from the second element of its entry."""
    try:
        record = unpack(sent)
    except ValueError:  # what framing does not notice, such as a timestamp of impossible size
        return {"malformed": bytes(sent)}
    if isinstance(record, bytes):
        record = record.decode(errors="backslashreplace")
    return record if isinstance(record, dict) else {"message": record}


def format_event_id(log: int, offset: int) -> str:
    """An event's id for life: the log that first took it, and its offset there."""
    return f"{log:012x}-{offset}"


def parse_event_id(text: str) -> tuple[int, int]:
    log, _, offset = text.partition("-")
    if len(log) != 12 or not offset.isdecimal() or len(offset) > 18:
        raise ValueError(f"{text!r} is not an event id")
    return int(log, 16), int(offset)
