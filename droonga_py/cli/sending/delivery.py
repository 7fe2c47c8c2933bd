"""Delivers chunks to a node's forward port, and sends them again until they are acked."""

import socket
import time
from collections import deque
from typing import NamedTuple

import msgpack
import xxhash

from droonga_py.cli.client import unreachable
from droonga_py.cli.exits import NodeFailed, reason
from droonga_py.model.address import Address

_WINDOW_CHUNKS = 8  # enough to keep the node busy while it syncs; it bounds our memory too
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 2.0
_MAX_REPLY_BYTES = 1 << 16


class Chunk(NamedTuple):
    id: str
    frame: bytes
    events: int


def make_chunk(tag: str, entries: list[bytes], origin: bytes, position: int) -> Chunk:
    """A PackedForward frame. The same entries from the same place always get the same id."""
    payload = b"".join(entries)
    digest = xxhash.xxh3_128(b"%b\0%d\0" % (origin, position))
    digest.update(payload)
    options = {"chunk": digest.hexdigest(), "size": len(entries)}
    return Chunk(digest.hexdigest(), msgpack.packb([tag, payload, options]), len(entries))


class Delivery:
    """A connection that outlives a restart of the node.

    Sending again is safe because the node stores a chunk id once. `send` and `drain` raise
    NodeFailed after `timeout_s` without an ack; what was unacked then may or may not be stored.
    """

    def __init__(self, address: Address, timeout_s: float) -> None:
        self.acked_events = 0
        self._address = address
        self._timeout_s = timeout_s
        self._unacked: dict[str, Chunk] = {}
        self._unwritten: deque[Chunk] = deque()
        self._socket: socket.socket | None = None
        try:
            self._connect()
        except (OSError, UnicodeError) as error:  # most likely a wrong address, so no retry
            raise unreachable(address, error, "--forward") from None

    def send(self, chunk: Chunk) -> None:
        """Write the chunk, and wait only if the window is full."""
        if chunk.id not in self._unacked:
            self._unacked[chunk.id] = chunk
            self._unwritten.append(chunk)
        self._settle(_WINDOW_CHUNKS - 1)

    def drain(self) -> None:
        """Wait until every chunk is acked."""
        if self._unacked:
            self._settle(0)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _settle(self, unacked_allowed: int) -> None:
        deadline = time.monotonic() + self._timeout_s
        pause_s = _FIRST_PAUSE_S
        while True:
            try:
                connection = self._socket or self._connect()
                while self._unwritten:
                    connection.sendall(self._unwritten.popleft().frame)
                while len(self._unacked) > unacked_allowed:
                    if self._read_acks(connection):
                        deadline = time.monotonic() + self._timeout_s
                return
            except OSError as error:
                self.close()
                if time.monotonic() + pause_s > deadline:
                    raise NodeFailed(
                        f"no ack from {self._address} for {self._timeout_s:g} s: {reason(error)}"
                    ) from None
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _connect(self) -> socket.socket:
        # Half, so that a connection that died in silence leaves time to try another.
        self._socket = socket.create_connection(self._address, self._timeout_s / 2)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = msgpack.Unpacker(max_buffer_size=2 * _MAX_REPLY_BYTES)
        self._unwritten = deque(self._unacked.values())
        return self._socket

    def _read_acks(self, connection: socket.socket) -> bool:
        """Read once, and say whether that acked anything."""
        received = connection.recv(_MAX_REPLY_BYTES)
        if not received:
            raise ConnectionError("the connection was closed")
        before = len(self._unacked)
        try:
            self._replies.feed(received)
            for reply in self._replies:
                if chunk := self._unacked.pop(reply["ack"], None):
                    self.acked_events += chunk.events
        except (msgpack.UnpackException, ValueError, TypeError, KeyError):
            raise NodeFailed(
                f"{self._address} answered with something other than an ack",
                "Is that a node's forward port?",
            ) from None
        return len(self._unacked) < before
