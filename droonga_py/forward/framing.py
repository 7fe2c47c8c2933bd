"""Cuts a connection's bytes into frames. The protocol has no length prefix."""

import itertools
import re
from array import array
from collections.abc import Iterable

import msgpack
from msgspec import Raw

from droonga_py.model.errors import InvalidRequest, ProtocolError
from droonga_py.model.json_input import json_to_msgpack
from droonga_py.model.limits import FRAME_BYTES, KIB, MIB, NESTING
from droonga_py.model.values import pack, to_json, unpack

_TOO_LARGE = f"a frame is larger than {FRAME_BYTES // MIB} MiB"
_TOO_DEEP = f"a value is nested far deeper than {NESTING} levels"
_TLS_HANDSHAKE = 0x16
_SIZED = re.compile(rb"[\xc6\xc9\xdb\xdd\xdf](.{4})", re.DOTALL)  # headers with a 32-bit size
_REQUEST_START = re.compile(rb"(?s)([\x92-\x9f]|\xdc..|\xdd....)[\xa0-\xbf\xc4-\xc6\xd9-\xdb]")
_LARGE_BYTES = b"\xc6\xdb"  # of those, bin and str


class MsgpackFramer:
    """Finds where values end, without building them."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._restart()

    def _restart(self, start: int = 0, end: int = 0) -> None:
        """Scan the unfinished frame anew, with nil standing for the value from `start` to `end`."""
        # An unpacker never gives memory back, so none outlives the frame that it grew for.
        self._unpacker = msgpack.Unpacker(read_size=KIB, max_buffer_size=2 * FRAME_BYTES)
        self._fed, self._passed = end, 0
        if end:
            self._unpacker.feed(self._buffer[:start] + pack(None))
            self._passed = end - start - 1

    @property
    def pending_bytes(self) -> int:
        """The size of the unfinished frame."""
        return len(self._buffer)

    @property
    def is_astray(self) -> bool:
        """Whether the unfinished frame lacks an array and a tag, as random bytes mostly do."""
        return len(self._buffer) > 5 and not _REQUEST_START.match(self._buffer)

    def feed(self, data: bytes | bytearray) -> tuple[Iterable[memoryview], ProtocolError | None]:
        """The frames that `data` completes, and the fault that follows them, if any."""
        self._buffer += data
        ends, fault = self._scan()
        if ends and ends[0] > FRAME_BYTES:
            return [], ProtocolError(_TOO_LARGE)
        frames: Iterable[memoryview] = []
        if ends:
            # Lazy, since a view takes more memory than a small frame does.
            whole, cuts = memoryview(self._buffer), array("I", [0, *ends])
            frames = (whole[start:end] for start, end in itertools.pairwise(cuts))
            self._buffer = self._buffer[ends[-1] :]
            self._restart()
        start, size = self._announced()
        if max(len(self._buffer), size) > FRAME_BYTES:
            fault = ProtocolError(_TOO_LARGE)
        elif start and self._buffer[start] in _LARGE_BYTES and start + 5 + size > len(self._buffer):
            self._restart(start, start + 5 + size)  # or the unpacker would hold a second copy
        return frames, fault

    def _scan(self) -> tuple[list[int], ProtocolError | None]:
        if len(self._buffer) < self._fed:
            return [], None
        self._unpacker.feed(self._buffer[self._fed :])
        self._fed = len(self._buffer)
        ends, fault = value_ends(self._unpacker)
        return [end + self._passed for end in ends] if self._passed else ends, fault

    def _announced(self) -> tuple[int, int]:
        """Where the unfinished frame's first large value starts, and the size that it promises."""
        head = bytes(self._buffer[: 2 * KIB])
        unpacker = msgpack.Unpacker(read_size=2 * KIB)
        unpacker.feed(head)
        start = 0
        try:
            if (length := unpacker.read_array_header()) > FRAME_BYTES:
                return 0, int(length)
            start = unpacker.tell()
            unpacker.skip()  # the tag
            start = unpacker.tell()
        except (ValueError, msgpack.OutOfData):
            pass
        sized = _SIZED.match(head, start)
        return (start, int.from_bytes(sized[1])) if sized else (0, 0)

    @staticmethod
    def encode(value: object) -> bytes:
        return pack(value)

    @staticmethod
    def encode_ack(chunk: Raw) -> bytes:
        return pack({"ack": chunk})


def value_ends(unpacker: msgpack.Unpacker) -> tuple[list[int], ProtocolError | None]:
    """The stream positions at which the unpacker's complete values end, up to any fault."""
    ends: list[int] = []
    skip, tell, append = unpacker.skip, unpacker.tell, ends.append
    try:
        while True:
            skip()
            append(tell())
    except msgpack.OutOfData:
        return ends, None
    except msgpack.StackError:
        return ends, ProtocolError(_TOO_DEEP)
    except ValueError:
        return ends, ProtocolError("the bytes are not msgpack")


class JsonFramer:
    """Finds where JSON arrays end, which may touch, and converts each to a msgpack frame."""

    is_astray = False

    _DECODED_DEPTH = 2 * NESTING
    _MAX_DEPTH = 1024  # as for msgpack
    _STRING_REST = rb'[^"\\]*+(?:\\.[^"\\]*+)*+'
    _IN_STRING = re.compile(_STRING_REST, re.DOTALL)
    _TO_BRACKET = re.compile(rb'(?:[^][{}"]++|"' + _STRING_REST + rb'")*+', re.DOTALL)

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0
        self._depth = 0
        self._deep_start = 0
        self._in_string = False

    @property
    def pending_bytes(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes | bytearray) -> tuple[list[memoryview], ProtocolError | None]:
        self._buffer += data
        frames = []
        try:
            while end := self._next_end():
                frames.append(memoryview(json_to_msgpack(bytes(self._buffer[:end]))))
                del self._buffer[:end]
                self._scanned = 0
        except InvalidRequest as error:
            return frames, ProtocolError(str(error))
        if self._depth == 0 and self._buffer.isspace():
            self._buffer.clear()
            self._scanned = 0
        return frames, ProtocolError(_TOO_LARGE) if len(self._buffer) > FRAME_BYTES else None

    def _next_end(self) -> int:
        """Scan on from where the last call stopped; 0 if no frame is complete."""
        while True:
            pattern = self._IN_STRING if self._in_string else self._TO_BRACKET
            skipped = pattern.match(self._buffer, self._scanned)
            assert skipped is not None  # both patterns match the empty string
            if self._depth == 0 and skipped[0].strip():
                raise InvalidRequest("invalid JSON: a request must be an array")
            self._scanned = skipped.end()
            byte = bytes(self._buffer[self._scanned : self._scanned + 1])
            if byte in (b"", b"\\"):  # a backslash waits for the byte that it escapes
                return 0
            self._scanned += 1
            if byte == b'"':
                self._in_string = not self._in_string
                continue
            opens = byte in b"[{"
            self._depth += 1 if opens else -1
            if self._depth <= 0:
                return self._scanned
            if self._depth > self._MAX_DEPTH:
                raise InvalidRequest(_TOO_DEEP)
            if opens and self._depth == self._DECODED_DEPTH + 1:
                self._deep_start = self._scanned - 1
            elif not opens and self._depth == self._DECODED_DEPTH:
                self._quote_deep_part()

    def _quote_deep_part(self) -> None:
        """Its record is still too deep to store, but the frame's others can now be decoded."""
        deep = slice(self._deep_start, self._scanned)
        self._buffer[deep] = text = to_json(self._buffer[deep].decode(errors="backslashreplace"))
        self._scanned = self._deep_start + len(text)

    @staticmethod
    def encode(value: object) -> bytes:
        return to_json(value)

    @staticmethod
    def encode_ack(chunk: Raw) -> bytes:
        return to_json({"ack": unpack(memoryview(chunk))})


Framer = MsgpackFramer | JsonFramer


def framer_for(first_byte: int) -> Framer:
    """The framer for a connection that opens with `first_byte`."""
    if first_byte in b"[{":
        return JsonFramer()
    if first_byte == _TLS_HANDSHAKE:
        raise ProtocolError("the client speaks TLS, and this port does not")
    if first_byte < 0x80:
        # Also keeps a web page from hiding a message in the body of an HTTP request to this port.
        raise ProtocolError("the client speaks a text protocol, such as HTTP, and not forward")
    return MsgpackFramer()
