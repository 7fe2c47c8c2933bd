"""All the shards of a node: opening them as the catalog asks, and admitting writes to them."""

import sqlite3
from collections.abc import Iterator

import msgspec
import trio

from droonga_py.catalog.schema import SYSTEM_DATASETS, Catalog, Dataset
from droonga_py.model.errors import DiskFull, ShardUnavailable, UnknownDataset, suggestion
from droonga_py.model.events import Batch
from droonga_py.model.limits import MIB
from droonga_py.model.signal import Signal
from droonga_py.shard.dataset import Generation, ShardedDataset
from droonga_py.shard.pins import Pins
from droonga_py.shard.shard import FILE_WEIGHT, Shard, create_shard
from droonga_py.store.folder import DataFolder, Layout, State

# Past any of these, writers wait, and so stop reading their sockets.
_QUEUED_BYTES = 12 * MIB
_SHARD_BACKLOG = 3 * FILE_WEIGHT
NODE_BACKLOG = 6 * FILE_WEIGHT

_RESERVE_BYTES = 256 * MIB  # kept free for sealing, or a twentieth of a small disk
_RECHECK_SECONDS = 0.25


class Write:
    """Batches that are queued in shards, and not yet known to be on disk."""

    def __init__(self) -> None:
        self._ends: dict[Shard, int] = {}

    def include(self, shard: Shard, end: int) -> None:
        self._ends[shard] = max(end, self._ends.get(shard, 0))

    async def committed(self) -> None:
        """Wait until all of it is synced and searchable. Raises ShardUnavailable."""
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
        self._loaded: set[Shard] = set()  # those with queued or unsealed events
        self._served: set[Shard] = set()
        self._last_served: dict[str, ShardedDataset] = {}  # a write may outlast its dataset's entry

    async def apply(self, catalog: Catalog) -> None:
        """Store the catalog and serve its datasets. The data of any other is left as it is."""
        wanted = catalog.datasets | SYSTEM_DATASETS
        try:
            self.state = await trio.to_thread.run_sync(self._save, catalog, wanted)
        except (OSError, sqlite3.Error) as error:
            raise ShardUnavailable(
                f"cannot store the catalog in {self.folder.path}: {error}"
            ) from None
        self.datasets = {
            name: ShardedDataset(settings, list(map(self._open, self.state.layouts[name])))
            for name, settings in wanted.items()
        }
        self._served = {shard for _, shard in self.each_shard()}
        self._last_served |= self.datasets
        self.changed.notify()

    def _save(self, catalog: Catalog, wanted: dict[str, Dataset]) -> State:
        layouts = dict(self.state.layouts)
        for name, settings in wanted.items():
            layouts[name] = self._with_layout(layouts.get(name, []), settings)
        state = msgspec.structs.replace(self.state, catalog=catalog, layouts=layouts)
        if state != self.state:
            self.folder.save(state)
        return state

    def _with_layout(self, layouts: list[Layout], settings: Dataset) -> list[Layout]:
        """`layouts`, ending in the one that `settings` asks for. An earlier one may come back."""
        count = settings.partition.shards
        field = settings.partition.hash if count > 1 else None
        fitting = [old for old in layouts if (old.hash, len(old.shards)) == (field, count)]
        if not fitting:
            fitting = [Layout(field, tuple(create_shard(self.folder.shards) for _ in range(count)))]
        return [old for old in layouts if old not in fitting] + fitting

    def _open(self, layout: Layout) -> Generation:
        for name in layout.shards:
            if name not in self._shards:
                shard = self._shards[name] = Shard(self.folder.shards / name, self.changed)
                self._loaded.add(shard)
                self._nursery.start_soon(shard.run)
        return Generation(layout.hash, [self._shards[name] for name in layout.shards])

    def dataset(self, name: str) -> ShardedDataset:
        if name not in self.datasets:
            hint = suggestion(name, self.datasets)
            raise UnknownDataset(f"there is no dataset {name[:200]!r}{hint}")
        return self.datasets[name]

    def each_shard(self) -> Iterator[tuple[ShardedDataset, Shard]]:
        return ((dataset, shard) for dataset in self.datasets.values() for shard in dataset.shards)

    async def append(self, name: str, batch: Batch, write: Write, *, patient: bool) -> None:
        """Queue all of the batch or, if this raises or is cancelled, none of it.

        When the disk is full or a shard is out of service, a `patient` caller waits for that to
        end, and any other gets ShardUnavailable. So does a batch that will be resent, if the wait
        would last until a restart: it would hold memory that other shards' writers need.
        """
        await trio.lowlevel.checkpoint()
        dataset = self._last_served[name]
        parts = dataset.place(batch)
        while not self._has_room([shard for shard, _, _ in parts], batch, patient=patient):
            with trio.move_on_after(_RECHECK_SECONDS):
                await self.changed.wait()
            if self._last_served[name] is not dataset:  # a resend would go to the new shards
                dataset = self._last_served[name]
                parts = dataset.place(batch)
        for shard, part, strays in parts:
            write.include(shard, shard.append(part, strays=strays))
            self._loaded.add(shard)

    def _has_room(self, shards: list[Shard], batch: Batch, *, patient: bool) -> bool:
        try:
            self.check_space()
            for shard in shards:
                shard.check_writable()
        except ShardUnavailable:
            if patient and not (batch.receipt and any(shard.failure for shard in shards)):
                return False
            raise
        self._loaded = {shard for shard in self._loaded if shard.files or shard.queued_bytes}
        return (
            sum(shard.queued_bytes for shard in self._loaded) < _QUEUED_BYTES
            and all(shard.unsealed_weight < _SHARD_BACKLOG for shard in shards)
            # Nothing seals the log of a removed dataset, so waiting for that would never end.
            and sum(shard.unsealed_weight for shard in self._loaded & self._served) < NODE_BACKLOG
        )

    def check_space(self) -> None:
        free, total = self.folder.space()
        if free < (reserve := min(_RESERVE_BYTES, total // 20)):
            raise DiskFull(
                f"the disk of {self.folder.path} has less than {reserve / MIB:.0f} MiB free; "
                "writes resume when there is room"
            )

    async def drain(self) -> None:
        for shard in list(self._loaded):
            if not shard.failure:
                await shard.wait_committed(shard.end)

    def close(self) -> None:
        for shard in self._shards.values():
            shard.close()
