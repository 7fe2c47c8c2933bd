"""A keyed shard's `records.db`: each key's record, as of the last seal. Only seals write to it."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Raw

from droonga_py.model.events import array_header
from droonga_py.store import database, log

FILE_NAME = "records.db"
NIL = Raw(b"\xc0")  # as a record, it deletes its key

# Rows go by offset, so new ones are appended and only the small index of keys is written at random.
_SCHEMA = """
CREATE TABLE progress (applied INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
CREATE TABLE records (offset INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
CREATE TABLE displaced (offset INTEGER NOT NULL);
CREATE TABLE erased (key TEXT NOT NULL);
CREATE TRIGGER displace AFTER DELETE ON records
BEGIN INSERT INTO displaced VALUES (old.offset); END;
"""
_WRITER_CACHE_KIB = 64 * 1024


class _Entry(msgspec.Struct, array_like=True, gc=False):
    time: Raw
    record: Raw


_decode_entries = msgspec.msgpack.Decoder(list[_Entry]).decode


def records_in(head: log.Head, entries: bytes | memoryview) -> list[Raw]:
    return [entry.record for entry in _decode_entries(array_header(head.count) + entries)]


@dataclass
class Changes:
    """What a run of the log does to the records before it."""

    clears: bool = False
    latest: dict[str, tuple[int, Raw]] = field(default_factory=dict)  # offset and record, by key
    deleted: dict[str, int] = field(default_factory=dict)  # where a key was last deleted

    def note(self, head: log.Head, entries: memoryview) -> None:
        if head.clears:
            self.clears = True
            self.latest.clear()
        keys, records = head.keys or [], records_in(head, entries)
        self.latest.update(zip(keys, enumerate(records, head.offset), strict=True))
        if NIL in records:
            gone = (key for key, record in zip(keys, records, strict=True) if record == NIL)
            self.deleted |= dict.fromkeys(gone, head.offset)

    def rows(self) -> Iterator[tuple[int, str, Raw]]:
        return ((at, key, record) for key, (at, record) in self.latest.items() if record != NIL)


def create(folder: Path) -> None:
    database.create(folder / FILE_NAME, _SCHEMA)


def apply(
    folder: Path, end: int, changes: Changes, erased: Iterable[int]
) -> tuple[list[int], list[str]]:
    """Bring the file up to the offset `end`. A repeat changes nothing, and has the same result.

    Returns the offsets of the rows that went, and the keys of those among them that were `erased`.
    """
    writer = database.connect(folder / FILE_NAME)
    try:
        # Without recursive triggers, a REPLACE fires none.
        writer.executescript(
            f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}; PRAGMA recursive_triggers = ON;"
        )
        with writer:
            if writer.execute(
                "UPDATE progress SET applied = ?1 WHERE applied < ?1", [end]
            ).rowcount:
                _change(writer, changes, [(offset,) for offset in erased])
        return (
            [offset for (offset,) in writer.execute("SELECT offset FROM displaced")],
            [key for (key,) in writer.execute("SELECT key FROM erased")],
        )
    finally:
        writer.close()


def _change(writer: sqlite3.Connection, changes: Changes, erased: list[tuple[int]]) -> None:
    writer.execute("DELETE FROM displaced")
    writer.execute("DELETE FROM erased")
    writer.executemany("INSERT INTO erased SELECT key FROM records WHERE offset = ?", erased)
    writer.executemany("DELETE FROM records WHERE offset = ?", erased)
    if changes.clears:
        writer.execute("DELETE FROM records")
    writer.executemany("DELETE FROM records WHERE key = ?", zip(changes.deleted))
    writer.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", sorted(changes.rows()))


def scrub(folder: Path, sealed: int) -> None:
    writer = database.connect(folder / FILE_NAME)
    try:
        with writer:  # unless a seal that will be repeated needs them
            writer.execute("DELETE FROM erased WHERE (SELECT applied FROM progress) <= ?", [sealed])
        database.scrub(writer)
    finally:
        writer.close()
