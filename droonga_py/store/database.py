"""What a shard's SQLite files have in common."""

import contextlib
import sqlite3
from pathlib import Path

from droonga_py.store import files


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
        "PRAGMA wal_autocheckpoint = 32; PRAGMA journal_size_limit = 131072;"
        "PRAGMA secure_delete = OFF;"
    )
    return database


def create(path: Path, schema: str) -> None:
    """Synced once, at the end: a catalog may ask for hundreds, and nothing names this one yet."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;"
        )
    files.sync(path)


def scrub(database: sqlite3.Connection) -> None:
    """Leave no byte of a deleted row. `secure_delete` misses copies left by moves within pages."""
    database.execute("VACUUM")
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a reader keeps the write-ahead log in use")
