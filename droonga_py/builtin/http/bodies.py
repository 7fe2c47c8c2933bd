"""Reads the records in the body of `POST /events/<tag>`."""

import io
from collections.abc import Iterator

import msgpack
import msgspec
from msgspec import Raw

from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import Malformed
from droonga_py.model.json_input import json_to_msgpack

_BOM = b"\xef\xbb\xbf"
_PACKED_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_split_json_array = msgspec.json.Decoder(list[Raw]).decode


def read_records(body: bytes, content_type: str, tag: str) -> Iterator[bytes | Malformed]:
    """Each record, packed. Raises InvalidRequest, before giving any, if none can be read."""
    if "msgpack" in content_type.lower():
        for _ in _msgpack_records(body):  # broken msgpack has no next line to go on from
            pass
        return _msgpack_records(body)
    return _json_records(body.removeprefix(_BOM).strip(), tag)


def _msgpack_records(body: bytes) -> Iterator[bytes]:
    """Records one after another, or in arrays."""
    unpacker = msgpack.Unpacker(io.BytesIO(body), max_buffer_size=0)
    try:
        while (start := unpacker.tell()) < len(body):
            for _ in range(unpacker.read_array_header() if body[start] in _PACKED_ARRAYS else 1):
                start = unpacker.tell()
                unpacker.skip()
                yield body[start : unpacker.tell()]
    except (ValueError, msgpack.OutOfData):
        raise InvalidRequest(f"invalid msgpack after byte {start}") from None


def _json_records(body: bytes, tag: str) -> Iterator[bytes | Malformed]:
    if body.startswith(b"["):
        try:
            return (_converted(bytes(item), tag) for item in _split_json_array(body))
        except (ValueError, RecursionError):
            pass
    try:
        whole = json_to_msgpack(body)
    except InvalidRequest:
        if not any(isinstance(_converted(line, tag), bytes) for line in _objects(body)):
            raise
        return (_converted(line, tag) for line in io.BytesIO(body) if not line.isspace())
    return _msgpack_records(whole)


def _objects(body: bytes) -> Iterator[bytes]:
    """The lines that could be JSON lines, and not the inside of one broken, indented value."""
    return (line for line in io.BytesIO(body) if line.startswith(b"{"))


def _converted(text: bytes, tag: str) -> bytes | Malformed:
    try:
        return json_to_msgpack(text)
    except InvalidRequest as error:
        return Malformed(str(error), text.strip(), tag)
