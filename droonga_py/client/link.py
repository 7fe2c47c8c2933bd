"""A session's connection, served by a thread of its own, so that events go out unattended."""

import contextlib
import math
import selectors
import socket
import threading
import time
from collections.abc import Callable

from droonga_py.client import steps
from droonga_py.client.session import Session
from droonga_py.model.limits import KIB

_READ_BYTES = 256 * KIB


class Link:
    """Any thread may call it. The lock guards the session, and is never held while waiting."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        threading.Thread(target=self._serve, name="droonga client", daemon=True).start()

    def run(self, procedure: steps.Steps, *, deadline: float = math.inf) -> None:
        """Carry out one of `steps`. The deadline holds even while the node keeps answering."""
        with self._lock:
            steps.check_open(self.session)
            try:
                for condition in procedure:
                    if not self._wait(condition, deadline):
                        procedure.throw(self.session.unreachable())
            finally:
                procedure.close()
                self._ring()

    def emit(self, tag: str, entry: bytes) -> None:
        with self._lock:
            if steps.emit_now(self.session, tag, entry):
                self._ring()
                return
        self.run(steps.emit(self.session, tag, entry))

    def close(self) -> None:
        """Drop whatever is unanswered."""
        with self._lock:
            if not self.session.is_closed:
                self.session.is_closed = self.session.has_news = True
                self._ring()
                self._bell.close()
                self._changed.notify_all()

    def anew(self) -> "Link":
        """For the child of a fork, which has no thread, and must leave the parent's events be."""
        self._bell.close()
        self._ear.close()
        old = self.session
        return Link(Session(list(old.addresses), old.timeout_s, old.buffer_bytes))

    def _wait(self, condition: Callable[[], object], deadline: float) -> bool:
        since = time.monotonic()
        while not condition():
            steps.check_open(self.session)
            self._ring()
            left_s = min(self.session.give_up_at(since), deadline) - time.monotonic()
            if left_s <= 0:
                return False
            self._changed.wait(left_s)
        return True

    def _ring(self) -> None:
        if self.session.has_news:
            self.session.has_news = False
            with contextlib.suppress(OSError):  # it is ringing already, or closed
                self._bell.send(b"!")

    def _serve(self) -> None:
        session = self.session
        with self._ear, selectors.PollSelector() as selector:
            selector.register(self._ear, selectors.EVENT_READ)
            while not session.is_closed:
                with self._lock:
                    address, due_at = session.dial(time.monotonic()), session.due_at()
                if address is None:
                    self._select(selector, due_at)
                    continue
                try:
                    with socket.create_connection(address, session.dial_s) as connection:
                        selector.register(connection, selectors.EVENT_READ)
                        try:
                            self._converse(connection, selector)
                        finally:
                            selector.unregister(connection)
                except (OSError, UnicodeError) as error:
                    with self._lock:
                        session.broken(error, time.monotonic())
                        self._changed.notify_all()

    def _converse(self, connection: socket.socket, selector: selectors.BaseSelector) -> None:
        """Reads while it writes: a node drops replies that nobody takes."""
        session = self.session
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(False)
        with self._lock:
            session.connected(time.monotonic())
            self._changed.notify_all()
        unsent = memoryview(b"")
        while not session.is_closed:
            with self._lock:
                more = session.outgoing(time.monotonic(), writable=not unsent)
                due_at = session.due_at()
                has_more = session.has_unwritten
            if unsent := unsent or memoryview(more):
                with contextlib.suppress(BlockingIOError):
                    unsent = unsent[connection.send(unsent) :]
            writing = selectors.EVENT_WRITE if unsent or has_more else 0
            selector.modify(connection, selectors.EVENT_READ | writing)
            if self._select(selector, due_at):
                data = connection.recv(_READ_BYTES)
                with self._lock:
                    session.received(data, time.monotonic())
                    self._changed.notify_all()

    def _select(self, selector: selectors.BaseSelector, until: float) -> bool:
        """Wait for the socket, the bell or the time, and say whether the socket has input."""
        timeout_s = None if until == math.inf else max(until - time.monotonic(), 0)
        readable = False
        for key, events in selector.select(timeout_s):
            if key.fileobj is self._ear:
                self._ear.recv(4096)
            elif events & selectors.EVENT_READ:
                readable = True
        return readable
