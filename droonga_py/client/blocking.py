"""The client for programs with threads, or none."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, Unpack, overload

from droonga_py.client import requests, steps, wire
from droonga_py.client.link import Link
from droonga_py.client.requests import Request, SearchOptions
from droonga_py.client.results import Page
from droonga_py.client.session import Addresses, Session
from droonga_py.model.errors import DroongaError
from droonga_py.model.values import Record

P = ParamSpec("P")
T = TypeVar("T")

_EXIT_S = 5
_open: "set[Client]" = set()


def _method(build: Callable[P, Request[T]]) -> "Callable[Concatenate[Client, P], T]":
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.pipeline([build(*args, **kwargs)])[0]

    method.__name__, method.__doc__ = build.__name__, build.__doc__
    return method


class Client:
    """Sends events and messages to the first of `addresses` that answers. Threads may share it.

    A method raises `Unreachable` once it has waited `timeout` seconds without any answer.
    """

    def __init__(
        self,
        addresses: Addresses = None,
        *,
        token: str | None = None,
        timeout: float = steps.TIMEOUT_S,
        buffer_bytes: int = steps.BUFFER_BYTES,
    ) -> None:
        self._token = steps.token_or_default(token)
        self._link = Link(Session(addresses, timeout, buffer_bytes))
        _open.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(flush=kind is not KeyboardInterrupt)

    add = _method(requests.add)
    update = _method(requests.update)
    delete = _method(requests.delete)
    find = _method(requests.find)
    search = _method(requests.search)
    collect = _method(requests.collect)
    call = _method(requests.call)

    def connect(self) -> None:
        """Try each address once, now. Without this, the first use connects, and keeps trying."""
        self._link.run(steps.connect(self._link.session))

    def emit(self, tag: str, record: Record | str, time: wire.Moment = None) -> None:
        """Queue an event. Waits only while the buffer is full; if it raises, nothing is queued."""
        self._link.emit(tag, wire.entry(record, time))

    def flush(self) -> None:
        """Wait for the acks of all events emitted so far. If it raises, they stay queued."""
        self._link.run(steps.flush(self._link.session))

    def close(self, *, flush: bool = True) -> None:
        """Flush and disconnect. If it raises, the events without an ack are dropped."""
        try:
            if flush and self in _open:
                self.flush()
        finally:
            _open.discard(self)
            self._link.close()

    @overload
    def pipeline(self, batch: Iterable[Request[T]]) -> list[T]: ...
    @overload
    def pipeline(
        self, batch: Iterable[Request[T]], *, return_errors: Literal[True]
    ) -> list[T | DroongaError]: ...
    def pipeline(self, batch: Iterable[Request[T]], *, return_errors: bool = False) -> list[Any]:
        """Send all without waiting for replies. The first failure is raised after all have run."""
        session, batch = self._link.session, list(batch)
        messages = [steps.prepare(session, request, self._token) for request in batch]
        self._link.run(steps.exchange(session, messages))
        return steps.outcomes(batch, messages, return_errors=return_errors)

    def pages(
        self, dataset: str, query: str | None = None, **options: Unpack[SearchOptions]
    ) -> Iterator[Page]:
        """Every match, `limit` events at a time."""
        request: Request[Page] | None = requests.first_page(dataset, query, options)
        while request:
            (page,) = self.pipeline([request])
            yield page
            request = requests.next_page(request, page)


@atexit.register
def _flush_at_exit() -> None:
    deadline = time.monotonic() + _EXIT_S
    for client in list(_open):
        try:
            client._link.run(steps.flush(client._link.session), deadline=deadline)
        except wire.Unreachable as error:
            print(f"droonga: events may be lost at exit: {error}", file=sys.stderr)


def _restart_in_child() -> None:
    for client in _open:
        client._link = client._link.anew()


os.register_at_fork(after_in_child=_restart_in_child)
