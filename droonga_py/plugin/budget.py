"""Bounds the memory that inputs hold in requests that have not fully arrived."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

from droonga_py.model.errors import Timeout
from droonga_py.model.limits import KIB, MIB
from droonga_py.model.signal import Signal

T = TypeVar("T")

_FREE_BYTES = 64 * KIB  # what any connection may hold without asking
_STALL_SECONDS = 60
_CONTESTED_STALL_SECONDS = 5


class ReadBudget:
    """A reader may hold as much as it leaves to the others, so large requests spare small ones.

    One reader at a time may overdraw, so that some request finishes. It then takes nothing from
    the budget: it may be slow, and the others must not wait for it.
    """

    def __init__(self, capacity: int = 48 * MIB) -> None:
        self.available = capacity
        self.overdrawn_by: Account | None = None
        self.released = Signal()

    @contextmanager
    def account(self) -> Iterator["Account"]:
        account = Account(self)
        try:
            yield account
        finally:
            account.settle(0)


class Account:
    """One connection's share."""

    def __init__(self, budget: ReadBudget) -> None:
        self._budget = budget
        self._held = 0
        self._taken = 0  # from the budget

    async def hold(self, size: int) -> None:
        """Say how many bytes the connection holds. Waits, if they grew, until there is room."""
        budget = self._budget
        size = size if size > _FREE_BYTES else 0
        while size > max(self._held, (budget.available + self._taken) // 2):
            if budget.overdrawn_by is self:
                break
            if budget.overdrawn_by is None:
                budget.overdrawn_by = self
            else:
                await budget.released.wait()
        self.settle(size)

    def settle(self, size: int) -> None:
        budget, shrank = self._budget, size < self._held
        if budget.overdrawn_by is self and (shrank or not size):
            budget.overdrawn_by = None
        taken = 0 if budget.overdrawn_by is self else size
        released = self._taken - taken
        budget.available += released
        self._held, self._taken = size, taken
        if shrank or released > 0:
            budget.released.notify()

    async def receive(self, read: Callable[[], Awaitable[T]]) -> T:
        """Wait for more. Raises Timeout if the peer falls silent while holding a share."""
        if not self._held:
            return await read()
        for _ in range(_STALL_SECONDS // _CONTESTED_STALL_SECONDS):
            with trio.move_on_after(_CONTESTED_STALL_SECONDS):
                return await read()
            if self._budget.released.has_waiters:
                break
        raise Timeout("the client fell silent in the middle of a large request")
