"""A pool of worker processes, each running one call at a time."""

import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

import trio

from droonga_py.model.errors import Busy, DroongaError, WorkerLost
from droonga_py.model.limits import MIB
from droonga_py.workers import wire

Answerer = Callable[..., Awaitable[Any]]  # takes what a worker passes to `channel.ask`

_MAX_WAITING = 1024
_IDLE_SECONDS = 45  # then a spare worker exits, and its memory is free again
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # numpy would start a thread for each core
    # Arrow's own allocator, and glibc's by default, keep freed columns: a third more at the peak.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(4 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(16 * MIB),
}
# Background work can afford the page faults of giving smaller blocks back too.
_BACKGROUND = {"MALLOC_MMAP_THRESHOLD_": str(MIB)}
BACKGROUND_NICENESS = 5


class _Worker:
    def __init__(self, process: trio.Process, stream: trio.SocketStream) -> None:
        self.process = process
        self.stream = stream
        self.idle_since = trio.current_time()

    @classmethod
    async def start(cls, niceness: int, modules: Sequence[str]) -> Self:
        try:
            ours, theirs = socket.socketpair()
        except OSError as error:
            raise WorkerLost(f"cannot start a worker process: {error}") from None
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
        # -P keeps the working directory, which may be anyone's, off the import path.
        command = [sys.executable, "-P", "-m", "droonga_py.workers.process"]
        with theirs:
            try:
                process = await trio.lowlevel.open_process(
                    [*command, str(theirs.fileno()), str(niceness), *modules],
                    stdin=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    env=_ENVIRONMENT
                    | (_BACKGROUND if niceness >= BACKGROUND_NICENESS else {})
                    | dict(os.environ),
                    start_new_session=True,  # out of the reach of a terminal's Ctrl-C
                )
            except OSError as error:
                stream.socket.close()
                raise WorkerLost(f"cannot start a worker process: {error}") from None
        return cls(process, stream)

    async def call(self, request: bytes, answer: Answerer | None) -> Any:
        while isinstance(reply := await self._exchange(request), wire.Question):
            assert answer is not None
            try:
                request = wire.encode((await answer(*reply.parts), None))
            except DroongaError as error:
                request = wire.encode((None, error))
        return reply

    async def _exchange(self, request: bytes) -> Any:
        await self.stream.send_all(request)
        reply = bytearray()
        size = wire.LENGTH.size
        while len(reply) < size or len(reply) < size + wire.LENGTH.unpack_from(reply)[0]:
            if not (data := await self.stream.receive_some(MIB // 8)):
                raise trio.BrokenResourceError
            reply += data
        try:
            return wire.decode(memoryview(reply)[size:])
        except Exception as error:  # such as an object whose class only the worker has
            raise WorkerLost(f"a worker's result cannot be read: {error!r}") from None

    async def end(self) -> None:
        self.process.kill()
        with trio.move_on_after(5, shield=True):
            await self.process.wait()
            await self.stream.aclose()
            if self.process.stdin:
                await self.process.stdin.aclose()


class Pool:
    """Workers start when they are needed. The last one used goes first, as its caches are warm."""

    def __init__(self, size: int, modules: Sequence[str], *, niceness: int, kept: int) -> None:
        self.size = size
        self._slots = trio.Semaphore(size)
        self._modules = modules
        self._niceness = niceness
        self._kept = kept
        self._idle: list[_Worker] = []

    async def call(self, function: str, *arguments: Any, answer: Answerer | None = None) -> Any:
        """Run `module:function` in a worker. Cancelling the call kills the worker.

        Raises what the function raised, WorkerLost if the worker died, or Busy.
        """
        if self._slots.statistics().tasks_waiting >= _MAX_WAITING:
            raise Busy(f"{_MAX_WAITING} requests are already waiting for a worker")
        request = wire.encode((function, arguments))
        async with self._slots:
            worker = await self._take()
            try:
                result, error, is_spent = await worker.call(request, answer)
            except trio.BrokenResourceError:
                await worker.end()
                raise WorkerLost(
                    f"a worker died, with status {worker.process.returncode}"
                ) from None
            except BaseException:
                await worker.end()
                raise
            if is_spent:
                await worker.end()
            else:
                worker.idle_since = trio.current_time()
                self._idle.append(worker)
        if error:
            raise error
        return result

    async def _take(self) -> _Worker:
        while self._idle:
            worker = self._idle.pop()
            if worker.process.returncode is None:
                return worker
            await worker.end()
        return await _Worker.start(self._niceness, self._modules)

    async def _retire_spares(self) -> None:
        while True:
            await trio.sleep(_IDLE_SECONDS / 4)
            stale = trio.current_time() - _IDLE_SECONDS
            while len(self._idle) > self._kept and self._idle[0].idle_since < stale:
                await self._idle.pop(0).end()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        try:
            while len(self._idle) < self._kept:
                self._idle.append(await _Worker.start(self._niceness, self._modules))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._retire_spares)
                yield self
                nursery.cancel_scope.cancel()
        finally:
            while self._idle:
                await self._idle.pop().end()
