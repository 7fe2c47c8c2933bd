"""The fields that a dataset's events have, with their types."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
import pyarrow.compute as pc

from droonga_py.columns.column import Column, Kind, Part, spill_keys
from droonga_py.columns.frame import Frame, has_path
from droonga_py.columns.memory import releasing_memory
from droonga_py.engine.scan import scan
from droonga_py.engine.sources import open_sources
from droonga_py.model.values import ARRAY_STARTS, Record
from droonga_py.query.plans import Selection
from droonga_py.store.sources import ShardView

_MAX_EVENTS = 1_000_000  # every column is read, so a large dataset is judged by its newest part
_MAX_FIELDS = 1000
_TYPES = {
    Kind.INT: "integer",
    Kind.UINT: "integer",
    Kind.FLOAT: "float",
    Kind.BOOL: "boolean",
    Kind.TEXT: "string",
}
_PACKED_TYPES = {  # by the first byte of the msgpack
    0xC0: "null",
    **dict.fromkeys([*range(0x80, 0x90), 0xDE, 0xDF], "map"),
    **dict.fromkeys(ARRAY_STARTS, "list"),
    **dict.fromkeys([0xC4, 0xC5, 0xC6], "bytes"),
}


@releasing_memory()
def describe(views: list[ShardView], selection: Selection, _: None) -> Record:
    fields: defaultdict[str, Counter[str]] = defaultdict(Counter)
    examined = 0
    for source in sorted(open_sources(views, selection), key=lambda one: -one.last_time):
        if examined >= _MAX_EVENTS:
            break
        for matches in scan(source, selection, 0, source.count):
            examined += matches.count
            for (name, type_name), count in _count_leaves(matches.subset()).items():
                fields[name][type_name] += count
    names = sorted(fields, key=lambda name: (-fields[name].total(), name))
    return {
        "examined": examined,
        "fields": {name: dict(fields[name].most_common()) for name in sorted(names[:_MAX_FIELDS])},
        "more_fields": max(len(names) - _MAX_FIELDS, 0),
    }


def _count_leaves(frame: Frame) -> Counter[tuple[str, str]]:
    """By the name of their field, and their type."""
    counts: Counter[tuple[str, str]] = Counter()
    for key in frame.keys:
        if key.part is Part.RECORD:
            for type_name, count in Counter(_types_of(key.kind, frame.column(key))).items():
                counts[key.name, type_name] += count
    for kind in frame.spilled_kinds:
        _, paths, values = map(frame.column, spill_keys(kind))
        structural = has_path(paths)
        pairs = zip(
            paths.where(structural).plain().to_pylist(),
            _types_of(kind, values.where(structural)),
            strict=True,
        )
        for (path, type_name), count in Counter(pairs).items():
            counts[".".join(msgspec.json.decode(path)), type_name] += count
    return counts


def _types_of(kind: Kind, column: Column) -> Iterator[str]:
    if kind in _TYPES:
        return itertools.repeat(_TYPES[kind], len(column))
    firsts = pc.binary_slice(column.plain(), 0, 1).to_pylist()
    return (_PACKED_TYPES.get(first[0], "extension") for first in firsts)
