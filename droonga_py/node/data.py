"""Reads and deletes, for commands. `plugin.data.Data` says what each method promises."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, cast

import trio

from droonga_py.model.errors import InvalidRequest, ShardUnavailable, TooLarge, WorkerLost
from droonga_py.model.events import event_record
from droonga_py.model.limits import MIB
from droonga_py.model.values import Record
from droonga_py.node.deleting import delete_keys, erase
from droonga_py.node.status import size_of
from droonga_py.plugin import api
from droonga_py.query.plans import PAGE_BYTES, Selection
from droonga_py.query.tree import having_key
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.keyed import keyed_batch
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store, Write
from droonga_py.store.sources import ShardView
from droonga_py.workers.pool import Pool

_CATCH_UP_SECONDS = 5
_KEYS_A_TURN = 512
_NEWEST_RECORDS = "droonga_py.engine.search:newest_records"
_RESOLVE = "droonga_py.engine.resolve:resolve"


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

    async def find(self, dataset: str, keys: list[str], write: api.Write) -> list[Record | None]:
        sharded = self._store.dataset(dataset)
        if sharded.settings.key is None:
            return await self._find_newest(dataset, keys)
        records, size = list[Record | None](), 0
        for number, key in enumerate(keys, 1):
            shard = sharded.owner(key)
            packed = shard.get(key)
            if shard.records and shard.records.is_unsealed(key):
                cast("Write", write).include(shard, shard.end)
            if (size := size + len(packed or b"")) > PAGE_BYTES:
                raise TooLarge(f"the records take more than {PAGE_BYTES // MIB} MiB; ask for fewer")
            records.append(None if packed is None else event_record(packed))
            if not number % _KEYS_A_TURN:
                await trio.lowlevel.checkpoint()
        return records

    async def _find_newest(self, dataset: str, keys: list[str]) -> list[Record | None]:
        sharded = self._store.dataset(dataset)
        if (field := sharded.settings.partition.hash) is None:
            raise InvalidRequest(f"{dataset} has neither a key nor a hash field; use search")
        positions: dict[Shard, int] = {}
        queries = []
        for query in (having_key(field, key) for key in keys):
            owners = [positions.setdefault(s, len(positions)) for s in sharded.shards_for(query)]
            queries.append((query, owners))
        for shard in positions:  # for what the same connection has just written
            await shard.wait_committed(shard.end)
        async with self._viewing(list(positions), partial=False) as (views, _):
            records: list[Record | None] = await self._call(_NEWEST_RECORDS, views, queries)
        return records

    async def delete_keys(
        self,
        dataset: str,
        keys: list[str],
        write: api.Write,
        receipt: bytes | None,
        *,
        dry_run: bool,
    ) -> int:
        queued = cast("Write", write)
        return await delete_keys(self._store, dataset, keys, queued, receipt, dry_run=dry_run)

    async def delete_matches(
        self,
        dataset: str,
        selection: Selection,
        ids: dict[int, list[int]] | None,
        receipt: bytes | None,
        *,
        dry_run: bool,
    ) -> int:
        async def resolve(shard: Shard) -> tuple[int, bytes | None]:
            await shard.wait_committed(shard.end)
            among = None if ids is None else ids[shard.log_id]
            async with self._viewing([shard], partial=False) as ((view,), _):
                found: tuple[int, bytes | None] = await self._call(_RESOLVE, view, selection, among)
            return found

        possible = self._store.dataset(dataset).shards_for(selection.query)
        shards = [shard for shard in possible if ids is None or shard.log_id in ids]
        if dry_run:
            return sum([(await resolve(shard))[0] for shard in shards])
        count = await erase(self._store, shards, resolve, receipt)
        for shard, end in [(one, self._keeper.ask_seal(one, one.erased)) for one in shards]:
            await self._keeper.wait_sealed(shard, end)  # `find` sees the delete only then
        return count

    def size(self, dataset: str) -> Record:
        return size_of(self._store.dataset(dataset))

    async def replace_records(self, dataset: str, keys: list[str], records: list[bytes]) -> None:
        shard, *others = self._store.dataset(dataset).shards
        if others or not shard.records:
            raise InvalidRequest(f"{dataset} is not a keyed dataset of one shard")
        await self._store.wait_for_room([shard], patient=False)
        write = Write()
        self._store.append_to(shard, keyed_batch(dataset, keys, records), write, clears=True)
        await write.committed()

    async def catch_up(self) -> None:
        """Make the shards' counts exact, unless sealing is stuck or far behind."""
        shards = [shard for _, shard in self._store.each_shard()]
        with trio.move_on_after(_CATCH_UP_SECONDS):
            async with self._viewing(shards, partial=True):
                pass
