"""The Arrow batch that plugins see: one typed column a field, from records or from a frame.

An Arrow column has one type and a field need not, so a column is only a view of the values.
docs/adapters.md gives the rules.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from types import NoneType
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import ARROW_TYPES, Column, Kind, Part, spill_keys
from droonga_py.columns.frame import Frame, has_path
from droonga_py.engine.field_values import field_values
from droonga_py.model.fields import TAG, TIME, Scalar, as_number, as_text, lookup
from droonga_py.model.values import Record, to_json, unpack

ROW = "_row"
OWN_COLUMNS = (TIME, TAG, ROW)
TIME_TYPE = pa.timestamp("ns", "UTC")
MAX_FIELDS = 256  # offered to a function that names none

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def _text(value: Any) -> str:
    return as_text(value) if isinstance(value, Scalar) else to_json(value).decode()


def _number(value: Any) -> int | float | None:
    number = as_number(value) if type(value) is str else value
    return number if type(number) in (int, float) else None


def _float(value: Any) -> float | None:
    return None if (number := _number(value)) is None else float(number)


def _int(value: Any) -> int | None:
    number = _number(value)
    return int(number) if number is not None and number % 1 == 0 and abs(number) < 2**63 else None


def _bool(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(_text(value))


_DECLARED: dict[str, tuple[pa.DataType, Callable[[Any], Any]]] = {
    "text": (pa.string(), _text),
    "int": (pa.int64(), _int),
    "float": (pa.float64(), _float),
    "bool": (pa.bool_(), _bool),
}


class Field(NamedTuple):
    name: str
    type: str | None = None  # None: whatever fits the values

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, declared = text.rpartition(":")
        return cls(name, declared) if name and declared in _DECLARED else cls(text)


def batch_of(times: pa.Array, tags: pa.Array, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    # Times are integers, as in events: `to_pylist` refuses a timestamp that has nanoseconds.
    own = {TIME: times, TAG: tags, ROW: pa.array(np.arange(len(times)))}
    return pa.RecordBatch.from_pydict(own | columns)


def chosen_fields(named: Sequence[str] | None, seen: Callable[[], Counter[str]]) -> list[Field]:
    """The fields that were named, or else the commonest of those `seen`."""
    if named is None:
        fields = [Field(name) for name, _ in seen().most_common(MAX_FIELDS)]
    else:
        fields = list(map(Field.parse, named))
    return [field for field in fields if field.name not in OWN_COLUMNS]


def top_level_keys(names: Iterable[str]) -> set[str]:
    """Those under which the fields can be: `a.b` is inside `a`, or a key by itself."""
    paths = (name.split(".") for name in names)
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def array_of(values: list[Any], declared: str | None = None) -> pa.Array:
    types = set(map(type, values)) - {NoneType}
    if len(types) == 1 and (only := _TYPES.get(next(iter(types)))):
        try:
            if declared is None or _DECLARED[declared][0] == only:
                return _finite(pa.array(values, only))
        except OverflowError:
            pass
    if float in types:
        values = [None if type(v) is float and not math.isfinite(v) else v for v in values]
        types = set(map(type, values)) - {NoneType}
    if declared is None and not types:
        return pa.nulls(len(values))
    if declared is None and types == {list} and (lists := _lists(values)) is not None:
        return lists
    if declared is None and types == {bool}:
        declared = "bool"
    elif declared is None and types <= {int, float}:
        fits = float not in types and all(value is None or value < 2**63 for value in values)
        declared = "int" if fits else "float"
    arrow_type, convert = _DECLARED[declared or "text"]
    return pa.array([None if value is None else convert(value) for value in values], arrow_type)


def _finite(array: pa.Array) -> pa.Array:
    if array.type != pa.float64():
        return array
    return pc.if_else(pc.is_finite(array), array, pa.scalar(None, pa.float64()))


def _lists(values: list[Any]) -> pa.Array | None:
    """A column of lists, if their items are all text or all integers."""
    items = set(map(type, chain.from_iterable(filter(None, values)))) or {str}
    try:
        return pa.array(values, pa.list_(_TYPES[items.pop()])) if items in ({str}, {int}) else None
    except OverflowError:
        return None


def values_in(records: list[Record], name: str) -> list[Any]:
    """`fields.lookup` in each record, with the loops in C where the name has one spelling."""
    literal = list(map(dict.get, records, repeat(name)))
    if "." not in name:
        return literal
    parent, _, last = name.partition(".")
    if "." not in last and literal.count(None) == len(literal):
        maps = map(dict.get, records, repeat(parent))
        return [one.get(last) if isinstance(one, dict) else None for one in maps]
    return list(map(lookup, records, repeat(name)))


def names_in_records(records: list[Record]) -> Counter[str]:
    """How many of the records have each leaf."""
    names: Counter[str] = Counter()
    for key, count in Counter(chain.from_iterable(records)).most_common(MAX_FIELDS):
        values = list(map(dict.get, records, repeat(key)))
        maps = [v for v in values if type(v) is dict and v] if dict in map(type, values) else []
        if count > len(maps):
            names[str(key)] += count - len(maps)
        for inner, times in names_in_records(maps).items() if maps else ():
            names[f"{key}.{inner}"] += times
    return names


def names_in_frame(frame: Frame) -> Counter[str]:
    names: Counter[str] = Counter()
    for name, count in _leaves(frame):
        names[name] += count
    return names


def _leaves(frame: Frame) -> Iterator[tuple[str, int]]:
    keys = [key for key in frame.keys if key.part is Part.RECORD]
    for key, column in zip(keys, frame.columns_for(keys), strict=True):
        if len(column):
            yield key.name, len(column)
    for kind in frame.spilled_kinds:
        paths = frame.column(spill_keys(kind)[1])
        for path in paths.where(has_path(paths)).plain().value_counts().to_pylist():
            yield ".".join(msgspec.json.decode(path["values"])), path["counts"]


def array_in(frame: Frame, field: Field) -> pa.Array:
    leaves = field_values(frame, field.name)
    if len(leaves) == 1 and leaves[0][0] not in (Kind.PACKED, Kind.UINT):
        kind, column = leaves[0]
        if field.type in (None, kind.value):  # a declared type is named after its kind
            return _with_nulls(column, frame.count).cast(ARROW_TYPES[kind])
    values: list[Any] = [None] * frame.count
    for kind, column in leaves:
        for row, value in zip(
            column.row_numbers().tolist(), column.plain().to_pylist(), strict=True
        ):
            values[row] = unpack(value) if kind is Kind.PACKED else value
    return array_of(values, field.type)


def _with_nulls(column: Column, count: int) -> pa.Array:
    if len(column) == count:
        return column.plain()
    positions = np.full(count, -1, np.int32)
    positions[column.row_numbers()] = np.arange(len(column))
    return column.plain().take(pa.array(positions, mask=positions < 0))
