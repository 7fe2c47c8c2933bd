"""Cuts a connection's bytes into frames. The protocol has no length prefix."""

import re

import msgpack
from msgspec import Raw

from droonga_py.model.errors import InvalidRequest, ProtocolError
from droonga_py.model.json_input import json_to_msgpack
from droonga_py.model.limits import FRAME_BYTES, KIB, MIB, NESTING
from droonga_py.model.values import pack, to_json, unpack

_TOO_LARGE = f"a frame is larger than {FRAME_BYTES // MIB} MiB"
_TLS_HANDSHAKE = 0x16


class MsgpackFramer:
    """Finds where values end, without building them."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._restart()

    def _restart(self) -> None:
        # An unpacker never gives memory back, so none outlives the frame that it grew for.
        self._unpacker = msgpack.Unpacker(read_size=KIB, max_buffer_size=2 * FRAME_BYTES)
        self._unpacker.feed(self._buffer)

    @property
    def pending_bytes(self) -> int:
        """The size of the unfinished frame."""
        return len(self._buffer)

    def feed(self, data: bytes | bytearray) -> tuple[list[memoryview], ProtocolError | None]:
        """The frames that `data` completes, and the fault that follows them, if any."""
        self._buffer += data
        self._unpacker.feed(data)
        ends, fault = value_ends(self._unpacker)
        frames = []
        if ends:
            whole = memoryview(self._buffer)
            frames = [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]
            self._buffer = self._buffer[ends[-1] :]
            self._restart()
        if frames and len(frames[0]) > FRAME_BYTES:
            return [], ProtocolError(_TOO_LARGE)
        if max(len(self._buffer), self._announced_bytes()) > FRAME_BYTES:
            fault = ProtocolError(_TOO_LARGE)
        return frames, fault

    def _announced_bytes(self) -> int:
        """The least size that the unfinished frame's headers promise, for a quick refusal."""
        head = bytes(self._buffer[: 2 * KIB])
        unpacker = msgpack.Unpacker(read_size=2 * KIB)
        unpacker.feed(head)
        start = 0
        try:
            if (length := unpacker.read_array_header()) > FRAME_BYTES:
                return int(length)
            start = unpacker.tell()
            unpacker.skip()  # the tag
            start = unpacker.tell()
        except (ValueError, msgpack.OutOfData):
            pass
        sized = re.match(rb"[\xc6\xc9\xdb\xdd\xdf](.{4})", head[start:], re.DOTALL)
        return int.from_bytes(sized[1]) if sized else 0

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
        return ends, ProtocolError(f"a value is nested far deeper than {NESTING} levels")
    except ValueError:
        return ends, ProtocolError("the bytes are not msgpack")


class JsonFramer:
    """Finds where JSON arrays end, which may touch, and converts each to a msgpack frame."""

    _STRING_REST = rb'[^"\\]*+(?:\\.[^"\\]*+)*+'
    _IN_STRING = re.compile(_STRING_REST, re.DOTALL)
    _TO_BRACKET = re.compile(rb'(?:[^][{}"]++|"' + _STRING_REST + rb'")*+', re.DOTALL)

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0
        self._depth = 0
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
            self._depth += 1 if byte in b"[{" else -1
            if self._depth <= 0:
                return self._scanned
            if self._depth > 2 * NESTING:
                raise InvalidRequest(f"a value is nested far deeper than {NESTING} levels")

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
