"""Sets of offsets whose rows are deleted or superseded, in files and in log records."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from droonga_py.columns.column import Numbers
from droonga_py.model.errors import ShardUnavailable
from droonga_py.store import files
from droonga_py.store.sources import Tombstones


def union(parts: Iterable[Numbers]) -> Numbers:
    offsets = np.sort(np.concatenate([np.empty(0, np.int64), *parts]))
    return offsets[np.diff(offsets, prepend=-1) > 0]


def encode(offsets: Numbers) -> bytes:
    return zlib.compress(np.diff(offsets, prepend=0).astype("<i8").tobytes(), 1)


def decode(data: bytes) -> Numbers:
    return np.cumsum(np.frombuffer(zlib.decompress(data), "<i8"))


def write(folder: str, job: str, offsets: Numbers) -> list[Tombstones]:
    """The file for these ascending offsets, or none if there are none."""
    if not len(offsets):
        return []
    path = Path(folder, f"{job}-0.dead")
    path.write_bytes(encode(offsets))
    files.sync(path)
    return [Tombstones(path.name, len(offsets), int(offsets[0]), int(offsets[-1]))]


def read(folder: str, tombstones: Tombstones) -> Numbers:
    path = Path(folder, tombstones.name)
    try:
        return decode(path.read_bytes())
    except (OSError, zlib.error) as error:  # zlib has a checksum
        raise ShardUnavailable(f"the tombstones {path} cannot be read: {error}") from None
