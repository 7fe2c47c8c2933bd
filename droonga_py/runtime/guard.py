"""Bounds the time and the memory of a plugin's call, and turns its failure into an error."""

import faulthandler
import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from droonga_py.model.errors import (
    Busy,
    DroongaError,
    InvalidRequest,
    NotFound,
    ShardUnavailable,
    UnknownDataset,
)
from droonga_py.model.limits import MIB
from droonga_py.plugin.blame import Hung, blame, text_of
from droonga_py.plugin.work import Work
from droonga_py.workers import channel

CALL_SECONDS = 5
TURN_SECONDS = 0.5  # then the finished calls go back, so that they do not wait for slow ones
MEMORY_BYTES = 2048 * MIB
_TICK_SECONDS = 0.5
# A plugin's own refusals, and the node's passing troubles, which are worth a retry.
_PASSED_ON = (InvalidRequest, NotFound, ShardUnavailable, Busy)


class Watchdog:
    """Set `step` to something new before each call: a timer for each would cost more than most do.

    A call that lasts too long is interrupted. If that fails, as it does inside C code, the process
    exits.
    """

    def __init__(self, seconds: float) -> None:
        self.step: object = None
        self._asking = 0  # an interruption now would leave the node's answer unread
        self._seconds = seconds
        self._seen: object = None
        self._ticks = 0

    def ask(self, *question: Any) -> Any:
        """Ask the node. A call that spends its time on this is stopped between two questions."""
        if self.step is self._seen and self.step is not None:
            self._check()
        self._asking += 1
        try:
            return channel.ask(*question)
        finally:
            self._asking -= 1

    def _tick(self, _signal: int, _frame: FrameType | None) -> None:
        if self.step is not self._seen or self.step is None:
            self._seen, self._ticks = self.step, 0
            self._arm()
            return
        self._ticks += 1
        if self._asking:
            self._arm()
        else:
            self._check()

    def _check(self) -> None:
        if self._ticks * _TICK_SECONDS >= self._seconds:
            raise Hung(f"it took more than {self._seconds:g} s")

    def _arm(self) -> None:
        faulthandler.dump_traceback_later(self._seconds + 3, exit=True)


@contextmanager
def watched(seconds: float = CALL_SECONDS) -> Iterator[Watchdog]:
    """While `step` is None, the time is not the plugin's."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = MEMORY_BYTES if hard == resource.RLIM_INFINITY else min(MEMORY_BYTES, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    watchdog, worker = Watchdog(seconds), os.getpid()
    watchdog._arm()
    signal.signal(signal.SIGALRM, watchdog._tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield watchdog
    finally:
        if os.getpid() != worker:  # a plugin's fork, which would wait for ever on the thread below
            os._exit(0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


def failure_of(work: Work, error: BaseException) -> DroongaError:
    """What to report when a plugin's call raised `error`."""
    if isinstance(error, MemoryError):  # the plugin may still hold what it took
        channel.retiring.set()
    for kind in _PASSED_ON:
        if isinstance(error, kind) and not isinstance(error, UnknownDataset):
            return kind(text_of(error))  # anew, since the node lacks the plugin's classes
    return blame(f"the {type(work).__name__.lower()} {work.name}", error)
