"""HTTP and forward protocol clients, kept thin because they share the cores with the server."""

import http.client
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import msgpack

from benchmarks.errors import BenchmarkError

HOST = "127.0.0.1"
TIMEOUT = 300  # seconds for any one request
JSON = "application/json"
JSON_LINES = "application/x-ndjson"

_FRESH = 30  # seconds that a connection is trusted after its last use; servers close idle ones


def free_ports(count: int) -> list[int]:
    listeners = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Http:
    """One kept-alive connection to a server that replies in JSON."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port, timeout=TIMEOUT)
        self._last_used = 0.0

    def close(self) -> None:
        """The next request connects again."""
        self._connection.close()

    def fetch(
        self, path: str, body: bytes | None = None, kind: str = JSON, method: str | None = None
    ) -> bytes:
        """GET, or POST if there is a body; any status but 200 is an error."""
        if time.monotonic() - self._last_used > _FRESH:
            self.close()
        method = method or ("GET" if body is None else "POST")
        self._connection.request(method, path, body, {"Content-Type": kind} if body else {})
        response = self._connection.getresponse()
        reply = response.read()
        self._last_used = time.monotonic()
        if response.status != 200:
            raise BenchmarkError(f"{method} {path} gave {response.status}: {reply[:1000]!r}")
        return reply

    def call(self, path: str, body: object = None, method: str | None = None) -> Any:
        encoded = None if body is None else json.dumps(body).encode()
        return json.loads(self.fetch(path, encoded, method=method))


def post_chunks(
    port: int,
    path: str,
    kind: str,
    chunks: Iterator[bytes],
    *,
    connections: int = 2,
    accepted: Callable[[Any], bool] = lambda reply: True,
) -> None:
    """POST every chunk. `accepted` is for servers that report failures under status 200."""

    def send(share: Iterator[bytes]) -> None:
        with closing(Http(port)) as client:
            for chunk in share:
                reply = json.loads(client.fetch(path, chunk, kind))
                if not accepted(reply):
                    raise BenchmarkError(f"POST {path} was refused: {reply!s:.1000}")

    _in_parallel(send, chunks, connections)


def forward_chunks(port: int, chunks: Iterator[bytes], *, connections: int = 2) -> None:
    """Send PackedForward chunks, each connection waiting for an ack before its next."""

    def send(share: Iterator[bytes]) -> None:
        with socket.create_connection((HOST, port), TIMEOUT) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as http.client does
            with connection.makefile("rb", buffering=0) as stream:
                replies = msgpack.Unpacker(stream)
                for chunk in share:
                    connection.sendall(chunk)
                    reply = next(replies, None)
                    # The id ends the chunk, which saves decoding it.
                    if not reply or not chunk.endswith(msgpack.packb(reply.get("ack"))):
                        raise BenchmarkError(f"expected the chunk's ack, got {reply!r}")

    _in_parallel(send, chunks, connections)


def _in_parallel(
    send: Callable[[Iterator[bytes]], None], chunks: Iterator[bytes], connections: int
) -> None:
    lock = threading.Lock()

    def take() -> bytes:
        with lock:
            return next(chunks, b"")

    with ThreadPoolExecutor(connections) as pool:
        for sender in [pool.submit(send, iter(take, b"")) for _ in range(connections)]:
            sender.result()
