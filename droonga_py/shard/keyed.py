"""A keyed shard's records by key: the unsealed ones from memory, the rest from SQLite."""

import sqlite3
from collections import deque
from pathlib import Path

from msgspec import Raw

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import UNTIMED_ENTRY, Batch
from droonga_py.store import database, log
from droonga_py.store.records import FILE_NAME, NIL, records_in


def keyed_batch(tag: str, keys: list[str], records: list[bytes]) -> Batch:
    entries = b"".join(UNTIMED_ENTRY + record for record in records)
    return Batch([(tag, len(keys))] if keys else [], entries, keys=keys)


class KeyedRecords:
    """A seal may have written more to the file than it has committed; memory then hides that."""

    def __init__(self, folder: Path, sealed: int) -> None:
        self._path = folder / FILE_NAME
        self._reader = database.connect(self._path, "ro")
        self._recent: dict[str, Raw] = {}
        self._batches: deque[tuple[int, list[str], list[Raw]]] = deque()
        self._cleared_at: int | None = None  # while set, nothing in the file counts
        if self._reader.execute("SELECT applied FROM progress").fetchall()[0][0] < sealed:
            raise ShardUnavailable(f"{self._path} is older than the manifest")

    def close(self) -> None:
        self._reader.close()

    def note(self, head: log.Head, entries: bytes | memoryview) -> bool:
        """Take in a record of the log, and tell whether it deletes any key."""
        keys, records = head.keys or [], records_in(head, entries)
        if len(keys) != len(records):
            raise ValueError("a keyed dataset takes one key for each entry")
        if head.clears:
            self._recent.clear()
            self._cleared_at = head.offset
        self._recent.update(zip(keys, records, strict=True))
        self._batches.append((head.offset, keys, records))
        return NIL in records

    def forget_before(self, sealed: int) -> None:
        recent = self._recent
        while self._batches and self._batches[0][0] < sealed:
            _, keys, records = self._batches.popleft()
            for key, record in zip(keys, records, strict=True):
                if recent.get(key) is record:
                    del recent[key]
        if self._cleared_at is not None and self._cleared_at < sealed:
            self._cleared_at = None

    def is_unsealed(self, key: str) -> bool:
        return key in self._recent or self._cleared_at is not None

    def get(self, key: str) -> bytes | None:
        if self.is_unsealed(key):
            record = self._recent.get(key, NIL)
            return None if record == NIL else bytes(record)
        try:
            rows = self._reader.execute("SELECT record FROM records WHERE key = ?", (key,))
            found: list[tuple[bytes]] = rows.fetchall()
        except sqlite3.Error as error:
            raise ShardUnavailable(f"{self._path} cannot be read: {error}") from None
        return found[0][0] if found else None
