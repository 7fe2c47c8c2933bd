"""Frames: runs of events whose columns can be had by key, and so by a field's name."""

import abc
import re
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import (
    TAG,
    Column,
    Key,
    Kind,
    Mask,
    Part,
    Rows,
    name_hash,
    spill_keys,
)
from droonga_py.model import fields
from droonga_py.model.values import to_json

Leaves = Iterator[tuple[Kind, Column]]


class Frame(abc.ABC):
    count: int

    @property
    @abc.abstractmethod
    def keys(self) -> Collection[Key]: ...

    @abc.abstractmethod
    def column(self, key: Key) -> Column: ...

    def coded(self, key: Key) -> Column:
        """The column, dictionary encoded."""
        return self.column(key).coded()

    def take(self, rows: Rows, keys: Collection[Key] | None = None) -> "Table":
        taken = {key: self.column(key).take(rows, self.count) for key in keys or self.keys}
        return Table(len(rows), taken).without_empty_columns()

    def mask(self, column: Column, passed: Mask | bool = True) -> Mask:
        """The rows that have a value in `column` that passed."""
        if column.rows is None and not isinstance(passed, bool):
            return passed
        mask = np.zeros(self.count, np.bool_)
        mask[column.row_numbers()[passed]] = True
        return mask

    def keys_named(self, name: str | None) -> list[Key]:
        """The field's own columns, or every field's for None."""
        if name == fields.TAG:
            return [TAG]
        return [key for key in self.keys if key.part is Part.RECORD and name in (None, key.name)]

    def keys_around(self, name: str) -> list[Key]:
        """The columns needed to put the field's value together, and few others."""
        return [key for key in self.keys if key.is_spilled or key.name.startswith(name)]

    def has_spilled(self, name: str) -> bool:
        return any(self._spilled_as(kind, name).any() for kind in self.spilled_kinds)

    def _spilled_as(self, kind: Kind, name: str) -> Mask:
        named: Mask = self.column(spill_keys(kind)[0]).numbers() == np.uint64(name_hash(name))
        return named

    def leaves(self, name: str | None, kinds: Collection[Kind] = frozenset(Kind)) -> Leaves:
        """Every value of the field, or of any field for None, wherever it is kept."""
        for key in self.keys_named(name):
            if key.kind in kinds:
                yield key.kind, self.column(key)
        yield from self.spilled(name, kinds)

    def spilled(
        self, name: str | None, kinds: Collection[Kind] = frozenset(Kind), *, items: bool = True
    ) -> Leaves:
        for kind in self.spilled_kinds if name != fields.TAG else ():
            _, paths, values = spill_keys(kind)
            if kind not in kinds:
                continue
            if name is None:
                yield kind, self.column(values)
            elif (named := self._spilled_as(kind, name)).any():
                if not items:
                    named &= has_path(self.column(paths))
                yield kind, self.column(values).where(named)

    def nested_under(self, name: str) -> Iterator[Column]:
        """Columns that cover the rows in which the field is a map with something in it."""
        if name == fields.TAG:
            return
        for key in self.keys:
            if key.part is Part.RECORD and _has_ancestor(key.path, name):
                yield self.column(key)
        # A spilled path is a JSON array, in which a dot of the name may be where two keys meet.
        parts = (re.escape(to_json(part).decode()[1:-1]) for part in name.split("."))
        pattern = r'^\["' + r'(?:\.|",")'.join(parts) + '",'
        for kind in self.spilled_kinds:
            paths = self.column(spill_keys(kind)[1])
            paths = paths.where(has_path(paths))
            if (below := to_mask(pc.match_substring_regex(paths.plain(), pattern))).any():
                yield paths.where(below)

    @cached_property
    def spilled_kinds(self) -> list[Kind]:
        return [key.kind for key in self.keys if key.part is Part.SPILLED_VALUE]


class Table(Frame):
    """A frame in memory."""

    def __init__(self, count: int, columns: dict[Key, Column]) -> None:
        self.count = count
        self.columns = columns

    @property
    def keys(self) -> Collection[Key]:
        return self.columns.keys()

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def column(self, key: Key) -> Column:
        return self.columns[key]

    def slice(self, start: int, stop: int) -> "Table":
        stop = min(stop, self.count)
        return Table(stop - start, {key: c.slice(start, stop) for key, c in self.columns.items()})

    def without_empty_columns(self) -> "Table":
        return Table(self.count, {key: c for key, c in self.columns.items() if len(c)})


def to_mask(booleans: pa.Array) -> Mask:
    mask: Mask = booleans.to_numpy(zero_copy_only=False)
    return mask


def has_path(paths: Column) -> Mask:
    """Which spilled leaves are part of a record's structure, and not items of a list."""
    return to_mask(pc.not_equal(paths.plain(), ""))


def _has_ancestor(path: tuple[str, ...], name: str) -> bool:
    return any(".".join(path[:depth]) == name for depth in range(1, len(path)))
