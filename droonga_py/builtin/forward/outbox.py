"""What a connection has yet to write. Some clients ask for acks and never read them."""

import trio

from droonga_py.model.limits import KIB
from droonga_py.model.signal import Signal

_CAPACITY = 256 * KIB
_PATIENCE_SECONDS = 10


class Outbox:
    def __init__(self, stream: trio.abc.SendStream) -> None:
        self._stream = stream
        self._waiting = bytearray()
        self._sending = False
        self._deaf = False  # the client has stopped reading, or is gone
        self._changed = Signal()

    async def put(self, data: bytes, *, patience: float = _PATIENCE_SECONDS) -> None:
        """Queue `data` whole, or drop it if the client does not read. Never blocks for long."""
        with trio.move_on_after(patience):
            await self._changed.until(lambda: self._deaf or len(self._waiting) < _CAPACITY)
        self._deaf |= len(self._waiting) >= _CAPACITY
        if not self._deaf:
            self._waiting += data
            self._changed.notify()

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: self._waiting)
            data, self._waiting, self._sending = self._waiting, bytearray(), True
            self._deaf = False
            self._changed.notify()
            try:
                await self._stream.send_all(data)
            except trio.BrokenResourceError:
                self._deaf = True
            self._sending = False
            self._changed.notify()

    async def flush(self) -> None:
        with trio.move_on_after(_PATIENCE_SECONDS):
            await self._changed.until(lambda: self._deaf or not (self._waiting or self._sending))
