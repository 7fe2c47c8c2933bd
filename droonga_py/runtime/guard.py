"""Bounds the time and the memory of a plugin's call, and turns its failure into an error."""

import faulthandler
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from droonga_py.model.errors import DroongaError, InvalidRequest, NotFound
from droonga_py.model.limits import MIB
from droonga_py.plugin.blame import Hung, blame
from droonga_py.plugin.work import Work

CALL_SECONDS = 5
MEMORY_BYTES = 2048 * MIB
_TICK_SECONDS = 0.5


class Watchdog:
    """Set `step` to something new before each call: a timer for each would cost more than most do.

    A call that lasts too long is interrupted. If that fails, as it does inside C code, the process
    exits.
    """

    def __init__(self, seconds: float) -> None:
        self.step: object = None
        self.asking = False  # an interruption now would leave the node's answer unread
        self._seconds = seconds
        self._seen: object = None
        self._ticks = 0

    def _tick(self, _signal: int, _frame: FrameType | None) -> None:
        if self.step is not self._seen or self.step is None:
            self._seen, self._ticks = self.step, 0
            self._arm()
            return
        self._ticks += 1
        if self.asking:
            self._arm()
        elif self._ticks * _TICK_SECONDS >= self._seconds:
            raise Hung(f"it took more than {self._seconds:g} s")

    def _arm(self) -> None:
        faulthandler.dump_traceback_later(self._seconds + 3, exit=True)


@contextmanager
def watched(seconds: float = CALL_SECONDS) -> Iterator[Watchdog]:
    """While `step` is None, the time is not the plugin's."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = MEMORY_BYTES if hard == resource.RLIM_INFINITY else min(MEMORY_BYTES, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    watchdog = Watchdog(seconds)
    watchdog._arm()
    signal.signal(signal.SIGALRM, watchdog._tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield watchdog
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


def failure_of(work: Work, error: BaseException) -> DroongaError:
    """What to report when a plugin's call raised `error`. Its own refusals pass as they are."""
    if type(error) in (InvalidRequest, NotFound):
        assert isinstance(error, DroongaError)
        return error
    return blame(f"the {type(work).__name__.lower()} {work.name}", error)
