"""A store, its keeper and its data in this process, with threads for workers."""

import contextlib
import pkgutil

import trio
from msgspec.structs import replace

from droonga_py.model.errors import WorkerLost
from droonga_py.model.events import batches_of
from droonga_py.model.values import pack
from droonga_py.node.data import NodeData
from droonga_py.node.status import is_settled
from droonga_py.query.parser import parse_query
from droonga_py.query.plans import SearchPlan, Selection
from droonga_py.shard.hashing import keys_of
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.store import Store, Write
from droonga_py.store.folder import open_folder

TEXT = ("message",)


class Threads:
    def __init__(self):
        self.losses = 0  # how many jobs are to do their work, and then lose their result

    async def call(self, function, *arguments):
        result = await trio.to_thread.run_sync(pkgutil.resolve_name(function), *arguments)
        if self.losses:
            self.losses -= 1
            raise WorkerLost("as the test asked")
        return result


class Local:
    def __init__(self, store):
        self.store = store
        self.jobs = Threads()
        self.keeper = Keeper(store, self.jobs, merges=1)
        self.data = NodeData(store, self.keeper, Threads())

    async def add(self, name, records, **extras):
        (batch,), write = batches_of(name, map(pack, records), None), Write()
        key = self.store.dataset(name).settings.key
        batch = replace(batch, keys=key and keys_of(batch, key), **extras)
        await self.store.append(name, batch, write, patient=False)
        await write.committed()

    async def delete_keys(self, name, keys):
        write = Write()
        count = await self.data.delete_keys(name, keys, write, None, dry_run=False)
        await write.committed()
        return count

    async def delete(self, name, query):
        return await self.data.delete_matches(name, _selecting(query), None, None, dry_run=False)

    async def find(self, name, keys):
        return await self.data.find(name, keys, Write())

    async def search(self, name, query="*"):
        function, plan = "droonga_py.engine.search:search", SearchPlan(10_000, False, True)
        found, _ = await self.data.scan(name, _selecting(query), function, plan, partial=False)
        assert found.count == len(found.events)
        return [event["record"] for event in found.events]

    async def settle(self):
        await self.keeper.flush()
        while not (is_settled(self.store) and self.keeper.is_idle()):
            await trio.sleep(0.01)
            await self.keeper.flush()


def _selecting(query):
    return Selection(parse_query(query, TEXT), TEXT)


@contextlib.asynccontextmanager
async def running(path, catalog):
    """It ends as a crash would: nothing is drained."""
    with open_folder(path) as folder, contextlib.ExitStack() as closing, trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            local = Local(closing.enter_context(contextlib.closing(Store(folder, nursery))))
            await local.store.apply(catalog)
            nursery.start_soon(local.keeper.run)
            yield local
            nursery.cancel_scope.cancel()
