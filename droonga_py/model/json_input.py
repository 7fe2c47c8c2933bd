"""JSON from clients, turned into the msgpack that the rest of the node reads."""

import json
from typing import Any

import msgpack
import msgspec

from droonga_py.model.errors import InvalidRequest, TooManyValues
from droonga_py.model.limits import EVENT_BYTES, MESSAGE_WRAPPERS, MIB, NESTING
from droonga_py.model.values import nests_too_deep, pack, unpack

JSON_BYTES = 2 * EVENT_BYTES  # room for the largest event, spelled as JSON
JSON_VALUES = 3_000_000  # about 200 MB once decoded
_CONTAINER_WEIGHT = 4  # a map or a list takes the memory of this many plain values
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))

_decode = msgspec.json.Decoder().decode


def json_to_msgpack(data: bytes) -> bytes:
    """Convert one JSON value. An integer past 64 bits, which msgpack lacks, becomes text."""
    if len(data) * _CONTAINER_WEIGHT > JSON_VALUES and _holds_too_many_values(data):
        raise TooManyValues(
            f"the JSON holds more than {JSON_VALUES:,} values, where a map or a list counts as "
            f"{_CONTAINER_WEIGHT}; send it in smaller parts"
        )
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
        raise InvalidRequest(f"invalid JSON: {error}{_hint(error)}") from None


def from_json(data: bytes) -> Any:
    packed = json_to_msgpack(data)
    if nests_too_deep(packed, wrappers=MESSAGE_WRAPPERS):
        raise InvalidRequest(f"the JSON is nested deeper than {NESTING} levels")
    try:
        return msgspec.msgpack.decode(packed)
    except ValueError:  # text that is not UTF-8
        return unpack(packed)


def _holds_too_many_values(data: bytes) -> bool:
    """Counts the commas and opening brackets outside strings, without decoding anything."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    values = in_string = 0
    for start in range(0, len(marks), MIB):
        pieces = marks[start : start + MIB].replace(b'""', b"").split(b'"')
        outside = b"".join(pieces[in_string::2])
        commas = outside.count(b",")
        values += commas + _CONTAINER_WEIGHT * (len(outside) - commas)
        if values > JSON_VALUES:
            return True
        in_string = (in_string + len(pieces) - 1) % 2
    return False


def _hint(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return ""
    if error.msg == "Extra data":
        return "; give each value one line (curl keeps line ends only with --data-binary)"
    return "" if error.doc else "; the text is empty"


def _pack_loosely(value: Any) -> bytes:
    packed: bytes
    try:
        packed = msgpack.packb(value, default=str, unicode_errors="surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair, as a cut line leaves it
        packed = msgpack.packb(value, default=str, unicode_errors="backslashreplace")
    return packed
