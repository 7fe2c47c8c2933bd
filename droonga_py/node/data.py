"""Reads and deletes, for commands. `plugin.data.Data` says what each method promises."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import trio

from droonga_py.model.errors import InvalidRequest, ShardUnavailable, WorkerLost
from droonga_py.model.events import ENTRY_HEADER, Batch
from droonga_py.model.values import Record, pack
from droonga_py.query.plans import Selection
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store, Write
from droonga_py.store.sources import ShardView
from droonga_py.workers.pool import Pool

_CATCH_UP_SECONDS = 5
_UNTIMED = ENTRY_HEADER + pack(None)


class NodeData:
    def __init__(self, store: Store, keeper: Keeper, queries: Pool) -> None:
        self._store = store
        self._keeper = keeper
        self._queries = queries

    def reading(
        self, dataset: str, selection: Selection, *, partial: bool, shard: str | None = None
    ) -> contextlib.AbstractAsyncContextManager[tuple[list[ShardView], list[Record]]]:
        shards = self._store.dataset(dataset).shards_for(selection.query)
        return self._viewing([one for one in shards if shard in (None, one.id)], partial=partial)

    @contextlib.asynccontextmanager
    async def _viewing(
        self, shards: list[Shard], *, partial: bool
    ) -> AsyncIterator[tuple[list[ShardView], list[Record]]]:
        views, missing = [], []
        seals = [(shard, self._keeper.ask_seal(shard, shard.seal_before_view)) for shard in shards]
        with self._store.pins.pinned():
            for shard, end in seals:
                try:
                    await self._keeper.wait_sealed(shard, end)
                    views.append(shard.view())
                except ShardUnavailable as error:
                    if not partial:
                        raise
                    missing.append({"shard": shard.id, "reason": str(error)})
            yield views, missing

    async def scan(
        self,
        dataset: str,
        selection: Selection,
        function: str,
        plan: Any,
        *,
        partial: bool,
        shard: str | None = None,
    ) -> tuple[Any, list[Record]]:
        pruning = Selection() if getattr(plan, "needs_every_shard", False) else selection
        async with self.reading(dataset, pruning, partial=partial, shard=shard) as (views, missing):
            return await self._call(function, views, selection, plan), missing

    async def _call(self, function: str, *arguments: object) -> Any:
        with contextlib.suppress(WorkerLost):  # reading is safe to repeat
            return await self._queries.call(function, *arguments)
        return await self._queries.call(function, *arguments)

    async def replace_records(self, dataset: str, keys: list[str], records: list[bytes]) -> None:
        shard, *others = self._store.dataset(dataset).shards
        if others or not shard.records:
            raise InvalidRequest(f"{dataset} is not a keyed dataset of one shard")
        entries = b"".join(_UNTIMED + record for record in records)
        await self._store.wait_for_room([shard], patient=False)
        batch = Batch([(dataset, len(keys))] if keys else [], entries, keys=keys)
        write = Write()
        self._store.append_to(shard, batch, write, clears=True)
        await write.committed()

    async def catch_up(self) -> None:
        """Make the shards' counts exact, unless sealing is stuck or far behind."""
        shards = [shard for _, shard in self._store.each_shard()]
        with trio.move_on_after(_CATCH_UP_SECONDS):
            async with self._viewing(shards, partial=True):
                pass
