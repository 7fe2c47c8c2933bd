"""The quick way to run an Arrow adapter that names its fields: on entries that are still packed.

Only those fields are decoded, and an entry that the adapter does not change is not packed again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw
from msgspec.msgpack import Decoder

from droonga_py.columns.decode import times_of
from droonga_py.model.events import Batch
from droonga_py.model.values import PlainValue, pack, unpack
from droonga_py.runtime.arrow_batches import edit_of
from droonga_py.runtime.arrow_columns import OWN_COLUMNS, Field, top_level_keys


@functools.lru_cache(64)
def _decoder(keys: frozenset[str], *, whole: bool) -> Decoder[list[Any]]:
    """Entries with just these keys; or `whole`, with every value left packed."""
    shown = TypedDict("Shown", dict.fromkeys(keys, PlainValue), total=False)  # type: ignore[misc]
    fields = [("time", Raw), ("record", dict[str, Raw] if whole else shown)]
    entry: Any = msgspec.defstruct("Entry", fields, array_like=True, gc=False)
    return Decoder(list[entry])


def adapt_packed(call: Callable[[Any], Any], names: Sequence[str], batch: Batch) -> Batch | None:
    """None, or any exception, means that the general way must be taken."""
    fields = [field for field in map(Field.parse, names) if field.name not in OWN_COLUMNS]
    keys = frozenset(top_level_keys(field.name for field in fields))
    shown = _decoder(keys, whole=False).decode(batch.as_array())
    times = times_of([entry.time for entry in shown], np.full(batch.count, batch.arrival))
    tags = list(batch.each_tag())
    records = [entry.record for entry in shown]
    edit = edit_of(call, pa.array(times), pa.array(tags, pa.string()), records, fields)
    changed = edit.removed | {name for name, _, _ in edit.changes}
    if not edit.keeps_order or changed & set(OWN_COLUMNS):
        return None
    if len(rows := edit.rows.to_numpy().tolist()) < batch.count:
        batch = batch.holding(map(tags.__getitem__, rows), map(batch.split().__getitem__, rows))
    if not changed:
        return batch
    entries = _decoder(frozenset(), whole=True).decode(batch.as_array())
    for key in top_level_keys(name for name in changed if "." in name):  # to be edited inside
        for entry in entries:
            if key in entry.record:
                entry.record[key] = unpack(memoryview(entry.record[key]))
    edit.apply(entries)
    return msgspec.structs.replace(batch, entries=b"".join(map(pack, entries)))
