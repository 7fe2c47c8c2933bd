"""The format of a shard's log: files of checksummed records, each holding one batch.

    magic | size of head | size of entries | checksum | head (msgpack) | entries, as they arrived

A file is named after the offset of its first event. An offset counts the shard's events; a record
without any takes one offset all the same.
"""

import logging
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec
import xxhash

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import Batch, Emit, Follow, total_of
from droonga_py.store import files
from droonga_py.store.sources import LogRange

logger = logging.getLogger(__name__)

_MAGIC = b"\xc1DRL"  # 0xc1 starts no msgpack value
_PREFIX = struct.Struct("<4sIIQ")
_MAX_BUFFERS = 1024  # IOV_MAX
_CARRIED = ("arrival", "tags", "receipt", "keys", "follow", "emits", "reply", "subject")
_carried = attrgetter(*_CARRIED)  # in the order of a Head's fields


class Head(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, tag="events"):
    """The tag names the kind of record, so that other kinds can share the log."""

    epoch: int
    offset: int
    arrival: int
    tags: list[tuple[str, int]]
    receipt: bytes | None
    keys: list[str] | None = None
    follow: Follow | None = None
    emits: tuple[Emit, ...] = ()
    reply: bytes | None = None
    subject: str | None = None
    strays: bool = False  # some events have several values in the hash field, so no one shard
    erases: bytes | None = None  # the offsets that a delete resolved, encoded as tombstones
    clears: bool = False  # no earlier record of a keyed shard counts any more

    @classmethod
    def of(cls, batch: Batch, epoch: int, offset: int, **rest: Any) -> Self:
        return cls(epoch, offset, *_carried(batch), **rest)

    @property
    def count(self) -> int:
        return total_of(self.tags)

    @property
    def end(self) -> int:
        return self.offset + max(self.count, 1)

    def batch(self, entries: bytes) -> Batch:
        return Batch(entries=entries, **{name: getattr(self, name) for name in _CARRIED})


Record = tuple[Head, memoryview]  # the second is the entries


def damaged(path: Path, position: int) -> ShardUnavailable:
    return ShardUnavailable(f"the log file {path} is damaged at byte {position}")


_encode_head = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode


def file_name(offset: int) -> str:
    return f"{offset:020d}.log"


def _checksum(log: int, head: bytes | memoryview, entries: bytes | memoryview) -> int:
    # Seeded with the log's id, so that an event cannot pass for a record by holding one.
    return xxhash.xxh3_64_intdigest(entries, seed=xxhash.xxh3_64_intdigest(head, seed=log))


def _encode(log: int, head: Head, entries: bytes) -> tuple[bytes, bytes]:
    packed = _encode_head(head)
    checksum = _checksum(log, packed, entries)
    return _PREFIX.pack(_MAGIC, len(packed), len(entries), checksum) + packed, entries


def _decode(log: int, data: memoryview, start: int) -> tuple[Head, memoryview, int] | None:
    """The record at `start` and where it ends, if it is whole."""
    if start + _PREFIX.size > len(data):
        return None
    magic, head_size, entries_size, checksum = _PREFIX.unpack_from(data, start)
    middle = start + _PREFIX.size + head_size
    end = middle + entries_size
    head, entries = data[start + _PREFIX.size : middle], data[middle:end]
    if magic != _MAGIC or end > len(data) or _checksum(log, head, entries) != checksum:
        return None
    return _decode_head(head), entries, end


def read(ranges: Iterable[LogRange]) -> Iterator[Record]:
    for piece in ranges:
        yield from _read(piece.log, Path(piece.path), piece.start, piece.end)


def _read(log: int, path: Path, start: int, end: int) -> Iterator[Record]:
    with path.open("rb") as file:
        file.seek(start)
        data = memoryview(file.read(end - start))
    position = 0
    while position < end - start:
        if (record := _decode(log, data, position)) is None:
            raise damaged(path, start + position)
        head, entries, position = record
        yield head, entries


def single_events(records: Iterable[Record]) -> Iterator[Record]:
    """The same events, as if each had been a record by itself."""
    for head, entries in records:
        if not head.count:
            yield head, entries
        batch = head.batch(bytes(entries))
        for number, (tag, entry) in enumerate(zip(batch.each_tag(), batch.split(), strict=True)):
            single = msgspec.structs.replace(
                head,
                offset=head.offset + number,
                tags=[(tag, 1)],
                keys=head.keys and [head.keys[number]],
                clears=head.clears and not number,
            )
            yield single, memoryview(entry)


def recover(log: int, path: Path, *, is_last: bool) -> Iterator[tuple[Head, memoryview, int]]:
    """Yield each record, with its size. A torn tail is cut; any other damage is raised."""
    content = path.read_bytes()
    data, position = memoryview(content), 0
    while record := _decode(log, data, position):
        head, entries, end = record
        yield head, entries, end - position
        position = end
    if position < len(content):
        later = position
        while (later := content.find(_MAGIC, later + 1)) > 0 and not _decode(log, data, later):
            pass
        if later > 0 or not is_last:
            raise damaged(path, position)
        logger.warning("cutting a torn tail of %d bytes from %s", len(content) - position, path)
        os.truncate(path, position)
    files.sync(path)  # a killed node may have written what it never synced


def append(log: int, path: Path, position: int, records: Sequence[tuple[Head, bytes]]) -> list[int]:
    """Write records at `position`, all or none, sync them, and return their sizes."""
    encoded = [_encode(log, head, entries) for head, entries in records]
    buffers = [buffer for record in encoded for buffer in record]
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        end = position
        for first in range(0, len(buffers), _MAX_BUFFERS):
            group = buffers[first : first + _MAX_BUFFERS]
            written, size = os.pwritev(descriptor, group, end), sum(map(len, group))
            while written < size:  # a short write: the next call names the cause
                written += os.pwrite(descriptor, b"".join(group)[written:], end + written)
            end += size
        getattr(os, "fdatasync", os.fsync)(descriptor)
    except OSError:
        os.ftruncate(descriptor, position)
        raise
    finally:
        os.close(descriptor)
    if position == 0:
        files.sync(path.parent)
    return [len(head) + len(entries) for head, entries in encoded]
