"""Waiting for a condition that other tasks bring about."""

from collections.abc import Callable

import trio


class Signal:
    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting)

    def notify(self) -> None:
        """Something has changed: every waiter tests its condition again."""
        self._waiting.unpark_all()

    async def wait(self) -> None:
        await self._waiting.park()

    async def until(self, condition: Callable[[], object]) -> None:
        """Returns at once, without a checkpoint, if the condition holds."""
        while not condition():
            await self._waiting.park()
