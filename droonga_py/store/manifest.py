"""A shard's manifest: its live files, how far its log is sealed, its receipts and its outbox.

Files are written first and named here second, so one transaction is the whole of a seal or merge.
"""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from droonga_py.model.events import Batch
from droonga_py.model.times import UNITS
from droonga_py.model.values import pack
from droonga_py.store import database
from droonga_py.store.sources import Sealed, Segment, Tombstones

RECEIPT_LIFE = UNITS["h"] + 5 * UNITS["m"]  # the promised hour, and slack for a clock's steps
INTERNAL_RECEIPT_BYTES = 17  # of a delivery from an outbox, which may be repeated at any age

_SCHEMA = """
CREATE TABLE progress (description TEXT NOT NULL);
INSERT INTO progress VALUES ('{}');
CREATE TABLE segments (name TEXT PRIMARY KEY, description TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE receipts (
    first INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, count INTEGER NOT NULL,
    arrival INTEGER NOT NULL, reply BLOB, subject TEXT
);
CREATE INDEX receipts_by_arrival ON receipts (length(key), arrival);
CREATE INDEX receipts_by_subject ON receipts (subject) WHERE subject IS NOT NULL;
CREATE TABLE outbox (offset INTEGER PRIMARY KEY, batch BLOB NOT NULL);
"""
_FORGET = "UPDATE receipts SET reply = x'c0', subject = NULL WHERE subject {} AND first < ?"


class Progress(msgspec.Struct, frozen=True):
    epoch: int = 1
    sealed: int = 0  # events below this offset are in segments
    strays: bool = False
    delivered: int = 0  # nothing below this offset is outgoing
    deleted: int = 0  # no sealed delete ends past this offset
    purged: int = 0  # what was deleted below this offset is in no live file
    tombstones: tuple[Tombstones, ...] = ()
    hidden: int = 0  # how many rows of the segments the tombstones name


class Receipt(NamedTuple):
    """Which events a batch became, and what its sender was told."""

    first: int
    key: bytes
    events: int
    arrival: int
    reply: bytes | None
    subject: str | None


def create_manifest(path: Path) -> None:
    database.create(path, _SCHEMA)


class Manifest:
    """Changes block, and run one at a time in a thread; `receipt` never waits for them."""

    def __init__(self, path: Path) -> None:
        self._writer = database.connect(path)
        self._reader = database.connect(path, "ro")

    def close(self) -> None:
        # Closed last, a reader leaves SQLite's side files, which a full disk could not make again.
        self._writer.close()
        self._reader.close()

    def progress(self) -> Progress:
        ((description,),) = self._reader.execute("SELECT description FROM progress")
        return msgspec.json.decode(description, type=Progress)

    def segments(self) -> list[Segment]:
        rows = self._reader.execute("SELECT description FROM segments")
        return [msgspec.json.decode(description, type=Segment) for (description,) in rows]

    def outbox(self) -> list[tuple[int, Batch]]:
        rows = self._reader.execute("SELECT offset, batch FROM outbox ORDER BY offset")
        return [(offset, msgspec.msgpack.decode(batch, type=Batch)) for offset, batch in rows]

    def receipt(self, key: bytes) -> Receipt | None:
        since = 0 if len(key) == INTERNAL_RECEIPT_BYTES else time.time_ns() - RECEIPT_LIFE
        query = "SELECT * FROM receipts WHERE key = ? AND arrival > ?"
        rows = self._reader.execute(query, (key, since)).fetchall()
        return Receipt(*rows[0]) if rows else None

    def commit_seal(
        self,
        progress: Progress,
        sealed: Sealed,
        receipts: Iterable[Receipt],
        outgoing: Iterable[tuple[int, Batch]],
        outgoing_since: int,
    ) -> None:
        """Nothing that arrived before `outgoing_since` can be delivered again, by any shard."""
        with self._writer as writer:
            self._change(progress, (), sealed.segments)
            for size, since in ((16, time.time_ns()), (INTERNAL_RECEIPT_BYTES, outgoing_since)):
                lapsed = "DELETE FROM receipts WHERE length(key) = ? AND arrival <= ?"
                writer.execute(lapsed, (size, since - RECEIPT_LIFE))
            writer.executemany("INSERT OR REPLACE INTO receipts VALUES (?,?,?,?,?,?)", receipts)
            # A kept reply may quote what has been deleted since.
            writer.executemany(_FORGET.format("= ?"), sealed.deleted_keys.items())
            if sealed.deleted_events_at is not None:
                writer.execute(_FORGET.format("IS NOT NULL"), (sealed.deleted_events_at,))
            rows = ((offset, pack(batch)) for offset, batch in outgoing)
            writer.executemany("INSERT INTO outbox VALUES (?, ?)", rows)

    def commit_swap(
        self, progress: Progress, removed: Iterable[Segment], added: Iterable[Segment]
    ) -> None:
        with self._writer:
            self._change(progress, removed, added)

    def commit_delivery(self, progress: Progress, offsets: Iterable[int]) -> None:
        with self._writer as writer:
            self._change(progress)
            writer.executemany("DELETE FROM outbox WHERE offset = ?", zip(offsets))

    def commit_purge(self, progress: Progress) -> None:
        database.scrub(self._writer)
        with self._writer:
            self._change(progress)

    def _change(
        self, progress: Progress, removed: Iterable[Segment] = (), added: Iterable[Segment] = ()
    ) -> None:
        self._writer.execute("UPDATE progress SET description = ?", (_described(progress),))
        names = [(segment.name,) for segment in removed]
        self._writer.executemany("DELETE FROM segments WHERE name = ?", names)
        rows = [(segment.name, _described(segment)) for segment in added]
        self._writer.executemany("INSERT INTO segments VALUES (?, ?)", rows)


def _described(part: Progress | Segment) -> str:
    return msgspec.json.encode(part).decode()
