"""Sends what Python's `logging` logs."""

import contextlib
import logging
import os
import queue
import socket
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

import msgspec

from droonga_py.client import steps, wire
from droonga_py.client.link import Link
from droonga_py.client.session import Addresses, Session
from droonga_py.model.limits import EVENT_BYTES
from droonga_py.model.times import SECOND
from droonga_py.model.values import Record

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}  # the rest came as `extra`
_PLAIN = logging.Formatter()
_encode = msgspec.msgpack.Encoder(enc_hook=repr).encode
_open: "weakref.WeakSet[LogHandler]" = weakref.WeakSet()


class LogHandler(logging.Handler):
    """Logging never waits for the node: past `buffer_bytes`, records are dropped and counted.

    Records pass through a SimpleQueue, since logging may happen in a signal handler or a
    finalizer, in a thread that holds the link's lock.
    """

    def __init__(
        self,
        tag: str,
        addresses: Addresses = None,
        *,
        level: int | str = logging.NOTSET,
        fields: Mapping[str, Any] | None = None,
        buffer_bytes: int = steps.BUFFER_BYTES,
        flush_timeout: float = 5,
    ) -> None:
        wire.check_tag(tag)
        self._tag = tag
        self._fields = {"host": socket.gethostname(), **(fields or {})}
        self._flush_timeout_s = flush_timeout
        self._share_bytes = buffer_bytes // 2  # for the queue, and as much for the link
        self._start(Link(Session(addresses, steps.TIMEOUT_S, self._share_bytes)))
        super().__init__(level)
        _open.add(self)

    def _start(self, link: Link) -> None:
        self.dropped = self._reported = 0
        self._link = link
        self._queue: queue.SimpleQueue[bytes | threading.Event | None] = queue.SimpleQueue()
        self._put_bytes = self._taken_bytes = 0  # one writer each
        self._is_emitting = False
        self._is_flushed = True  # or it was tried, and nothing was logged since
        threading.Thread(target=self._forward, name="droonga log handler", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        """`Handler.handle` lets in one thread at a time."""
        if self._is_emitting:  # describing a record has logged another
            self.dropped += 1
            return
        self._is_emitting, self._is_flushed = True, False
        try:
            entry = wire.entry_head(int(record.created * SECOND)) + _packed(self.describe(record))
            held_bytes = self._put_bytes - self._taken_bytes
            if held_bytes >= self._share_bytes or len(entry) > EVENT_BYTES or self not in _open:
                self.dropped += 1
            else:
                self._put_bytes += len(entry)
                self._queue.put(entry)
        except Exception:
            self.handleError(record)
        finally:
            self._is_emitting = False

    def describe(self, record: logging.LogRecord) -> Record:
        """The event's record. Override this for other fields."""
        described = {
            **self._fields,
            "message": self.format(record) if self.formatter else record.getMessage(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "source": f"{record.filename}:{record.lineno}",
        }
        if record.exc_info and record.exc_info[0]:
            described["exception"] = _PLAIN.formatException(record.exc_info)
        if record.stack_info:
            described["stack"] = record.stack_info
        return described | {k: v for k, v in vars(record).items() if k not in _STANDARD}

    def flush(self) -> None:
        """Wait for acks, `flush_timeout` seconds at most. `logging` calls this at exit."""
        if self not in _open:
            return
        self._is_flushed = True
        deadline = time.monotonic() + self._flush_timeout_s
        self._queue.put(forwarded := threading.Event())
        forwarded.wait(self._flush_timeout_s)
        try:
            self._link.run(steps.flush(self._link.session), deadline=deadline)
        except wire.Unreachable as error:
            print(f"droonga: log records may be lost: {error}", file=sys.stderr)

    def close(self) -> None:
        if not self._is_flushed:
            self.flush()
        _open.discard(self)
        self._link.close()
        self._queue.put(None)
        super().close()

    def _forward(self) -> None:
        with contextlib.suppress(RuntimeError):  # the link is closed
            while (item := self._queue.get()) is not None:
                if isinstance(item, bytes):
                    self._deliver(item)
                    self._taken_bytes += len(item)
                caught_up = self._queue.empty() or isinstance(item, threading.Event)
                if caught_up and self.dropped > self._reported:
                    self._report_dropped()
                if isinstance(item, threading.Event):
                    item.set()

    def _report_dropped(self) -> None:
        count = self.dropped - self._reported
        self._reported += count
        record = {"message": f"log records dropped: {count}", "level": "warning", "dropped": count}
        self._deliver(wire.entry_head(time.time_ns()) + _packed(self._fields | record))

    def _deliver(self, entry: bytes) -> None:
        while True:
            with contextlib.suppress(wire.Unreachable):
                return self._link.emit(self._tag, entry)


def _packed(record: Record) -> bytes:
    """One awkward value must not cost the whole record."""
    try:
        return _encode(record)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return _encode({str(key): _packed_value(value) for key, value in record.items()})


def _packed_value(value: object) -> msgspec.Raw:
    try:
        return msgspec.Raw(_encode(value))
    except (TypeError, ValueError, OverflowError, RecursionError):
        text = value if isinstance(value, str) else repr(value)
        return msgspec.Raw(_encode(text.encode(errors="backslashreplace").decode()))


def _restart_in_child() -> None:
    for handler in _open:
        handler._start(handler._link.anew())


os.register_at_fork(after_in_child=_restart_in_child)
