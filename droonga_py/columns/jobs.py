"""The two jobs that write segments. Neither changes the shard: the node commits their result."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from droonga_py.columns.builder import TableBuilder
from droonga_py.columns.column import OFFSET, TIME
from droonga_py.columns.decode import decode_log
from droonga_py.columns.frame import Table
from droonga_py.columns.parquet import ParquetFile, write_parquet
from droonga_py.columns.text_index import write_index
from droonga_py.store import files
from droonga_py.store.sources import (
    INDEX_FROM_BYTES,
    LogRange,
    Segment,
    SegmentRules,
    segment_paths,
)

# A time span gets a file of its own if it holds this share of a job's events, or if there are no
# more spans than that allows. The others share one file, so that a job writes at most nine.
_OWN_FILE_SHARE = 8


def seal(folder: str, job: str, ranges: list[LogRange], rules: SegmentRules) -> list[Segment]:
    """Write quickly and without an index: most of these segments are merged soon."""
    return _write_all(folder, job, decode_log(ranges), rules, final=False)


def merge(folder: str, job: str, segments: list[Segment], rules: SegmentRules) -> list[Segment]:
    builder = TableBuilder()
    for segment in segments:
        builder.add_frame(_read_whole(segment.paths(folder)[0]))
    return _write_all(folder, job, builder.build(), rules, final=True)


def _read_whole(path: Path) -> Table:
    file = ParquetFile(path)
    keys, starts = file.footer.keys, file.footer.starts
    blocks = range(len(starts) - 1)
    return Table(starts[-1], {key: file.read([key], blocks, coded=False)[0] for key in keys})


def _write_all(
    folder: str, job: str, table: Table, rules: SegmentRules, *, final: bool
) -> list[Segment]:
    """Every file's name starts with `job`, so that the node can clear up after a failure."""
    segments = [
        _write(folder, f"{job}-{number}", part, rules, final=final)
        for number, part in enumerate(_partitions(table, rules.span))
    ]
    files.sync(Path(folder))
    return segments


def _partitions(table: Table, span: int | None) -> Iterator[Table]:
    if span is None:
        yield table
        return
    spans = table.column(TIME).numbers() // span
    starts = np.flatnonzero(np.diff(spans, prepend=spans[0] - 1))
    sizes = np.diff(starts, append=table.count)
    own_file = (sizes * _OWN_FILE_SHARE >= table.count) | (len(starts) <= _OWN_FILE_SHARE)
    for start, size in zip(starts[own_file].tolist(), sizes[own_file].tolist(), strict=True):
        yield table.slice(start, start + size).without_empty_columns()
    if not own_file.all():
        yield table.take(np.flatnonzero(np.repeat(~own_file, sizes)))


def _write(folder: str, name: str, table: Table, rules: SegmentRules, *, final: bool) -> Segment:
    parquet, index = segment_paths(folder, name)
    indexed = final and table.nbytes >= INDEX_FROM_BYTES
    write_parquet(parquet, table, compact=final)
    files.sync(parquet)
    with parquet.open("rb") as file:
        checksum = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    if indexed:
        write_index(index, table, rules.text_fields)
    times, offsets = table.column(TIME).numbers(), table.column(OFFSET).numbers()
    return Segment(
        name=name,
        events=table.count,
        first_time=int(times[0]),
        last_time=int(times[-1]),
        first_offset=int(offsets.min()),
        last_offset=int(offsets.max()),
        disk_bytes=sum(path.stat().st_size for path in (parquet, *index.glob("*"))),
        memory_bytes=table.nbytes,
        checksum=checksum,
        indexed=rules.text_fields if indexed else None,
    )
