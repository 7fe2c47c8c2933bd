"""Decodes arrays of entries into pieces of columns, by the quickest way that is exact."""

import contextlib
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.msgpack import Decoder, Ext

from droonga_py.columns import shapes
from droonga_py.columns.column import Column, Key
from droonga_py.columns.shred import IrregularError, shred
from droonga_py.model.events import event_record

_LEARN_FROM_RECORDS = 256  # fewer do not repay making a decoder
_MAX_PAUSE = 64
_NOT_EXACT = (IrregularError, ValueError, TypeError, OverflowError)

Decoded = tuple[list[Raw], list[tuple[Key, Column]]]  # the times as sent, and the records


def _decoder(record: Any) -> Decoder[list[Any]]:
    fields = [("time", Raw), ("record", record)]
    entry: Any = msgspec.defstruct("Entry", fields, array_like=True, gc=False)
    return Decoder(list[entry], ext_hook=lambda code, data: Ext(code, bytes(data)))


_AS_DICTS = _decoder(Any)
_AS_BYTES = _decoder(Raw)


class EntryReader:
    """Reads one log's entries, and remembers their shape. Not for several threads at once."""

    def __init__(self) -> None:
        self._shaped: tuple[shapes.Shape, Decoder[list[Any]]] | None = None
        self._misses = 0
        self._pause = 0  # how many more arrays to read before trying shapes again

    def read(self, array: bytes) -> Decoded:
        self._pause = max(self._pause - 1, 0)
        if self._shaped and not self._pause:
            shape, decoder = self._shaped
            with contextlib.suppress(*_NOT_EXACT):
                times, records = _unzip(decoder.decode(array))
                pieces = shred(records, shape)
                self._misses = 0
                return times, pieces
        try:
            times, records = _unzip(_AS_DICTS.decode(array))
            pieces = shred(records)
        except _NOT_EXACT:
            times, packed = _unzip(_AS_BYTES.decode(array))
            return times, shred([event_record(memoryview(record)) for record in packed])
        if not self._pause and len(records) >= _LEARN_FROM_RECORDS:
            self._learn(records)
        return times, pieces

    def _learn(self, records: list[Any]) -> None:
        # Records that keep surprising are left alone for longer each time.
        self._pause = min(2**self._misses // 2, _MAX_PAUSE)
        self._misses = min(self._misses + 1, 16)
        if shape := shapes.learn(records):
            shape = shapes.widened(self._shaped[0], shape) if self._shaped else shape
            self._shaped = shape, _decoder(shapes.struct_type(shape))
        else:
            self._shaped = None


def _unzip(entries: list[Any]) -> tuple[list[Raw], list[Any]]:
    return [entry.time for entry in entries], [entry.record for entry in entries]
