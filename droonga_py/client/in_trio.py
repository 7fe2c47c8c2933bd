"""The client for programs that run on trio."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, Unpack, overload

import trio

from droonga_py.client import requests, steps, wire
from droonga_py.client.requests import Request, SearchOptions
from droonga_py.client.results import Page
from droonga_py.client.session import Addresses, Session
from droonga_py.model.address import Address
from droonga_py.model.errors import DroongaError
from droonga_py.model.limits import KIB
from droonga_py.model.signal import Signal
from droonga_py.model.values import Record

P = ParamSpec("P")
T = TypeVar("T")

_READ_BYTES = 256 * KIB
_EMITS_A_TURN = 64


@contextlib.asynccontextmanager
async def open_client(
    addresses: Addresses = None,
    *,
    token: str | None = None,
    timeout: float = steps.TIMEOUT_S,  # noqa: ASYNC109  # of each wait for the node, as in Client
    buffer_bytes: int = steps.BUFFER_BYTES,
) -> "AsyncIterator[AsyncClient]":
    """Flushes at the end of the block, unless that is cancelled."""
    session = Session(addresses, timeout, buffer_bytes)
    client = AsyncClient(session, steps.token_or_default(token))
    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client._serve)
        try:
            try:
                yield client
            finally:
                await client.flush()
        except Exception as error:  # raised outside, or the nursery would wrap it in a group
            failure = error
        finally:
            session.is_closed = True
            client._changed.notify()
            nursery.cancel_scope.cancel()
    if failure:
        raise failure


def _method(
    build: Callable[P, Request[T]],
) -> "Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]":
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return (await self.pipeline([build(*args, **kwargs)]))[0]

    method.__name__, method.__doc__ = build.__name__, build.__doc__
    return method


class AsyncClient:
    """What `open_client` gives: `Client`'s methods, to be awaited. Tasks may share it.

    A cancelled message may still take effect. A cancelled `emit` has queued nothing.
    """

    def __init__(self, session: Session, token: str | None) -> None:
        self._session = session
        self._token = token
        self._changed = Signal()  # for callers
        self._news = Signal()  # for the connection

    add = _method(requests.add)
    update = _method(requests.update)
    delete = _method(requests.delete)
    find = _method(requests.find)
    search = _method(requests.search)
    collect = _method(requests.collect)
    call = _method(requests.call)

    async def connect(self) -> None:
        await self._run(steps.connect(self._session))

    async def emit(self, tag: str, record: Record | str, time: wire.Moment = None) -> None:
        entry = wire.entry(record, time)
        await trio.lowlevel.checkpoint_if_cancelled()
        # A turn of the scheduler costs more than an event, so a run of them takes only some.
        if self._session.batcher.events % _EMITS_A_TURN and steps.emit_now(
            self._session, tag, entry
        ):
            self._ring()
        else:
            await self._run(steps.emit(self._session, tag, entry))

    async def flush(self) -> None:
        await self._run(steps.flush(self._session))

    @overload
    async def pipeline(self, batch: Iterable[Request[T]]) -> list[T]: ...
    @overload
    async def pipeline(
        self, batch: Iterable[Request[T]], *, return_errors: Literal[True]
    ) -> list[T | DroongaError]: ...
    async def pipeline(
        self, batch: Iterable[Request[T]], *, return_errors: bool = False
    ) -> list[Any]:
        batch = list(batch)
        messages = [steps.prepare(self._session, request, self._token) for request in batch]
        await self._run(steps.exchange(self._session, messages))
        return steps.outcomes(batch, messages, return_errors=return_errors)

    async def pages(
        self, dataset: str, query: str | None = None, **options: Unpack[SearchOptions]
    ) -> AsyncIterator[Page]:
        request: Request[Page] | None = requests.first_page(dataset, query, options)
        while request:
            (page,) = await self.pipeline([request])
            yield page
            request = requests.next_page(request, page)

    async def _run(self, procedure: steps.Steps) -> None:
        await trio.lowlevel.checkpoint()
        steps.check_open(self._session)
        try:
            for condition in procedure:
                if not await self._wait(condition):
                    procedure.throw(self._session.unreachable())
        finally:
            procedure.close()
            self._ring()

    async def _wait(self, condition: Callable[[], object]) -> bool:
        since = time.monotonic()
        while not condition():
            steps.check_open(self._session)
            self._ring()
            if (give_up_at := self._session.give_up_at(since)) <= time.monotonic():
                return False
            await _until(self._changed, give_up_at)
        return True

    def _ring(self) -> None:
        if self._session.has_news:
            self._session.has_news = False
            self._news.notify()

    async def _serve(self) -> None:
        session = self._session
        while True:
            if (address := session.dial(time.monotonic())) is None:
                await _until(self._news, session.due_at())
                continue
            try:
                async with await self._dial(address) as stream, trio.open_nursery() as nursery:
                    session.connected(time.monotonic())
                    self._changed.notify()
                    nursery.start_soon(self._read, stream)
                    await self._write(stream)
            except* (OSError, UnicodeError, trio.BrokenResourceError) as group:
                session.broken(_root_cause(group), time.monotonic())
                self._changed.notify()

    async def _dial(self, address: Address) -> trio.SocketStream:
        with trio.move_on_after(self._session.dial_s):
            return await trio.open_tcp_stream(*address)
        raise TimeoutError("timed out")

    async def _read(self, stream: trio.SocketStream) -> None:
        while True:
            self._session.received(await stream.receive_some(_READ_BYTES), time.monotonic())
            self._changed.notify()
            self._news.notify()  # a refused message is due again

    async def _write(self, stream: trio.SocketStream) -> None:
        session, unsent = self._session, memoryview(b"")
        while True:
            more = session.outgoing(time.monotonic(), writable=not unsent)
            if not (unsent := unsent or memoryview(more)):
                await _until(self._news, session.due_at())
                continue
            with _limit(session.due_at()):  # a node that has stopped reading counts as silent
                unsent = unsent[await stream.socket.send(unsent) :]


def _limit(moment: float) -> trio.CancelScope:
    return trio.move_on_after(max(moment - time.monotonic(), 0))


async def _until(signal: Signal, moment: float) -> None:
    with _limit(moment):
        await signal.wait()


def _root_cause(error: BaseException) -> BaseException:
    inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error if inner is None else _root_cause(inner)
