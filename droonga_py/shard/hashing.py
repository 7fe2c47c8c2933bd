"""Which shard an event belongs to. Stored data depends on these rules: they cannot change."""

import functools
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import xxhash
from msgspec import Raw

from droonga_py.model.events import Batch, decode_entry, event_record
from droonga_py.model.fields import Scalar, as_text, lookup, scalars
from droonga_py.model.values import Record


def shard_of(text: str, shards: int) -> int:
    return xxhash.xxh3_64_intdigest(text.encode()) % shards if shards > 1 else 0


def keys_of(batch: Batch, field: str) -> list[str | None]:
    """Each record's key; None unless the field is one scalar."""
    try:
        keys = _quick_reader(field)(batch.as_array())
    except (ValueError, AttributeError):
        return [_only_key(_record_of(entry), field) for entry in batch.split()]
    return [None if key is None else str(key) for key in keys]


def _only_key(record: Record, field: str) -> str | None:
    texts = _texts_in(record, field)
    return texts.pop() if len(texts) == 1 and isinstance(lookup(record, field), Scalar) else None


def split_by_hash(
    batch: Batch, field: str, shards: int, home: int
) -> Iterator[tuple[int, Batch, bool]]:
    """Yield (shard, its part of the batch, whether that holds strays).

    Events without the field go to the shard `home`. So do strays: events with several values in it.
    """
    entries = batch.split()
    strays = False
    keys: Sequence[str | int | None]
    try:
        keys = batch.keys or _quick_reader(field)(batch.as_array())
    except (ValueError, AttributeError):
        found = [_texts_in(_record_of(entry), field) for entry in entries]
        strays = any(len(texts) > 1 for texts in found)
        keys = [texts.pop() if len(texts) == 1 else None for texts in found]
    members: list[list[int]] = [[] for _ in range(shards)]
    for position, key in enumerate(keys):
        members[home if key is None else shard_of(str(key), shards)].append(position)
    tags = list(batch.each_tag())
    for shard, positions in enumerate(members):
        if positions:
            part = batch.holding(
                map(tags.__getitem__, positions), map(entries.__getitem__, positions)
            )
            if batch.keys:
                part = msgspec.structs.replace(part, keys=[batch.keys[at] for at in positions])
            yield shard, part, strays and shard == home


def _record_of(entry: Raw) -> Record:
    return event_record(memoryview(decode_entry(entry).record))


def _texts_in(record: Record, field: str) -> set[str]:
    return set(map(as_text, scalars(record, field)))


@functools.cache
def _quick_reader(field: str) -> Callable[[bytes], list[str | int | None]]:
    """Decodes the field alone. Raises unless it is text or an integer, on the plain nested path."""
    parts = field.split(".")
    shape: Any = str | int | None
    default: Any = None
    for depth in reversed(range(len(parts))):
        # The same name could be spelled with dotted keys: declaring those as null refuses them.
        dotted = [".".join(parts[depth:end]) for end in range(depth + 2, len(parts) + 1)]
        names = {"inner": parts[depth]} | {f"dotted{n}": key for n, key in enumerate(dotted)}
        fields = [("inner", shape, default), *((name, None, None) for name in list(names)[1:])]
        shape = msgspec.defstruct("Level", fields, rename=names, gc=False, frozen=True)
        default = shape()
    entry = msgspec.defstruct("Entry", [("time", Raw), ("inner", shape)], array_like=True, gc=False)
    decode = msgspec.msgpack.Decoder(list[entry]).decode  # type: ignore[valid-type]
    key_of = attrgetter(".".join(["inner"] * (len(parts) + 1)))
    return lambda array: list(map(key_of, decode(array)))
