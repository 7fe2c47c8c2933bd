"""Runs an adapter on an Arrow batch, and copies back to the events only the cells that it changed.

So a value that no column can show exactly, such as 200 among strings, stays as it was sent.
"""

import copy
from collections.abc import Callable, Iterator, Sequence, Set
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.frame import to_mask
from droonga_py.model.editing import assign, remove
from droonga_py.model.events import Event
from droonga_py.model.fields import TAG, TIME
from droonga_py.model.times import format_time
from droonga_py.model.values import Record
from droonga_py.plugin.work import DROP
from droonga_py.runtime.arrow_columns import (
    OWN_COLUMNS,
    ROW,
    TIME_TYPE,
    Field,
    array_of,
    batch_of,
    chosen_fields,
    names_in_records,
    values_in,
)

Change = tuple[str, list[int], list[Any]]  # a column, positions in the result, and new values


class Edit(NamedTuple):
    """What an adapter did to a batch."""

    rows: pa.Array  # for each row of the result, the event that it was
    removed: Set[str]
    changes: list[Change]

    @property
    def keeps_order(self) -> bool:
        """Whether rows were only left out, and none moved, repeated or added."""
        return not self.rows.null_count and bool((np.diff(self.rows.to_numpy()) > 0).all())

    def apply(self, events: list[Any]) -> None:
        """To the events of the result. Only those that it changes are touched."""
        for name in self.removed:
            for event in events:
                remove(event.record, name, in_lists=False)
        for change in self.changes:
            _apply(events, *change)


def edit_of(
    call: Callable[[pa.RecordBatch], Any],
    times: pa.Array,
    tags: pa.Array,
    records: list[Record],
    fields: list[Field],
) -> Edit:
    sent = {field.name: values_in(records, field.name) for field in fields}
    columns = {field.name: array_of(sent[field.name], field.type) for field in fields}
    result = call(batch := batch_of(times, tags, columns))
    if result is None or result is batch or result is DROP:
        return Edit(batch[ROW].cast(pa.int64())[: 0 if result is DROP else None], set(), [])
    after = _columns(result)
    rows = after.pop(ROW).cast(pa.int64())
    return Edit(rows, sent.keys() - after.keys(), list(_changes(batch, after, rows, sent)))


def adapt_batch(
    call: Callable[[pa.RecordBatch], Any], fields: Sequence[str] | None, events: list[Event]
) -> list[Event]:
    """The events are changed in place, but not before everything that can fail has passed."""
    if not events:
        return events
    records = list(map(attrgetter("record"), events))
    times = pa.array(list(map(attrgetter("time"), events)), pa.int64())
    tags = pa.array(list(map(attrgetter("tag"), events)), pa.string())
    edit = edit_of(
        call, times, tags, records, chosen_fields(fields, lambda: names_in_records(records))
    )
    adapted = _events_at(events, edit)
    edit.apply(adapted)
    return adapted


def _columns(result: Any) -> dict[str, pa.Array]:
    if not isinstance(result, pa.RecordBatch | pa.Table):
        raise TypeError(f"it must return an Arrow batch or table, not {type(result).__name__}")
    if ROW not in result.schema.names:
        raise ValueError(f"it must keep the column {ROW}, which says which event a row is")
    # Of a repeated name the last column counts, so `append_column` can replace one.
    return dict(zip(result.schema.names, map(_plain, result.columns), strict=True))


def _plain(column: Any) -> pa.Array:
    """Without the differences of layout, which are not changes."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return array.cast(pa.string()) if array.type in (pa.large_string(), pa.string_view()) else array


def _changes(
    batch: pa.RecordBatch, after: dict[str, pa.Array], rows: pa.Array, sent: dict[str, list[Any]]
) -> Iterator[Change]:
    before = batch if rows.equals(batch[ROW]) else batch.take(rows)
    for name, new in after.items():
        if name in OWN_COLUMNS:
            new = new.cast(TIME_TYPE).cast(pa.int64()) if name == TIME else new.cast(pa.string())
        old = before[name] if name in sent or name in OWN_COLUMNS else pa.nulls(len(new))
        if new.equals(old):
            continue
        positions = np.flatnonzero(_differs(old, new))
        twins = (other for other in sent if other not in after and before[other].equals(new))
        if name not in OWN_COLUMNS and (twin := next(twins, None)) is not None:  # it was renamed
            values = [copy.deepcopy(sent[twin][row]) for row in rows.take(positions).to_pylist()]
        else:
            values = _values(name, new.take(positions))
        yield name, positions.tolist(), values


def _differs(old: pa.Array, new: pa.Array) -> Any:
    if old.type != new.type:
        return to_mask(old.is_valid()) | to_mask(new.is_valid())
    if pa.types.is_list(new.type):
        return [one != other for one, other in zip(old.to_pylist(), new.to_pylist(), strict=True)]
    unequal = pc.not_equal(old, new).fill_null(pa.scalar(False, pa.bool_()))
    return to_mask(unequal) | (to_mask(old.is_valid()) ^ to_mask(new.is_valid()))


def _values(name: str, array: pa.Array) -> list[Any]:
    if name in OWN_COLUMNS and array.null_count:
        raise ValueError(f"it left a null in the column {name}")
    if pa.types.is_timestamp(array.type):
        times: list[Any] = array.cast(TIME_TYPE).cast(pa.int64()).to_pylist()
        return [None if t is None else format_time(t) for t in times]
    quick = not array.null_count and array.type in (pa.string(), pa.int64(), pa.float64())
    values: list[Any] = array.to_numpy(False).tolist() if quick else array.to_pylist()
    return values


def _events_at(events: list[Event], edit: Edit) -> list[Event]:
    """A row that is repeated is a copy of its event, and one without a number is a new event."""
    if edit.keeps_order:
        return list(map(events.__getitem__, edit.rows.to_numpy().tolist()))
    found, seen = [], set()
    for row in edit.rows.to_pylist():
        if row is None:
            found.append(Event(events[0].time, events[0].tag, {}))
        else:
            found.append(copy.deepcopy(events[row]) if row in seen else events[row])
            seen.add(row)
    return found


def _apply(events: list[Event], name: str, positions: list[int], values: list[Any]) -> None:
    changed = zip(map(events.__getitem__, positions), values, strict=True)
    if name in OWN_COLUMNS:
        for event, value in changed:
            setattr(event, "tag" if name == TAG else "time", value)
    elif "." not in name and None not in values:
        for event, value in changed:
            event.record[name] = value
    else:
        for event, value in changed:
            if value is None:
                remove(event.record, name, in_lists=False)
            else:
                assign(event.record, name, value)
