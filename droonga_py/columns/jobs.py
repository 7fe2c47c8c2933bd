"""The jobs that write segments. None changes the shard: the node commits their result."""

from collections.abc import Iterator, Sequence, Set
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from droonga_py.columns import tombstones
from droonga_py.columns.builder import TableBuilder
from droonga_py.columns.column import OFFSET, TIME, Key, Mask, Numbers
from droonga_py.columns.decode import decode_log
from droonga_py.columns.frame import Table
from droonga_py.columns.memory import releasing_memory
from droonga_py.columns.parquet import ParquetFile, write_parquet
from droonga_py.columns.text_index import Texts, index_files, texts_to_index, write_index
from droonga_py.store import files, log, records
from droonga_py.store.sources import (
    INDEX_FROM_BYTES,
    LogRange,
    Sealed,
    Segment,
    SegmentRules,
    Tombstones,
    checksum_of,
    segment_paths,
)

# A time span gets a file of its own if it holds this share of a job's events, or if there are no
# more spans than that allows. The others share one file, so that a job writes at most nine.
_OWN_FILE_SHARE = 8


@releasing_memory()
def seal(
    folder: str, job: str, rules: SegmentRules, ranges: list[LogRange], end: int, left_out: Set[int]
) -> Sealed:
    """Write quickly and without an index: most of these segments are merged soon.

    Every file's name starts with `job`, so that the node can clear up after a failure.
    """
    logged = log.read(ranges)
    if left_out:
        logged = (one for one in log.single_events(logged) if one[0].offset not in left_out)
    changes, erasures = records.Changes(), dict[int, bytes]()

    def noted() -> Iterator[log.Record]:
        for head, entries in logged:
            if head.erases:
                erasures[head.offset] = head.erases
            if rules.keyed:
                changes.note(head, entries)
            yield head, entries

    table = decode_log(ranges[0].log, noted())
    dead = tombstones.union(map(tombstones.decode, erasures.values()))
    erased_at = max(erasures, default=None)
    if rules.keyed:
        if table.count:
            latest = np.fromiter(changes.latest.values(), np.int64)
            table = _where(table, np.isin(table.column(OFFSET).numbers(), latest))
        outcome = records.apply(Path(folder).parent, end, changes, dead.tolist())
        dead = np.array(outcome.displaced, np.int64)
        changes.deleted = dict.fromkeys(outcome.erased, erased_at or 0) | changes.deleted
    parts = enumerate(_partitions(table, rules.span) if table.count else ())
    sealed = Sealed(
        [_write(folder, f"{job}-{number}", part, compact=False) for number, part in parts],
        tombstones.write(folder, job, dead),
        changes.deleted,
        None if rules.keyed else erased_at,
    )
    files.sync(Path(folder))
    return sealed


def _where(table: Table, kept: Mask) -> Table:
    return table if kept.all() else table.take(np.flatnonzero(kept))


def try_decoding(ranges: list[LogRange], offsets: Sequence[int]) -> None:
    """Fails as a seal of these events alone would."""
    wanted, events = set(offsets), log.single_events(log.read(ranges))
    decode_log(ranges[0].log, (event for event in events if event[0].offset in wanted))


def sweep(
    folder: str, job: str, rules: SegmentRules, segments: list[Segment], old: Sequence[Tombstones]
) -> tuple[list[Tombstones], list[int]]:
    """One file in place of the `old`, without what merges have dropped; each segment's share."""
    dead = tombstones.union(tombstones.read(folder, one) for one in old)
    found = []
    for segment in segments:
        first, last = np.searchsorted(dead, (segment.first_offset, segment.last_offset + 1))
        near = dead[first:last]
        if len(near):
            offsets = _read(segment.paths(folder)[0], [OFFSET]).column(OFFSET).numbers()
            near = near[np.isin(near, offsets)]
        found.append(near)
    new = tombstones.write(folder, job, tombstones.union(found))
    files.sync(Path(folder))
    return new, list(map(len, found))


def scrub(folder: str, job: str, rules: SegmentRules, sealed: int) -> None:
    if rules.keyed:
        records.scrub(Path(folder).parent, sealed)


@releasing_memory()
def merge(
    folder: str, job: str, rules: SegmentRules, segments: list[Segment], dead: Sequence[Tombstones]
) -> list[Segment]:
    dead = [one for one in dead if any(map(one.may_touch, segments))]
    offsets = tombstones.union(tombstones.read(folder, one) for one in dead)
    # Indexing comes second, when all but the text has left memory.
    written = list(_write_merged(folder, job, segments, rules, offsets))
    pa.default_memory_pool().release_unused()
    merged = [_indexed(folder, segment, texts, rules) for segment, texts in written]
    files.sync(Path(folder))
    return merged


def _write_merged(
    folder: str, job: str, segments: list[Segment], rules: SegmentRules, dead: Numbers
) -> Iterator[tuple[Segment, Texts | None]]:
    builder = TableBuilder()
    for segment in segments:
        table = _read(segment.paths(folder)[0])
        builder.add_frame(_where(table, ~np.isin(table.column(OFFSET).numbers(), dead)))
        del table
    if not builder.count:
        return
    for number, part in enumerate(_partitions(builder.build(), rules.span)):
        segment = _write(folder, f"{job}-{number}", part, compact=True)
        large = segment.memory_bytes >= INDEX_FROM_BYTES
        yield segment, texts_to_index(part, rules.text_fields) if large else None


def _indexed(folder: str, segment: Segment, texts: Texts | None, rules: SegmentRules) -> Segment:
    if texts is None:
        return segment
    segment = msgspec.structs.replace(segment, indexed=rules.text_fields)
    if not texts:
        return segment
    index = segment.paths(folder)[1]
    write_index(index, texts, segment.events)
    return msgspec.structs.replace(
        segment,
        disk_bytes=segment.disk_bytes + sum(path.stat().st_size for path in index.iterdir()),
        index_checksum=checksum_of(index_files(index)),
    )


def _read(path: Path, keys: Sequence[Key] = ()) -> Table:
    file = ParquetFile(path)
    keys, starts = keys or file.footer.keys, file.footer.starts
    blocks = range(len(starts) - 1)
    return Table(starts[-1], {key: file.read([key], blocks, coded=False)[0] for key in keys})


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


def _write(folder: str, name: str, table: Table, *, compact: bool) -> Segment:
    parquet = segment_paths(folder, name)[0]
    write_parquet(parquet, table, compact=compact)
    files.sync(parquet)
    times, offsets = table.column(TIME).numbers(), table.column(OFFSET).numbers()
    return Segment(
        name=name,
        events=table.count,
        first_time=int(times[0]),
        last_time=int(times[-1]),
        first_offset=int(offsets.min()),
        last_offset=int(offsets.max()),
        disk_bytes=parquet.stat().st_size,
        memory_bytes=table.nbytes,
        checksum=checksum_of([parquet]),
        indexed=None,
    )
