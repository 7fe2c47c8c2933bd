"""Makes the calls for one key run one after another, in their order of arrival."""

from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio


@dataclass(eq=False)
class _Claim:
    earlier: dict[Hashable, "_Claim"]  # emptied once it holds its keys
    ended: trio.Event = field(default_factory=trio.Event)


class Claims:
    def __init__(self) -> None:
        self._latest: dict[Hashable, _Claim] = {}

    @asynccontextmanager
    async def holding(self, keys: Collection[Hashable]) -> AsyncIterator[None]:
        """Takes its place for all the keys at once, so two holders never wait for each other."""
        claim = _Claim({key: self._latest[key] for key in keys if key in self._latest})
        self._latest.update(dict.fromkeys(keys, claim))
        try:
            for key, earlier in claim.earlier.items():
                while ahead := _unended(earlier, key):
                    await ahead.ended.wait()
            claim.earlier = {}
            yield
        finally:
            claim.ended.set()
            for key in keys:
                if self._latest.get(key) is claim:
                    if claim.earlier and (ahead := _unended(claim, key)):
                        self._latest[key] = ahead
                    else:
                        del self._latest[key]


def _unended(claim: _Claim | None, key: Hashable) -> _Claim | None:
    """A claim that gave up waiting stands for the one that it waited for."""
    while claim and claim.ended.is_set():
        claim = claim.earlier.get(key)
    return claim
