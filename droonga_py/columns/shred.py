"""Takes records apart into columns. This is the hot path of ingest.

It works on all the values of one path at a time, so that the loops run in C. Types are checked
here and never inferred, because Arrow would turn 1 into 1.0 and True into 1.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress, repeat
from operator import attrgetter, is_, is_not, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import UNSET, UnsetType
from msgspec.msgpack import Ext

from droonga_py.columns.column import (
    ARROW_TYPES,
    Column,
    FieldPath,
    Key,
    Kind,
    Mask,
    Part,
    Rows,
    name_hash,
    spill_keys,
)
from droonga_py.columns.shapes import Shape, attribute
from droonga_py.model.values import Record, pack, to_json

MAX_NAME_LENGTH = 256  # a longer name would be repeated for every leaf below it
_MAX_PATHS = 1024  # followed in bulk, in one batch; each has a fixed cost
_RARE = 64  # a key is followed leaf by leaf when fewer than one record in this many has it
_SPARSE = 4  # keys are looked up in every map unless they outnumber a map's own by this much
_INT_LIMIT = 2**63

_SCALARS: dict[type, Kind] = {str: Kind.TEXT, int: Kind.INT, float: Kind.FLOAT, bool: Kind.BOOL}
_OPAQUE = frozenset({type(None), bytes, Ext})
_CONTAINER = pack({})  # stands among a list's items for a map or list, to show that it is present


class IrregularError(Exception):
    """The quick decoder left something that `values.unpack` would have changed."""


def shred(records: list[Any], shape: Shape | None = None) -> list[tuple[Key, Column]]:
    """Pieces of columns, from dicts or from structs of `shape`. A key can come more than once."""
    return _Shredder(len(records)).run(records, shape)


class _Shredder:
    def __init__(self, count: int) -> None:
        self._count = count
        self._paths = 0
        self._pieces: list[tuple[Key, Column]] = []
        self._loose: defaultdict[Kind, list[tuple[int, int, str, Any]]] = defaultdict(list)

    def run(self, records: list[Any], shape: Shape | None) -> list[tuple[Key, Column]]:
        every_row = np.arange(self._count, dtype=np.int32)
        if shape:
            self._structs((), shape, records, every_row)
        elif set(map(type, records)) == {dict}:
            self._maps((), records, every_row, item=False)
        else:
            raise IrregularError
        for kind, leaves in self._loose.items():
            rows, names, paths, values = zip(*leaves, strict=True)
            self._spill(
                kind,
                np.array(rows, np.int32),
                pa.array(names, pa.uint64()),
                pa.array(paths, pa.large_string()),
                pa.array(values, ARROW_TYPES[kind]),
            )
        return self._pieces

    def _structs(self, path: FieldPath, shape: Shape, structs: list[Any], rows: Rows) -> None:
        for position, (key, member) in enumerate(shape.items()):
            values, owners = list(map(attrgetter(attribute(position)), structs)), rows
            if not member.required:
                present = list(map(is_not, values, repeat(UNSET)))
                values, owners = list(compress(values, present)), rows[_as_mask(present)]
            if isinstance(member.type, dict):
                self._structs((*path, key), member.type, values, owners)
            elif member.type:
                self._uniform((*path, key), member.type, values, owners, item=False)
            else:
                self._values((*path, key), values, owners, item=False)

    def _maps(self, path: FieldPath, maps: list[Record], rows: Rows, *, item: bool) -> None:
        keys = set().union(*maps)
        if not set(map(type, keys)) <= {str}:
            raise IrregularError
        room = MAX_NAME_LENGTH - sum(len(key) + 1 for key in path)
        sparse = len(keys) * len(maps) > _SPARSE * sum(map(len, maps)) + 4096
        for key, values, positions in _by_row(maps) if sparse else _by_key(maps, keys):
            self._paths += 1
            rare = sparse and len(values) * _RARE < self._count
            if rare or self._paths > _MAX_PATHS or len(key) > room:
                self._paths -= 1
                for row, value in zip(rows[positions].tolist(), values, strict=True):
                    self._leaf((*path, key), value, row, item=item)
            else:
                self._values((*path, key), values, rows[positions], item=item)

    def _values(self, path: FieldPath, values: list[Any], rows: Rows, *, item: bool) -> None:
        types = set(map(type, values))
        for one in types - {UnsetType}:
            if len(types) == 1:
                self._uniform(path, one, values, rows, item=item)
            else:
                chosen = list(map(is_, map(type, values), repeat(one)))
                these = list(compress(values, chosen))
                self._uniform(path, one, these, rows[_as_mask(chosen)], item=item)

    def _uniform(
        self, path: FieldPath, one: type, values: list[Any], rows: Rows, *, item: bool
    ) -> None:
        if one in _SCALARS:
            try:
                self._emit(path, _SCALARS[one], values, rows, item=item)
            except OverflowError:
                big = np.array([value >= _INT_LIMIT for value in values])
                self._emit(path, Kind.UINT, list(compress(values, big)), rows[big], item=item)
                self._emit(path, Kind.INT, list(compress(values, ~big)), rows[~big], item=item)
        elif one is dict:
            if item or not all(values):
                marked = rows if item else rows[np.array([not value for value in values])]
                self._emit(path, Kind.PACKED, [_CONTAINER] * len(marked), marked, item=item)
            self._maps(path, values, rows, item=item)
        elif one is list:
            item_rows = np.repeat(rows, list(map(len, values)))
            self._values(path, list(chain.from_iterable(values)), item_rows, item=True)
            packed = [_CONTAINER] * len(values) if item else list(map(pack, values))
            self._emit(path, Kind.PACKED, packed, rows, item=item)
        else:
            self._emit(path, Kind.PACKED, list(map(_pack_opaque, values)), rows, item=item)

    def _emit(
        self, path: FieldPath, kind: Kind, values: list[Any], rows: Rows, *, item: bool
    ) -> None:
        if not values:
            return
        array = pa.array(values, ARROW_TYPES[kind])
        if item:
            names = pa.repeat(pa.scalar(name_hash(".".join(path)), pa.uint64()), len(array))
            no_paths = pa.repeat(pa.scalar("", pa.large_string()), len(array))
            self._spill(kind, rows, names, no_paths, array)
        else:
            self._pieces.append((Key(Part.RECORD, kind, path), Column(array, rows)))

    def _spill(self, kind: Kind, rows: Rows, *arrays: pa.Array) -> None:
        for key, array in zip(spill_keys(kind), arrays, strict=True):
            self._pieces.append((key, Column(array, rows)))

    def _leaf(self, path: FieldPath, value: Any, row: int, *, item: bool) -> None:
        """Spill one value of a path that is not worth following in bulk."""
        if value is UNSET:
            return
        name = ".".join(path)
        one, too_long = type(value), len(name) > MAX_NAME_LENGTH
        kind = _SCALARS.get(one, Kind.PACKED)
        if one is dict or one is list:
            if one is dict and not set(map(type, value)) <= {str}:
                raise IrregularError
            opened = one is dict and not too_long and not item
            base = (name[: MAX_NAME_LENGTH + 1],) if too_long else path
            for key, inner in value.items() if one is dict else zip(repeat(None), value):
                below = base if key is None or too_long else (*base, key)
                self._leaf(below, inner, row, item=not opened)
            if opened and value:
                return
            value = _CONTAINER if item else pack(value)
        elif kind is Kind.PACKED:
            value = _pack_opaque(value)
        elif one is int and value >= _INT_LIMIT:
            kind = Kind.UINT
        spelled = "" if item else to_json(path).decode()
        self._loose[kind].append((row, name_hash(name), spelled, value))


Gathered = Iterator[tuple[str, list[Any], slice | list[int]]]


def _by_key(maps: list[Record], keys: set[str]) -> Gathered:
    for key in dict.fromkeys(chain(maps[0], sorted(keys))):  # the first map's order is kept
        try:
            yield key, list(map(itemgetter(key), maps)), slice(None)
        except KeyError:
            yield key, list(map(dict.get, maps, repeat(key), repeat(UNSET))), slice(None)


def _by_row(maps: list[Record]) -> Gathered:
    gathered: defaultdict[str, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))
    for position, one in enumerate(maps):
        for key, value in one.items():
            values, positions = gathered[key]
            values.append(value)
            positions.append(position)
    return ((key, values, positions) for key, (values, positions) in gathered.items())


def _as_mask(flags: list[bool]) -> Mask:
    return np.frombuffer(bytes(flags), np.bool_)


def _pack_opaque(value: Any) -> bytes:
    if type(value) not in _OPAQUE:  # a datetime, which has lost its nanoseconds
        raise IrregularError
    if type(value) is bytes:
        try:
            value.decode()
        except UnicodeDecodeError:
            return pack(value)
        raise IrregularError
    return pack(value)
