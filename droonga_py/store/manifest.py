"""A shard's manifest: which segments are live, how far the log is sealed, and its receipts.

Files are written first and named here second, so one transaction is the whole of a seal or merge.
"""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from droonga_py.model.times import UNITS
from droonga_py.store.sources import Segment

RECEIPT_LIFE = UNITS["h"] + 5 * UNITS["m"]  # the promised hour, and slack for a clock's steps

_SCHEMA = """
BEGIN;
CREATE TABLE progress (epoch INTEGER NOT NULL, sealed INTEGER NOT NULL, strays INTEGER NOT NULL);
INSERT INTO progress VALUES (1, 0, 0);
CREATE TABLE segments (name TEXT PRIMARY KEY, description TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE receipts (
    key BLOB PRIMARY KEY, first INTEGER NOT NULL, count INTEGER NOT NULL, arrival INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX receipts_by_arrival ON receipts (arrival);
COMMIT;
"""


class Progress(NamedTuple):
    epoch: int
    sealed: int  # events below this offset are in segments
    strays: bool


class Receipt(NamedTuple):
    """Which events a batch became."""

    key: bytes
    first: int
    events: int
    arrival: int


def _connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
        "PRAGMA wal_autocheckpoint = 32; PRAGMA journal_size_limit = 131072;"
    )
    return database


def create_manifest(path: Path) -> None:
    database = _connect(path, "rwc")
    database.executescript(_SCHEMA)
    database.close()


class Manifest:
    """Changes block, and run one at a time in a thread; `has_receipt` never waits for them."""

    def __init__(self, path: Path) -> None:
        self._writer = _connect(path)
        self._reader = _connect(path, "ro")

    def close(self) -> None:
        # Closed last, a reader leaves SQLite's side files, which a full disk could not make again.
        self._writer.close()
        self._reader.close()

    def progress(self) -> Progress:
        epoch, sealed, strays = self._reader.execute("SELECT * FROM progress").fetchone()
        return Progress(epoch, sealed, bool(strays))

    def segments(self) -> list[Segment]:
        rows = self._reader.execute("SELECT description FROM segments")
        return [msgspec.json.decode(description, type=Segment) for (description,) in rows]

    def has_receipt(self, key: bytes) -> bool:
        query = "SELECT 1 FROM receipts WHERE key = ? AND arrival > ?"
        return bool(self._reader.execute(query, (key, time.time_ns() - RECEIPT_LIFE)).fetchall())

    def commit_seal(
        self, added: Iterable[Segment], progress: Progress, receipts: Iterable[Receipt]
    ) -> None:
        with self._writer as database:
            self._add(added)
            database.execute("UPDATE progress SET epoch = ?, sealed = ?, strays = ?", progress)
            expired = time.time_ns() - RECEIPT_LIFE
            database.execute("DELETE FROM receipts WHERE arrival <= ?", (expired,))
            database.executemany("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", receipts)

    def commit_swap(self, removed: Iterable[Segment], added: Iterable[Segment]) -> None:
        with self._writer as database:
            names = [(segment.name,) for segment in removed]
            database.executemany("DELETE FROM segments WHERE name = ?", names)
            self._add(added)

    def _add(self, segments: Iterable[Segment]) -> None:
        rows = [(segment.name, msgspec.json.encode(segment).decode()) for segment in segments]
        self._writer.executemany("INSERT INTO segments VALUES (?, ?)", rows)
