"""Hands chunks to the client's link, which sends them again until they are acked."""

import xxhash

from droonga_py.cli.client import unreachable
from droonga_py.cli.exits import NodeFailed
from droonga_py.client import steps
from droonga_py.client.link import Link
from droonga_py.client.session import Session
from droonga_py.client.wire import Chunk, Unreachable
from droonga_py.model.address import Address
from droonga_py.model.limits import MIB

_WINDOW_BYTES = 8 * MIB  # enough to keep the node busy while it syncs; it bounds our memory too


def make_chunk(tag: str, entries: list[bytes], origin: bytes, position: int) -> Chunk:
    """The same entries from the same place always get the same id."""
    digest = xxhash.xxh3_128(b"%b\0%d\0" % (origin, position))
    digest.update(b"".join(entries))
    return Chunk.of(digest.hexdigest(), tag, entries)


class Delivery:
    """`send` and `drain` raise NodeFailed after `timeout_s` without an ack.

    What was unacked then may or may not be stored.
    """

    def __init__(self, address: Address, timeout_s: float) -> None:
        self._session = Session(address, timeout_s, _WINDOW_BYTES)
        self._link = Link(self._session)
        try:
            self._link.run(steps.connect(self._session))
        except Unreachable:  # most likely a wrong address, so no retry
            self.close()
            raise unreachable(address, self._session.cause, "--forward") from None

    @property
    def acked_events(self) -> int:
        return self._session.acked_events

    def send(self, chunk: Chunk) -> None:
        """Queue the chunk, and wait only if the window is full."""
        self._run(steps.send_chunk(self._session, chunk))

    def drain(self) -> None:
        """Wait until every chunk is acked."""
        self._run(steps.flush(self._session))

    def close(self) -> None:
        self._link.close()

    def _run(self, procedure: steps.Steps) -> None:
        try:
            self._link.run(procedure)
        except Unreachable as error:
            raise NodeFailed(str(error)) from None
