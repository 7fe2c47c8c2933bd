"""Feeds functions with the selected events, a block at a time, as objects or as Arrow batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import or_, setitem
from typing import Any

import numpy as np
import pyarrow as pa

from droonga_py.columns.column import TAG, TIME, Column, FieldPath, Key, Kind, Part
from droonga_py.columns.frame import Frame, Table
from droonga_py.columns.records import records_of
from droonga_py.engine.scan import Matches, scan
from droonga_py.engine.sources import open_sources
from droonga_py.model.events import Event
from droonga_py.model.values import Record
from droonga_py.query.plans import Selection
from droonga_py.runtime.arrow_columns import (
    Field,
    array_in,
    batch_of,
    chosen_fields,
    names_in_frame,
    top_level_keys,
)
from droonga_py.store.sources import ShardView

_RECORDS_AT_ONCE = 512  # they are filled column by column, so they must stay in the CPU's cache


def frames(views: list[ShardView], selection: Selection) -> Iterator[Frame]:
    """The matches of each block by themselves, so that no whole segment is decoded at once."""
    for source in open_sources(views, selection):
        starts = source.blocks[0]
        period = source.rows_between(selection.since, selection.until)
        for matches in scan(source, selection, *period):
            mask = np.zeros(source.count, np.bool_)
            mask[matches.rows() + matches.first_row] = True
            for block in source.blocks_of(
                matches.first_row, matches.first_row + matches.frame.count
            ):
                own = mask[starts[block] : starts[block + 1]]
                if own.any():
                    frame = source.frame(range(block, block + 1))
                    yield Matches(frame, starts[block], None if own.all() else own).subset()


def batch_in(frame: Frame, fields: Sequence[str] | None) -> pa.RecordBatch:
    chosen = chosen_fields(fields, lambda: names_in_frame(frame))
    columns = {field.name: array_in(frame, field) for field in chosen}
    return batch_of(frame.column(TIME).plain(), frame.column(TAG).plain(), columns)


def events_in(frame: Frame, fields: Sequence[str] | None = None) -> Iterator[list[Event]]:
    """Most values are in columns that every row has, and those are put in place by loops in C."""
    keys = [key for key in frame.keys if key.part is not Part.EVENT or key in (TIME, TAG)]
    tops = (
        None if fields is None else top_level_keys(field.name for field in map(Field.parse, fields))
    )
    if tops is not None:
        keys = [key for key in keys if key.part is not Part.RECORD or key.path[0] in tops]
    columns = dict(zip(keys, frame.columns_for(keys), strict=True))
    times, tags = _objects(columns.pop(TIME)), _objects(columns.pop(TAG))
    full = {
        key.path: _objects(columns.pop(key))
        for key, column in list(columns.items())
        if _is_full(key, column, frame.count)
    }
    others = records_of(Table(frame.count, columns))
    if tops is not None and frame.spilled_kinds:
        others = [{key: record[key] for key in record.keys() & tops} for record in others]
    # Copying a map that already has the keys is quicker than growing an empty one.
    blank = dict.fromkeys(path[0] for path in full)
    for start in range(0, frame.count, _RECORDS_AT_ONCE):
        part = slice(start, start + _RECORDS_AT_ONCE)
        maps: dict[FieldPath, list[Record]] = {(): list(map(or_, repeat(blank), others[part]))}
        for path, values in full.items():
            _put(_maps_at(maps, path[:-1]), path[-1], values[part].tolist())
        yield list(map(Event, times[part].tolist(), tags[part].tolist(), maps[()]))


def _is_full(key: Key, column: Column, count: int) -> bool:
    return key.part is Part.RECORD and key.kind is not Kind.PACKED and len(column) == count


def _objects(column: Column) -> Any:
    """A numpy array, in which the equal strings of a coded column are one object."""
    values = column.values
    if isinstance(values, pa.DictionaryArray) and len(values.dictionary) < len(values):
        return values.dictionary.to_numpy(zero_copy_only=False)[values.indices.to_numpy()]
    return column.plain().to_numpy(zero_copy_only=False)


def _maps_at(maps: dict[FieldPath, list[Record]], path: FieldPath) -> list[Record]:
    if path not in maps:
        parents, key = _maps_at(maps, path[:-1]), path[-1]
        maps[path] = [parent.get(key) or {} for parent in parents]
        _put(parents, key, maps[path])
    return maps[path]


def _put(maps: list[Record], key: str, values: list[Any]) -> None:
    deque(map(setitem, maps, repeat(key), values), maxlen=0)
