"""Segments and the unsealed tail, behind one interface: rows in time order, in blocks."""

import abc
import bisect
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from droonga_py.columns import tombstones
from droonga_py.columns.column import (
    LOG,
    OFFSET,
    TIME,
    Column,
    Key,
    Kind,
    Mask,
    Numbers,
    Part,
    Rows,
)
from droonga_py.columns.decode import decode_log
from droonga_py.columns.frame import Directory, Frame, Table
from droonga_py.columns.parquet import ParquetFile
from droonga_py.columns.text_index import TextIndex
from droonga_py.engine.cache import Cache
from droonga_py.model.limits import KIB, MIB
from droonga_py.query.plans import Place, Selection
from droonga_py.store import log
from droonga_py.store.sources import LogRange, Segment, ShardView, Tombstones, segment_paths

T = TypeVar("T")  # with `nbytes`

_KEPT_VALUE_BYTES = 32

_decoded: Cache[Any] = Cache(80 * MIB, lambda held: held.nbytes + KIB)
_files: Cache[ParquetFile] = Cache(32 * MIB, lambda file: file.nbytes)
_indexes: Cache[TextIndex] = Cache(24, lambda _: 1)  # each holds a thread, and maps its files


class Source(abc.ABC):
    count: int
    nbytes: int  # once decoded
    first_time: int
    last_time: int
    _identity: Hashable

    @property
    @abc.abstractmethod
    def blocks(self) -> tuple[list[int], list[int]]:
        """Each block's first row, followed by the number of rows; and each block's last time."""

    @abc.abstractmethod
    def frame(self, blocks: range) -> Frame:
        """Decodes only the columns that are asked for."""

    def text_index(self, text_fields: tuple[str, ...]) -> TextIndex | None:
        return None

    def may_hold(self, key: Key, text: str) -> Mask | None:
        """For each block, whether the column might hold `text`; None if that is not known."""
        return None

    def may_hold_offset(self, offset: int) -> bool:
        return True

    @cached_property
    def live(self) -> Mask | None:
        """The rows that are neither deleted nor superseded; None if all are."""
        return None

    def derived(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Something that follows from the rows alone, and so can be kept."""
        kept: T = _decoded.get((self._identity, name), compute)
        return kept

    @cached_property
    def all_blocks(self) -> Frame:
        return self.frame(range(len(self.blocks[1])))

    def overlaps(self, selection: Selection) -> bool:
        return self.last_time >= selection.since and self.first_time < selection.until

    def blocks_of(self, start: int, stop: int) -> range:
        starts = self.blocks[0]
        return range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))

    def rows_before(self, place: Place) -> int:
        time, log_id, offset = place
        if not self.first_time <= time <= self.last_time:
            return 0 if time < self.first_time else self.count
        starts, last_times = self.blocks
        for block in range(bisect.bisect_left(last_times, time), len(last_times)):
            frame = self.frame(range(block, block + 1))
            moments = frame.column(TIME).numbers()
            row, ties_end = (
                int(np.searchsorted(moments, time, side)) for side in ("left", "right")
            )
            if log_id >= 0 and row < ties_end:
                logs, offsets = (frame.column(key).numbers()[row:ties_end] for key in (LOG, OFFSET))
                row += int(((logs < log_id) | ((logs == log_id) & (offsets < offset))).sum())
            if row < frame.count:
                return starts[block] + row
        return self.count

    def rows_between(self, since: int, until: int) -> tuple[int, int]:
        return self.rows_before((since, -1, -1)), self.rows_before((until, -1, -1))


class TailSource(Source):
    def __init__(self, piece: LogRange, table: Table) -> None:
        self._identity, self._table = piece, table
        moments = table.column(TIME).numbers()
        self.count, self.nbytes = self._table.count, self._table.nbytes
        self.first_time, self.last_time = int(moments[0]), int(moments[-1])

    @property
    def blocks(self) -> tuple[list[int], list[int]]:
        return [0, self.count], [self.last_time]

    def frame(self, blocks: range) -> Frame:
        return self._table


class SegmentSource(Source):
    def __init__(self, folder: str, segment: Segment, dead: Iterable[Tombstones] = ()) -> None:
        self._identity = segment.name
        self._dead = [one for one in dead if one.may_touch(segment)]
        self._folder = folder
        self._segment = segment
        self.count, self.nbytes = segment.events, segment.memory_bytes
        self.first_time, self.last_time = segment.first_time, segment.last_time

    def _paths(self) -> tuple[Path, Path]:
        return segment_paths(self._folder, self._segment.name)

    @cached_property
    def _file(self) -> ParquetFile:
        return _files.get(self._segment.name, lambda: ParquetFile(self._paths()[0]))

    @property
    def blocks(self) -> tuple[list[int], list[int]]:
        return self._file.footer.starts, self._file.footer.last_times

    def frame(self, blocks: range) -> Frame:
        return _SegmentFrame(self._segment.name, self._file, blocks)

    def text_index(self, text_fields: tuple[str, ...]) -> TextIndex | None:
        name, checksum = self._segment.name, self._segment.index_checksum
        if self._segment.indexed != text_fields or checksum is None:
            return None
        try:
            return _indexes.get(name, lambda: TextIndex(self._paths()[1], text_fields, checksum))
        except (OSError, ValueError):  # it is damaged, and a scan is still right
            return None

    def may_hold(self, key: Key, text: str) -> Mask | None:
        if key not in self._file.footer.filtered:
            return None
        filters = _decoded.get((self._identity, key), partial(self._file.bloom_filters, key))
        possible: Mask = filters.may_hold(text)
        return possible

    def may_hold_offset(self, offset: int) -> bool:
        return self._segment.first_offset <= offset <= self._segment.last_offset

    @cached_property
    def live(self) -> Mask | None:
        dead = [self.derived(one, partial(self._rows_in, one)) for one in self._dead]
        if not any(map(len, dead)):
            return None
        live = np.ones(self.count, np.bool_)
        live[np.concatenate(dead)] = False
        return live

    def _rows_in(self, dead: Tombstones) -> Numbers:
        offsets = _decoded.get(dead, lambda: tombstones.read(self._folder, dead))
        return np.flatnonzero(np.isin(self.all_blocks.column(OFFSET).numbers(), offsets))


class _SegmentFrame(Frame):
    def __init__(self, name: str, file: ParquetFile, blocks: range) -> None:
        self._name = name
        self._file = file
        self._blocks = blocks
        self.count = file.footer.starts[blocks.stop] - file.footer.starts[blocks.start]

    @property
    def directory(self) -> Directory:
        return self._file.directory

    def columns_for(self, keys: Sequence[Key]) -> list[Column]:
        held: dict[Key, Any] = {key: _decoded.peek((self._name, self._blocks, key)) for key in keys}
        if missing := [key for key, column in held.items() if column is None]:
            for key, column in zip(missing, self._file.read(missing, self._blocks), strict=True):
                held[key] = _narrowed(column) if self._is_worth_narrowing(key) else column
                # Long strings would push much else out, and scanning them costs more than decoding.
                if len(self._blocks) == 1 or column.nbytes <= _KEPT_VALUE_BYTES * self.count:
                    _decoded.put((self._name, self._blocks, key), held[key])
        return list(held.values())

    def take(self, rows: Rows, keys: Collection[Key] | None = None) -> Table:
        if len(rows) != 1 or keys is not None:
            return super().take(rows, keys)
        # Lookups by id seldom return to a block, so keeping it would only push others out.
        keys, row = list(self.keys), int(rows[0])
        columns = self._file.read(keys, self._blocks, only_row=row)
        return Table(1, dict(zip(keys, columns, strict=True))).without_empty_columns()

    def _is_worth_narrowing(self, key: Key) -> bool:
        return len(self._blocks) > 1 and (key.part is Part.RECORD or key.kind is Kind.TEXT)

    def column(self, key: Key) -> Column:
        return self.columns_for([key])[0]

    def coded(self, key: Key) -> Column:
        if key in self._file.footer.coded:
            return self.column(key)

        def load() -> Column:
            return _narrowed(self._file.read([key], self._blocks)[0].coded())

        column: Column = _decoded.get((self._name, self._blocks, key, "coded"), load)
        return column


def _narrowed(column: Column) -> Column:
    """Integers and dictionary codes in as few bytes as hold them, so that more fit the cache."""
    values = column.values
    coded = isinstance(values, pa.DictionaryArray)
    if not len(values) or not (coded or values.type == pa.int64()):
        return column
    numbers = (values.indices if coded else values).to_numpy()
    reach = max(int(numbers.max()), -int(numbers.min()))
    if reach >= 2**31:
        return column
    narrow = pa.array(numbers.astype(np.min_scalar_type(-reach - 1)))
    if coded:
        narrow = pa.DictionaryArray.from_arrays(narrow, values.dictionary, safe=False)
    return Column(narrow, column.rows)


def open_sources(views: Iterable[ShardView], selection: Selection) -> list[Source]:
    """The sources whose times overlap the selection's."""
    _indexes.discard(lambda index: index.is_deleted())
    sources: list[Source] = []
    for view in views:
        sources += (SegmentSource(view.folder, one, view.tombstones) for one in view.segments)
        for piece in view.tail:
            table = _decoded.get(piece, partial(decode_log, piece.log, log.read([piece])))
            if table.count:
                sources.append(TailSource(piece, table))
    return [source for source in sources if source.overlaps(selection)]
