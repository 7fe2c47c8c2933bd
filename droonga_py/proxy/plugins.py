"""The node's side of running plugins' code in workers."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import trio

from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.setup import Setup
from droonga_py.workers.pool import Answerer, Pool

RUNTIME = "droonga_py.runtime"
MODULES = (f"{RUNTIME}.handling", f"{RUNTIME}.messages")


class PluginWorkers:
    """One version of the plugins, on one pool."""

    def __init__(self, pool: Pool, setup: Setup) -> None:
        self.setup = setup
        self.size = pool.size
        self._pool = pool
        # By handler: one that hangs in every call still leaves a worker to the others.
        self.shares = defaultdict[str, trio.Semaphore](
            lambda: trio.Semaphore(max(pool.size - 1, 1))
        )

    @property
    def functions(self) -> Mapping[str, Offer]:
        return self.setup.functions

    async def call(self, function: str, *arguments: Any, answer: Answerer | None = None) -> Any:
        """Run `module:function(loaded, *arguments)`. Cancelling the call kills the worker."""
        bundle = self.setup.bundle

        async def answering(question: str, *parts: Any) -> Any:
            if question == "bundle":
                return bundle
            return None if answer is None else await answer(question, *parts)

        enter = f"{RUNTIME}.loaded:enter"
        return await self._pool.call(enter, bundle.version, function, *arguments, answer=answering)
