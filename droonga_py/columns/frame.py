"""Frames: runs of events whose columns can be had by key, and so by a field's name."""

import abc
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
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


class Directory:
    """A frame's keys, arranged for finding them by a field's name."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self.keys = list(keys)
        self.spilled_kinds = [key.kind for key in self.keys if key.part is Part.SPILLED_VALUE]
        self.named: defaultdict[str | None, list[Key]] = defaultdict(list)
        self.nested: defaultdict[str, list[Key]] = defaultdict(list)
        for key in self.keys:
            if key.part is Part.RECORD:
                self.named[None].append(key)
                self.named[key.name].append(key)
                for depth in range(1, len(key.path)):
                    self.nested[".".join(key.path[:depth])].append(key)
        self.named[fields.TAG] = [TAG]


class Frame(abc.ABC):
    count: int

    @property
    @abc.abstractmethod
    def directory(self) -> Directory: ...

    @property
    def keys(self) -> Collection[Key]:
        return self.directory.keys

    @property
    def spilled_kinds(self) -> list[Kind]:
        return self.directory.spilled_kinds

    @abc.abstractmethod
    def column(self, key: Key) -> Column: ...

    def columns_for(self, keys: Sequence[Key]) -> list[Column]:
        """Several columns, which can be quicker than one by one."""
        return list(map(self.column, keys))

    def coded(self, key: Key) -> Column:
        """The column, dictionary encoded."""
        return self.column(key).coded()

    def take(self, rows: Rows, keys: Collection[Key] | None = None) -> "Table":
        keys = list(keys or self.keys)
        columns = (column.take(rows, self.count) for column in self.columns_for(keys))
        taken = dict(zip(keys, columns, strict=True))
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
        return self.directory.named.get(name, [])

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
        yield from map(self.column, self.directory.nested.get(name, []))
        # A spilled path is a JSON array, in which a dot of the name may be where two keys meet.
        parts = (re.escape(to_json(part).decode()[1:-1]) for part in name.split("."))
        pattern = r'^\["' + r'(?:\.|",")'.join(parts) + '",'
        for kind in self.spilled_kinds:
            paths = self.column(spill_keys(kind)[1])
            paths = paths.where(has_path(paths))
            if (below := to_mask(pc.match_substring_regex(paths.plain(), pattern))).any():
                yield paths.where(below)


class Table(Frame):
    """A frame in memory."""

    def __init__(self, count: int, columns: dict[Key, Column]) -> None:
        self.count = count
        self.columns = columns

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.columns)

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
    return to_mask(pc.binary_length(paths.plain()).cast(pa.bool_()))
