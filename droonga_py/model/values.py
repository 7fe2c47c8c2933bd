"""Values on their way between msgpack, Python and JSON.

A value is None, a bool, int, float, str, bytes that are not UTF-8, an `Ext`, or a list or a
str-keyed dict of values.
"""

import contextlib
import itertools
from typing import Any

import msgpack
import msgspec
from msgspec.msgpack import Ext

from droonga_py.model import times
from droonga_py.model.limits import NESTING

Record = dict[str, Any]

# The first bytes of packed values.
ARRAY_STARTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
RECORD_STARTS = frozenset(  # maps, str and bin
    [*range(0x80, 0x90), *range(0xA0, 0xC0), *b"\xc4\xc5\xc6\xd9\xda\xdb\xde\xdf"]
)

_UNPACKER_LEVELS = 1024  # where msgpack's C unpacker raises StackError
_ESCAPED_FOUR_TIMES = "\\" * 15 + '"'

_encode = msgspec.msgpack.Encoder().encode


def pack(value: Any) -> bytes:
    """Encode as msgpack. An integer past 64 bits, such as a large sum, becomes its digits."""
    try:
        return _encode(value)
    except OverflowError:
        return _encode(_within_64_bits(value))


def _within_64_bits(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _within_64_bits(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_within_64_bits, value))
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _plain(levels: int) -> Any:
    scalar = str | int | float | bool | None
    return scalar | list[_plain(levels - 1)] | dict[str, _plain(levels - 1)] if levels else scalar  # type: ignore[misc]


# Whatever decodes as this type needs no change, so msgspec's quicker result is exact.
PlainValue: Any = _plain(6)
_decode_plain = msgspec.msgpack.Decoder(PlainValue).decode


def unpack(data: bytes | memoryview, *, max_containers: int | None = None) -> Any:
    """Decode any msgpack to a value, making only the changes that docs/events.md lists.

    Raises ValueError, also on meeting more than `max_containers` maps and lists.
    """
    if max_containers is None or len(data) <= max_containers:
        try:
            return _decode_plain(data)
        except ValueError:
            pass
    hooks: dict[str, Any] = {"object_pairs_hook": _record}
    if max_containers is not None:
        seen = itertools.count(1)

        def counted(container: Any) -> Any:
            if next(seen) > max_containers:
                raise ValueError(f"it holds more than {max_containers} maps and lists")
            return container

        hooks = {"object_pairs_hook": lambda pairs: _record(counted(pairs)), "list_hook": counted}
    return _normalized(
        msgpack.unpackb(
            data, unicode_errors="backslashreplace", strict_map_key=False, ext_hook=Ext, **hooks
        )
    )


def _record(pairs: list[tuple[Any, Any]]) -> Record:
    return {
        key if type(key) is str else _key_text(key): (
            value if type(value) in _FINAL else _normalized(value)
        )
        for key, value in pairs
    }


_FINAL = frozenset({str, int, float, bool, dict, type(None)})


def _normalized(value: Any) -> Any:
    if type(value) is list:
        return [item if type(item) in _FINAL else _normalized(item) for item in value]
    if type(value) is bytes:
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    elif type(value) is msgpack.Timestamp:
        return Ext(-1, value.to_bytes())
    return value


def _key_text(key: Any) -> str:
    if type(key) is bytes:
        return key.decode(errors="backslashreplace")
    text = to_json(_normalized(key)).decode()
    if _ESCAPED_FOUR_TIMES in text:  # each further level would double the size
        raise ValueError("maps are keys of keys more than four deep")
    return text


def nests_too_deep(*packed: bytes | memoryview, wrappers: int = 0) -> bool:
    """Whether the msgpack value in `packed` has too many levels below its `wrappers`."""
    # The unpacker's own limit is fixed, so the levels that we do not allow are used up first.
    unpacker = msgpack.Unpacker(max_buffer_size=0, read_size=sum(map(len, packed)) + 1024)
    unpacker.feed(b"\x91" * (_UNPACKER_LEVELS - NESTING - wrappers))
    for piece in packed:
        unpacker.feed(piece)
    try:
        unpacker.skip()
    except msgpack.StackError:
        return True
    return False


def _extension_as_json(value: object) -> str | bytes:
    if not isinstance(value, Ext):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    data = bytes(value.data)
    if (time := times.from_extension(value.code, data)) is not None:
        with contextlib.suppress(OverflowError):
            return times.format_time(time)
    return data


to_json = msgspec.json.Encoder(enc_hook=_extension_as_json).encode
