"""A keyed shard's `records.db`: each key's record, as of the last seal. Only seals write to it."""

import contextlib
import itertools
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from droonga_py.model.events import array_header
from droonga_py.model.values import pack
from droonga_py.store import database, log

FILE_NAME = "records.db"
NIL = Raw(b"\xc0")  # as a record, it deletes its key

# Rows go by offset, so new ones are appended and only the small index of keys is written at random.
_SCHEMA = """
CREATE TABLE progress (applied INTEGER NOT NULL, outcome BLOB);
INSERT INTO progress VALUES (0, NULL);
CREATE TABLE records (offset INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
"""
_WRITER_CACHE_KIB = 64 * 1024
_ROWS_A_STATEMENT = 300  # a statement costs more than a row


class _Entry(msgspec.Struct, array_like=True, gc=False):
    time: Raw
    record: Raw


_decode_entries = msgspec.msgpack.Decoder(list[_Entry]).decode


def records_in(head: log.Head, entries: bytes | memoryview) -> list[Raw]:
    return [entry.record for entry in _decode_entries(array_header(head.count) + entries)]


class Outcome(msgspec.Struct, frozen=True):
    displaced: list[int]  # the offsets of the rows that went
    erased: list[str]  # the keys of those that went by offset


@dataclass
class Changes:
    """What a run of the log does to the records before it."""

    clears: bool = False
    latest: dict[str, int] = field(default_factory=dict)  # each key's last offset
    records: dict[int, Raw] = field(default_factory=dict)
    deleted: dict[str, int] = field(default_factory=dict)  # where a key was last deleted

    def note(self, head: log.Head, entries: memoryview) -> None:
        if head.clears:
            self.clears = True
            self.latest.clear()
        keys, records = head.keys or [], records_in(head, entries)
        self.latest.update(zip(keys, itertools.count(head.offset)))
        self.records.update(enumerate(records, head.offset))
        if NIL in records:
            gone = (key for key, record in zip(keys, records, strict=True) if record == NIL)
            self.deleted |= dict.fromkeys(gone, head.offset)
            for key in self.deleted.keys() & keys:
                if self.records[self.latest[key]] == NIL:
                    del self.latest[key]


def create(folder: Path) -> None:
    database.create(folder / FILE_NAME, _SCHEMA)


def apply(folder: Path, end: int, changes: Changes, erased: list[int]) -> Outcome:
    """Bring the file up to the offset `end`. A repeat changes nothing, and has the same result."""
    with contextlib.closing(database.connect(folder / FILE_NAME)) as writer, writer:
        writer.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
        writer.execute("BEGIN IMMEDIATE")
        ((applied, kept),) = writer.execute("SELECT * FROM progress")
        if applied >= end:
            return msgspec.msgpack.decode(kept, type=Outcome)
        outcome = _change(writer, changes, erased)
        writer.execute("UPDATE progress SET applied = ?, outcome = ?", (end, pack(outcome)))
        return outcome


def _change(writer: sqlite3.Connection, changes: Changes, erased: list[int]) -> Outcome:
    def run(statement: str, values: Sequence[object], row: str = "?") -> list[Any]:
        results: list[Any] = []
        step = _ROWS_A_STATEMENT * (width := row.count("?"))
        for start in range(0, len(values), step):
            some = values[start : start + step]
            rows = writer.execute(statement.format(",".join([row] * (len(some) // width))), some)
            results += itertools.chain.from_iterable(rows)
        return results

    erased_keys = run("SELECT key FROM records WHERE offset IN ({})", erased)
    if changes.clears:
        displaced = [
            offset for (offset,) in writer.execute("SELECT offset FROM records ORDER BY 1")
        ]
    else:
        touched = sorted({*changes.latest, *changes.deleted, *erased_keys})
        displaced = sorted(run("SELECT offset FROM records WHERE key IN ({})", touched))
    run("DELETE FROM records WHERE offset IN ({})", displaced)
    keys = sorted(changes.latest, key=changes.latest.__getitem__)
    offsets = sorted(changes.latest.values())
    new = zip(offsets, keys, map(changes.records.__getitem__, offsets), strict=True)
    # FAIL spares each statement a journal of its own; the transaction is undone all the same.
    values = list(itertools.chain.from_iterable(new))
    run("INSERT OR FAIL INTO records VALUES {}", values, "(?,?,?)")
    return Outcome(displaced, erased_keys)


def scrub(folder: Path, sealed: int) -> None:
    with contextlib.closing(database.connect(folder / FILE_NAME)) as writer:
        with writer:  # unless a seal that will be repeated needs it
            writer.execute("UPDATE progress SET outcome = NULL WHERE applied <= ?", (sealed,))
        database.scrub(writer)
