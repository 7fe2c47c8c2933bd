"""Makes the calls for one key run one after another, in their order of arrival."""

from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import asynccontextmanager

import trio


class Claims:
    def __init__(self) -> None:
        self._latest: dict[Hashable, trio.Event] = {}

    @asynccontextmanager
    async def holding(self, keys: Collection[Hashable]) -> AsyncIterator[None]:
        """Takes its place for all the keys at once, so two holders never wait for each other."""
        earlier = {self._latest[key] for key in keys if key in self._latest}
        released = trio.Event()
        self._latest.update(dict.fromkeys(keys, released))
        try:
            for claim in earlier:
                await claim.wait()
            yield
        finally:
            released.set()
            for key in keys:
                if self._latest.get(key) is released:
                    del self._latest[key]
