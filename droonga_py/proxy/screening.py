"""Finds the entries of a batch that cannot be stored, mostly without decoding the others."""

import msgspec
from msgspec import Raw
from msgspec.msgpack import Ext

from droonga_py.forward.payload import OVERSIZED
from droonga_py.model.errors import ProtocolError
from droonga_py.model.events import Batch, Malformed, SentTime, decode_entry
from droonga_py.model.limits import EVENT_BYTES, NESTING
from droonga_py.model.values import ARRAY_STARTS, RECORD_STARTS, nests_too_deep

_GROUP_MARKERS = (0xFFFFFFFF, 0xFFFFFFFE)  # Fluent Bit's, as an entry's seconds
_MARKER_TIME = b"\xff\xff\xff"  # the start of either
_MAX_NON_ENTRIES = 1000


class _AnyMap(msgspec.Struct, gc=False):
    pass


class _UsualEntry(msgspec.Struct, array_like=True, gc=False):
    time: SentTime
    record: _AnyMap | str


_decode_usual = msgspec.msgpack.Decoder(list[_UsualEntry]).decode


def screen(batch: Batch) -> tuple[Batch, list[Malformed]]:
    """The batch with only its events, and the entries that are faulty. Markers are neither."""
    array = batch.as_array()
    too_deep = nests_too_deep(array, wrappers=2)
    if not too_deep and len(array) <= EVENT_BYTES:
        try:
            usual = _decode_usual(array)
            if _MARKER_TIME not in array or not any(_is_marker(entry.time) for entry in usual):
                return batch, []
        except ValueError:
            pass
    tags, entries, faulty = [], [], []
    non_entries = 0
    for tag, entry in zip(batch.each_tag(), batch.split(), strict=True):
        non_entries += memoryview(entry)[0] not in ARRAY_STARTS
        if non_entries > _MAX_NON_ENTRIES:
            raise ProtocolError("a payload holds something other than entries")
        try:
            if _is_event(entry, too_deep=too_deep):
                tags.append(tag)
                entries.append(entry)
        except ValueError as error:
            faulty.append(Malformed(str(error), bytes(entry), tag))
    return batch.holding(tags, entries), faulty


def _is_event(packed: Raw, *, too_deep: bool) -> bool:
    """Raises ValueError, with the reason, for a faulty entry."""
    if len(packed) > EVENT_BYTES:
        raise ValueError(OVERSIZED)
    if too_deep and nests_too_deep(memoryview(packed), wrappers=1):
        raise ValueError(f"the record is nested deeper than {NESTING} levels")
    try:
        entry = decode_entry(packed)
    except ValueError as error:
        wrong_time = "$[0]" in str(error)
        problem = "its time is not a number" if wrong_time else "it is not [time, record]"
        raise ValueError(f"the entry is malformed: {problem}") from None
    if memoryview(entry.record)[0] not in RECORD_STARTS:
        raise ValueError("the entry is malformed: its record is neither a map nor a string")
    return not _is_marker(entry.time)


def _is_marker(sent: SentTime) -> bool:
    time = sent[0] if isinstance(sent, tuple) else sent
    if isinstance(time, Ext):
        return time.code == 0 and int.from_bytes(bytes(time.data)[:4]) in _GROUP_MARKERS
    return time in _GROUP_MARKERS
