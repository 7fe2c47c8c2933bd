"""JSON from clients, turned into the msgpack that the rest of the node reads."""

import json
from typing import Any

import msgpack
import msgspec

from droonga_py.model.errors import InvalidRequest
from droonga_py.model.limits import MESSAGE_WRAPPERS, NESTING
from droonga_py.model.values import nests_too_deep, pack, unpack

_decode = msgspec.json.Decoder().decode


def json_to_msgpack(data: bytes) -> bytes:
    """Convert one JSON value. An integer past 64 bits, which msgpack lacks, becomes text."""
    try:
        return pack(_decode(data))
    except (ValueError, OverflowError, RecursionError):
        pass
    # Loggers write what the strict decoder refuses: NaN, raw tabs, bytes that are not UTF-8.
    try:
        value = json.loads(data.decode("utf-8-sig", "surrogateescape"), strict=False)
        return _pack_loosely(value)
    except RecursionError:
        raise InvalidRequest(f"the JSON is nested deeper than {NESTING} levels") from None
    except ValueError as error:
        raise InvalidRequest(f"invalid JSON: {error}") from None


def from_json(data: bytes) -> Any:
    packed = json_to_msgpack(data)
    if nests_too_deep(packed, wrappers=MESSAGE_WRAPPERS):
        raise InvalidRequest(f"the JSON is nested deeper than {NESTING} levels")
    try:
        return msgspec.msgpack.decode(packed)
    except UnicodeDecodeError:
        return unpack(packed)


def _pack_loosely(value: Any) -> bytes:
    packed: bytes
    try:
        packed = msgpack.packb(value, default=str, unicode_errors="surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair, as a cut line leaves it
        packed = msgpack.packb(value, default=str, unicode_errors="backslashreplace")
    return packed
