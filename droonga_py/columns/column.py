"""Columns, and the keys that they go by.

A record is taken apart into leaves. Leaves with one path and one kind of value share a column.
Leaves of rare paths, and the items of lists, *spill* into three columns for each kind, which hold
a hash of the field's name, the path and the value. Items have no path: they are there for queries,
and their list is kept whole as a PACKED leaf.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

Numbers = NDArray[Any]
Rows = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
FieldPath = tuple[str, ...]


class Kind(enum.StrEnum):
    INT = "int"
    UINT = "uint"  # 2**63 and above
    FLOAT = "float"
    BOOL = "bool"
    TEXT = "text"
    PACKED = "packed"  # msgpack: null, lists, empty maps, bytes and extension values


ARROW_TYPES = {
    Kind.INT: pa.int64(),
    Kind.UINT: pa.uint64(),
    Kind.FLOAT: pa.float64(),
    Kind.BOOL: pa.bool_(),
    Kind.TEXT: pa.string(),
    Kind.PACKED: pa.binary(),
}

# Give pyarrow the type of any Python value: to infer one it searches for modules, every time.
PACKED_NULL = pa.scalar(b"\xc0", pa.binary())


class Part(enum.StrEnum):
    EVENT = "event"
    RECORD = "record"
    SPILLED_NAME = "spilled_name"
    SPILLED_PATH = "spilled_path"
    SPILLED_VALUE = "spilled_value"


class Key(NamedTuple):
    part: Part
    kind: Kind
    path: FieldPath = ()

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_spilled(self) -> bool:
        return self.part not in (Part.EVENT, Part.RECORD)


TIME = Key(Part.EVENT, Kind.INT, ("time",))
LOG = Key(Part.EVENT, Kind.INT, ("log",))
OFFSET = Key(Part.EVENT, Kind.INT, ("offset",))
TAG = Key(Part.EVENT, Kind.TEXT, ("tag",))


def spill_keys(kind: Kind) -> tuple[Key, Key, Key]:
    return Key(Part.SPILLED_NAME, kind), Key(Part.SPILLED_PATH, kind), Key(Part.SPILLED_VALUE, kind)


def name_hash(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode())


@dataclass(frozen=True, slots=True)
class Column:
    """Values without nulls, perhaps dictionary encoded, and the row that each belongs to."""

    values: pa.Array
    rows: Rows | None = None  # ascending; None when every row has exactly one value

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes) + (0 if self.rows is None else self.rows.nbytes)

    def row_numbers(self) -> Rows:
        return np.arange(len(self), dtype=np.int32) if self.rows is None else self.rows

    def numbers(self) -> Numbers:
        numbers: Numbers = self.values.to_numpy(zero_copy_only=False)
        return numbers

    def plain(self) -> pa.Array:
        coded = isinstance(self.values, pa.DictionaryArray)
        return self.values.dictionary_decode() if coded else self.values

    def coded(self) -> Self:
        return type(self)(self.values.dictionary_encode(), self.rows)

    def where(self, keep: Mask) -> Self:
        """Only the values marked in `keep`."""
        positions = np.flatnonzero(keep)
        rows = positions if self.rows is None else self.rows[positions]
        return type(self)(self.values.take(positions), rows)

    def slice(self, start: int, stop: int) -> Self:
        if self.rows is None:
            return type(self)(self.values[start:stop])
        first, last = map(int, np.searchsorted(self.rows, (start, stop)))
        return type(self)(self.values[first:last], self.rows[first:last] - start)

    def take(self, rows: Rows, count: int) -> Self:
        """The given rows of `count`, each at most once, renumbered in the order given."""
        if len(rows) == 1:  # a lookup by id, for which a kernel's call would be most of the cost
            return self.slice(int(rows[0]), int(rows[0]) + 1)
        if self.rows is None:
            return type(self)(self.values.take(rows))
        renumbered = np.full(count, -1, np.int32)
        renumbered[rows] = np.arange(len(rows), dtype=np.int32)
        new_rows = renumbered[self.rows]
        kept = np.flatnonzero(new_rows >= 0)
        kept = kept[np.argsort(new_rows[kept], kind="stable")]
        return type(self)(self.values.take(kept), new_rows[kept])

    @classmethod
    def joined(cls, pieces: Sequence[Self], count: int, *, repeats: bool) -> Self:
        """One column from pieces that are numbered within the same `count` rows."""
        if len(pieces) == 1 and pieces[0].rows is None:
            return pieces[0]
        values = pa.concat_arrays([piece.values for piece in pieces])
        rows = np.concatenate([piece.row_numbers() for piece in pieces], dtype=np.int32)
        if (rows[1:] < rows[:-1]).any():
            order = np.argsort(rows, kind="stable")
            values, rows = values.take(order), rows[order]
        return cls(values, None if len(rows) == count and not repeats else rows)
