"""All the shards of a node: opening them as the catalog asks, and admitting writes to them."""

import contextlib
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import trio

from droonga_py.catalog.schema import SYSTEM_DATASETS, Catalog
from droonga_py.model.errors import ShardUnavailable, UnknownDataset, suggestion
from droonga_py.model.events import Batch
from droonga_py.model.signal import Signal
from droonga_py.shard.admission import Admission
from droonga_py.shard.dataset import Generation, ShardedDataset
from droonga_py.shard.layouts import must_start_afresh, with_layout
from droonga_py.shard.outbox import Outgoing
from droonga_py.shard.outboxes import Outboxes
from droonga_py.shard.pins import Pins, delete
from droonga_py.shard.shard import Shard
from droonga_py.store import files
from droonga_py.store.folder import DataFolder, Layout, State

_DROP_SECONDS = 5  # how long a drop waits to see the files go, which a long query can delay

_RECHECK_SECONDS = 0.25
_TURN_SECONDS = 0.001  # how long a writer may keep the event loop


class Write:
    """Batches that are queued in shards, and not yet known to be on disk."""

    def __init__(self) -> None:
        self._ends: dict[Shard, int] = {}

    def include(self, shard: Shard, end: int) -> None:
        self._ends[shard] = max(end, self._ends.get(shard, 0))

    async def committed(self) -> None:
        """Wait until all of it is synced and searchable. Raises ShardUnavailable."""
        # A connection's write lasts as long as it does, and comes to know every shard.
        self._ends = {shard: end for shard, end in self._ends.items() if shard.committed < end}
        ends = list(self._ends.items())
        for shard, _ in ends:
            shard.hurry()
        for shard, end in ends:
            await shard.wait_committed(end)


class Store:
    def __init__(self, folder: DataFolder, nursery: trio.Nursery) -> None:
        self.folder = folder
        self.state = folder.load()
        self.datasets: dict[str, ShardedDataset] = {}
        self.changed = Signal()
        self.pins = Pins()
        self._nursery = nursery
        self._shards: dict[str, Shard] = {}
        self._outboxes = Outboxes(self.changed)
        self._admission = Admission(folder, self._outboxes)
        self._turn_ends = -math.inf
        self._last_served: dict[str, ShardedDataset] = {}  # a write may outlast its dataset's entry
        self._dropping: set[Shard] = set()
        self._applying = trio.Lock()
        delete(folder.shards / name for name in self.state.dropped)
        # Also those of datasets that left the catalog, whose outboxes may not be empty.
        for layouts in self.state.layouts.values():
            for layout in layouts:
                self._open(layout)

    async def apply(self, catalog: Catalog, seen: Catalog | None = None) -> None:
        """Store the catalog and serve its datasets. The data of any other is left as it is.

        `seen` is the file as last read, if that has changed. Raises CatalogError.
        """
        async with self._applying:
            await self._switch(catalog, seen or self.state.seen, set())

    async def drop(self, name: str, catalog: Catalog) -> None:
        """Store a catalog that lacks the dataset, and delete its data."""
        async with self._applying:
            await self._switch(catalog, self.state.seen, {name})
        with trio.move_on_after(_DROP_SECONDS):
            await self.changed.until(lambda: not self._dropping)

    def _shards_of(self, name: str) -> list[Shard]:
        layouts = self.state.layouts.get(name, [])
        return [self._shards[shard] for layout in layouts for shard in layout.shards]

    async def _switch(self, catalog: Catalog, seen: Catalog | None, ending: set[str]) -> None:
        wanted, old = catalog.datasets | SYSTEM_DATASETS, self.state.layouts
        for name in (wanted.keys() & old.keys()) - ending:
            if must_start_afresh(name, old[name][-1], wanted[name], self._shards_of(name)):
                ending.add(name)
        doomed = [shard for name in ending for shard in self._shards_of(name)]
        dropped = tuple(sorted(shard.id for shard in (*self._dropping, *doomed)))

        def save() -> State:
            layouts = {name: kept for name, kept in old.items() if name not in ending}
            earlier = set(self.folder.shards.iterdir())
            try:
                for name, settings in wanted.items():
                    layouts[name] = with_layout(self.folder.shards, layouts.get(name, []), settings)
                state = msgspec.structs.replace(
                    self.state, catalog=catalog, layouts=layouts, seen=seen
                )
                if state != self.state:
                    files.sync(self.folder.shards)
                    self.folder.save(state := msgspec.structs.replace(state, dropped=dropped))
            except (OSError, sqlite3.Error):
                # Each retry would leave more shards behind. A save may fail after it took effect.
                if self.folder.load() == self.state:
                    delete(set(self.folder.shards.iterdir()) - earlier)
                raise
            return state

        try:
            with contextlib.ExitStack() as holds:
                for shard in doomed:  # what was found empty must stay so
                    holds.enter_context(shard.holding())
                self.state = await trio.to_thread.run_sync(save)
        except (OSError, sqlite3.Error) as error:
            raise ShardUnavailable(
                f"cannot store the catalog in {self.folder.path}: {error}"
            ) from None
        self.datasets = {
            name: ShardedDataset(settings, list(map(self._open, self.state.layouts[name])))
            for name, settings in wanted.items()
        }
        self._admission.removed = set(self._shards.values()) - {
            shard for _, shard in self.each_shard()
        }
        kept = {name: one for name, one in self._last_served.items() if name not in ending}
        self._last_served = kept | self.datasets
        for shard in doomed:
            self._dropping.add(self._shards.pop(shard.id))
            shard.drop()
            self._nursery.start_soon(self._dispose, shard)
        self.changed.notify()

    async def _dispose(self, shard: Shard) -> None:
        while shard.is_writing or shard.jobs:
            await self._wait_for_change()
        shard.close()
        self.pins.retire([shard.folder])
        retirements = self.pins.retirements
        await self.pins.delete_unused()
        while not self.pins.has_deleted(retirements):
            await self._wait_for_change()
        self._dropping.remove(shard)
        self.changed.notify()

    @property
    def is_dropping(self) -> bool:
        return bool(self._dropping)

    def _open(self, layout: Layout) -> Generation:
        for name in layout.shards:
            if name not in self._shards:
                is_keyed = layout.key is not None
                shard = Shard(
                    self.folder.shards / name, self.changed, self._admission.backlog, keyed=is_keyed
                )
                self._shards[name] = shard
                self._outboxes.notice(shard)
                self._nursery.start_soon(shard.run)
        return Generation(layout.hash, [self._shards[name] for name in layout.shards])

    def dataset(self, name: str) -> ShardedDataset:
        if name not in self.datasets:
            hint = suggestion(name, self.datasets)
            raise UnknownDataset(f"there is no dataset {name[:200]!r}{hint}")
        return self.datasets[name]

    def each_shard(self) -> Iterator[tuple[ShardedDataset, Shard]]:
        return ((dataset, shard) for dataset in self.datasets.values() for shard in dataset.shards)

    async def append(
        self, name: str, batch: Batch, write: Write, *, patient: bool, internal: bool = False
    ) -> list[tuple[Batch, ShardUnavailable]]:
        """Queue the batch or, if this raises or is cancelled, none of it.

        A `patient` caller waits out a full disk; any other gets ShardUnavailable. Nobody waits for
        a shard that is out of service: that lasts until a restart, and the wait would hold memory
        and connections that other shards' writers need. It raises, unless a patient batch has no
        receipt and so will not be sent again: then that shard's part is returned, with the reason.
        """
        dataset = self._last_served.get(name) or self.dataset(name)
        if trio.current_time() >= self._turn_ends:  # a checkpoint costs more than a small batch
            await trio.lowlevel.checkpoint()
            self._turn_ends = trio.current_time() + _TURN_SECONDS
        parts = dataset.place(batch)
        returns_parts = patient and not batch.receipt
        while True:
            if (current := self._last_served.get(name) or self.dataset(name)) is not dataset:
                if current.settings.key != dataset.settings.key:
                    raise ShardUnavailable(f"the key of {name} changed meanwhile; send again")
                dataset, parts = current, current.place(batch)  # as a resend would be placed
            shards = [shard for shard, _, _ in parts if not (shard.failure and returns_parts)]
            if self._admission.has_room(shards, patient=patient, internal=internal):
                break
            await self._wait_for_change()
        refused = []
        for shard, part, strays in parts:
            if shard.failure:
                refused.append((part, shard.unavailable()))
            else:
                self.append_to(shard, part, write, strays=strays)
        return refused

    async def wait_for_room(
        self,
        shards: Sequence[Shard],
        *,
        patient: bool,
        internal: bool = False,
        deleting: bool = False,
    ) -> None:
        """On return, and until the next checkpoint, the caller may `append_to` these shards."""
        if internal:
            self._admission.check_outboxes()
        while not self._admission.has_room(
            shards, patient=patient, internal=internal, deleting=deleting
        ):
            await self._wait_for_change()

    def append_to(self, shard: Shard, batch: Batch, write: Write, **options: Any) -> None:
        """The `options` are those of `Shard.append`."""
        write.include(shard, shard.append(batch, **options))
        self._outboxes.notice(shard)

    async def _wait_for_change(self) -> None:
        with trio.move_on_after(_RECHECK_SECONDS):
            await self.changed.wait()

    def check_space(self) -> None:
        self._admission.check_space()

    async def outgoing(self) -> list[Outgoing]:
        return await self._outboxes.outgoing()

    async def delivered(self, items: Iterable[Outgoing]) -> None:
        await self._outboxes.delivered(items)

    @property
    def has_outgoing(self) -> bool:
        return bool(self._outboxes.weight)

    def outgoing_since(self) -> int:
        """No record that arrived before this time can be delivered again."""
        if any(shard.failure for _, shard in self.each_shard()):  # its outbox is not known
            return 0
        return self._outboxes.oldest_arrival()

    async def drain(self) -> None:
        for shard in self._shards.values():
            with contextlib.suppress(ShardUnavailable):  # logged already, and the others go on
                await shard.wait_committed(shard.end)

    def close(self) -> None:
        for shard in (*self._shards.values(), *self._dropping):
            shard.close()
