"""Descriptions of stored events, which the node hands to workers in place of the events."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import xxhash


class Segment(msgspec.Struct, frozen=True):
    """An immutable Parquet file, sorted by time, and perhaps a text index beside it."""

    name: str
    events: int
    first_time: int
    last_time: int
    first_offset: int
    last_offset: int
    disk_bytes: int
    memory_bytes: int  # once decoded, which is what limits a merge
    checksum: str
    indexed: tuple[str, ...] | None  # the text fields at the time of indexing
    index_checksum: str | None = None  # None where indexing found no text

    def paths(self, folder: str | Path) -> tuple[Path, Path]:
        return segment_paths(folder, self.name)


def segment_paths(folder: str | Path, name: str) -> tuple[Path, Path]:
    return Path(folder, f"{name}.parquet"), Path(folder, f"{name}.index")


def checksum_of(paths: Iterable[Path]) -> str:
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while piece := file.read(1 << 18):
                digest.update(piece)
    return digest.hexdigest()


class Tombstones(msgspec.Struct, frozen=True):
    """An immutable file of the offsets of rows that no query may see."""

    name: str
    count: int
    first_offset: int
    last_offset: int

    def may_touch(self, segment: Segment) -> bool:
        return self.first_offset <= segment.last_offset and segment.first_offset <= self.last_offset


class Sealed(msgspec.Struct, frozen=True):
    """What a log file has become."""

    segments: list[Segment]
    tombstones: list[Tombstones]
    deleted_keys: dict[str, int] = {}  # each with the offset at which that happened
    deleted_events_at: int | None = None


class LogRange(msgspec.Struct, frozen=True):
    """Whole, committed records of one log file."""

    log: int
    path: str
    start: int
    end: int


class ShardView(msgspec.Struct, frozen=True):
    """Everything that a shard held at one moment."""

    folder: str
    segments: list[Segment]
    tail: list[LogRange]
    tombstones: tuple[Tombstones, ...] = ()  # of rows in the segments


class SegmentRules(msgspec.Struct, frozen=True):
    """What the catalog asks of new segments."""

    span: int | None
    text_fields: tuple[str, ...]
    keyed: bool = False


# Below this size, a scan is as quick as opening an index.
INDEX_FROM_BYTES = 2 << 20
