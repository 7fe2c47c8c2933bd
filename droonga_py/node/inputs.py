"""Starts and stops the inputs that the flags and the catalog name."""

import logging
from dataclasses import dataclass, field
from typing import Any

import trio

from droonga_py.model.address import Address
from droonga_py.model.errors import DroongaError
from droonga_py.plugin.api import Input, InputContext, Node
from droonga_py.plugin.blame import blame, first_cause

logger = logging.getLogger(__name__)

_STOP_SECONDS = 8
_RETRY_SECONDS = 2


@dataclass(eq=False)
class RunningInput:
    """An input that fails is started again, until it is told to stop."""

    name: str
    kind: Input[Any]
    settings: Any
    address: Address | None = None
    problem: str | None = None
    _stopping: trio.Event = field(default_factory=trio.Event)
    _tried: trio.Event = field(default_factory=trio.Event)
    _ended: trio.Event = field(default_factory=trio.Event)
    _scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    async def start(self, nursery: trio.Nursery, node: Node) -> None:
        """Returns when the input serves, or has a `problem`."""
        nursery.start_soon(self._run, node)
        with trio.move_on_after(_STOP_SECONDS):
            await self._tried.wait()

    async def _run(self, node: Node) -> None:
        with self._scope:
            while not self._stopping.is_set():
                try:
                    await self.kind.run(
                        self.settings, InputContext(node, self._stopping, self._ready)
                    )
                    break
                except (Exception, SystemExit) as error:
                    self._failed(first_cause(error))
                with trio.move_on_after(_RETRY_SECONDS):
                    await self._stopping.wait()
        self._tried.set()
        self._ended.set()

    def _ready(self, address: Address | None) -> None:
        self.address, self.problem = address, None
        self._tried.set()

    def _failed(self, error: BaseException) -> None:
        known = isinstance(error, DroongaError)
        problem = f"input {self.name}: {error if known else blame(self.kind.type, error)}"
        if problem != self.problem and self._tried.is_set():
            logger.error("%s", problem, exc_info=None if known else error)
        self.address, self.problem = None, problem
        self._tried.set()

    async def stop(self) -> None:
        self._stopping.set()
        self._scope.deadline = trio.current_time() + _STOP_SECONDS
        await self._ended.wait()


async def stop_all(inputs: list[RunningInput]) -> None:
    async with trio.open_nursery() as nursery:
        for running in inputs:
            nursery.start_soon(running.stop)
