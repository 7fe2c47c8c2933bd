"""A field's one value in each row, as `fields.lookup` defines it, for grouping and aggregates."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import PACKED_NULL, Column, Kind, Mask, Numbers, Rows
from droonga_py.columns.frame import Frame, to_mask
from droonga_py.columns.records import records_of
from droonga_py.columns.shred import shred
from droonga_py.engine.scalars import texts_of
from droonga_py.model.fields import as_number, lookup
from droonga_py.model.values import pack, unpack

_OPAQUE = b"\xff"  # starts the label of what is not a scalar, as it starts no UTF-8
_NULL = _OPAQUE + pack(None)
_pack_sorted = msgspec.msgpack.Encoder(order="sorted").encode

# Where values of several kinds share a label, such as 200 and "200", the lowest rank is shown.
_NUMBER, _BOOLEAN, _TEXT = range(3)
_RANKS = {Kind.INT: _NUMBER, Kind.UINT: _NUMBER, Kind.FLOAT: _NUMBER, Kind.BOOL: _BOOLEAN}


def field_values(frame: Frame, name: str, *, coded: bool = False) -> list[tuple[Kind, Column]]:
    """Columns that hold at most one value a row between them, and no null, NaN or infinity."""
    read = frame.coded if coded else frame.column
    leaves = [
        (key.kind, read(key) if key.kind is Kind.TEXT else frame.column(key))
        for key in frame.keys_named(name)
    ]
    leaves += frame.spilled(name, items=False)
    tangled = _tangled_rows(frame, name, [column for _, column in leaves])
    if tangled is not None and tangled.any():
        leaves = [(kind, c.where(~tangled[c.row_numbers()])) for kind, c in leaves]
        leaves += _from_records(frame, name, np.flatnonzero(tangled))
    return [(kind, kept) for kind, column in leaves if len(kept := _not_null(kind, column))]


def _tangled_rows(frame: Frame, name: str, columns: list[Column]) -> Mask | None:
    """The rows whose value is a map, or that spell the name in more than one way."""
    masks = [frame.mask(column) for column in frame.nested_under(name)]
    if "." in name and columns and (len(columns) > 1 or columns[0].rows is not None):
        rows = np.concatenate([column.row_numbers() for column in columns])
        masks.append(np.bincount(rows, minlength=frame.count) > 1)
    return np.logical_or.reduce(masks) if masks else None


def _from_records(frame: Frame, name: str, rows: Rows) -> list[tuple[Kind, Column]]:
    values = [
        lookup(record, name) for record in records_of(frame.take(rows, frame.keys_around(name)))
    ]
    is_container = np.array([isinstance(value, dict | list) for value in values])
    containers = [pack(value) for value in values if isinstance(value, dict | list)]
    scalars = [{} if isinstance(value, dict | list) else {"value": value} for value in values]
    leaves = [(key.kind, Column(c.values, rows[c.row_numbers()])) for key, c in shred(scalars)]
    return [*leaves, (Kind.PACKED, Column(pa.array(containers, pa.binary()), rows[is_container]))]


def _not_null(kind: Kind, column: Column) -> Column:
    if kind is Kind.FLOAT:
        keep = np.isfinite(column.numbers())
    elif kind is Kind.PACKED:
        keep = to_mask(pc.not_equal(column.values, PACKED_NULL))
    else:
        return column
    return column if keep.all() else column.where(keep)


@dataclass(frozen=True)
class Labels:
    """Values by identity: a code for each row or group, into distinct labels."""

    codes: Numbers
    labels: pa.Array  # binary
    ranks: Numbers

    @classmethod
    def of(cls, kind: Kind, values: pa.Array) -> Self:
        coded = values.dictionary_encode()
        if kind is Kind.PACKED:
            spelled = [_OPAQUE + _pack_sorted(unpack(one)) for one in coded.dictionary.to_pylist()]
            labels = pa.array(spelled, pa.binary())
        else:
            labels = texts_of(kind, coded.dictionary).view(pa.binary())
        ranks = np.full(len(labels), _RANKS.get(kind, _TEXT), np.uint8)
        one = cls(coded.indices.to_numpy(), labels, ranks)
        return cls.joined([one, one.at([])]) if kind in (Kind.PACKED, Kind.FLOAT) else one

    @classmethod
    def of_field(cls, frame: Frame, name: str) -> Self:
        """A code for every row. Rows without a value are labelled null."""
        leaves = field_values(frame, name, coded=True)
        parts = [cls.of(kind, column.values) for kind, column in leaves]
        if len(leaves) == 1 and leaves[0][1].rows is None:
            return parts[0]
        null = cls(
            np.zeros(1, np.int32), pa.array([_NULL], pa.binary()), np.array([_TEXT], np.uint8)
        )
        joined = cls.joined([*parts, null])
        codes = np.full(frame.count, joined.codes[-1])
        if leaves:
            codes[np.concatenate([column.row_numbers() for _, column in leaves])] = joined.codes[
                :-1
            ]
        return cls(codes, joined.labels, joined.ranks)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The parts' codes end to end, into labels that are distinct across all of them."""
        if len(parts) == 1:
            return parts[0]
        coded = pa.concat_arrays([part.labels for part in parts]).dictionary_encode()
        recoded = coded.indices.to_numpy()
        ranks = np.full(len(coded.dictionary), _TEXT, np.uint8)
        old_ranks = np.concatenate([part.ranks for part in parts])
        for rank in (_BOOLEAN, _NUMBER):
            ranks[recoded[old_ranks == rank]] = rank
        bases = np.cumsum([0, *(len(part.labels) for part in parts)])
        codes = [recoded[base:][part.codes] for base, part in zip(bases, parts, strict=False)]
        return cls(np.concatenate(codes), coded.dictionary, ranks)

    @property
    def nbytes(self) -> int:
        return int(self.labels.nbytes) + self.codes.nbytes

    def at(self, positions: Rows | list[int]) -> Self:
        return self.with_codes(self.codes[positions])

    def with_codes(self, codes: Numbers) -> Self:
        """Other codes into the same labels. Labels that none uses are dropped if they are many."""
        if len(codes) * 2 >= len(self.labels):
            return type(self)(codes, self.labels, self.ranks)
        used, codes = np.unique(codes, return_inverse=True)
        return type(self)(codes, self.labels.take(used), self.ranks[used])

    def values(self) -> list[Any]:
        used, codes = np.unique(self.codes, return_inverse=True)
        values = list(map(_value, self.labels.take(used).to_pylist(), self.ranks[used].tolist()))
        return [values[code] for code in codes.tolist()]


def _value(label: bytes, rank: int) -> Any:
    if label.startswith(_OPAQUE):
        return unpack(label[1:])
    if rank == _NUMBER:
        return as_number(label.decode())
    return label == b"true" if rank == _BOOLEAN else label.decode()
