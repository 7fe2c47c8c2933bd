"""The way of events into a dataset: screen, route, adapt, find their keys, and queue them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import ShardUnavailable, UnknownDataset
from droonga_py.model.events import ERROR_TAG, Batch, Malformed, batches_of
from droonga_py.model.values import Record, pack
from droonga_py.plugin.results import ADAPTED
from droonga_py.proxy import failures
from droonga_py.proxy.adapting import Adaptation
from droonga_py.proxy.plugins import PluginWorkers
from droonga_py.proxy.router import Router, Target
from droonga_py.proxy.screening import screen
from droonga_py.shard.hashing import keys_of
from droonga_py.shard.store import Store, Write


@dataclass(frozen=True)
class Version:
    """What follows from one catalog and one version of the plugins. A batch sees only one."""

    router: Router
    workers: PluginWorkers


@dataclass
class Intake:
    """What all writes share."""

    store: Store
    version: Version = field(init=False)  # set when a catalog is applied
    diverted: int = 0


class RoutedWrite(Write):
    """An `internal` write delivers emits, and so must not wait for the emits to be delivered."""

    def __init__(self, intake: Intake, *, patient: bool, internal: bool = False) -> None:
        super().__init__()
        self.added = 0
        self.diverted = 0
        self.patient = patient
        self.internal = internal
        self._intake = intake

    async def ingest(
        self, events: Batch | Malformed, *, passed: Sequence[str] = (), routed_as: str | None = None
    ) -> None:
        version = self._intake.version
        router = version.router
        batch, faulty = (None, [events]) if isinstance(events, Malformed) else screen(events)
        errors = [failures.malformed(one, whole=router.keeps_whole(one.tag)) for one in faulty]
        if batch is not None:
            parts = [(router.target_of(routed_as), batch)] if routed_as else router.split(batch)
            for target, part in parts:
                if target is None:
                    errors += failures.unrouted(part, passed, routed_as)
                else:
                    tags = [routed_as] if routed_as else [tag for tag, _ in part.tags]
                    errors += await self._store(version, target, part, tuple(passed), tags)
        await self.divert(errors, events.receipt)

    async def add(self, dataset: str, batch: Batch, *, passed: Sequence[str] = ()) -> None:
        version = self._version_with(dataset)
        errors = await self._store(version, Target(dataset), batch, tuple(passed), [])
        await self.divert(errors, batch.receipt and batch.receipt + dataset.encode())

    async def divert(self, errors: Iterable[Record], key: bytes | None) -> None:
        for batch in batches_of(ERROR_TAG, map(pack, errors), key):
            for _, error in await self._append(ERRORS, batch):
                raise error
            self.diverted += batch.count
            self._intake.diverted += batch.count

    def _version_with(self, dataset: str) -> Version:
        self._intake.store.dataset(dataset)  # raises for an unknown one, with a hint
        if dataset not in self._intake.version.router.datasets:
            raise UnknownDataset(f"the dataset {dataset!r} is still being made")
        return self._intake.version

    async def _store(
        self,
        version: Version,
        target: Target,
        batch: Batch,
        passed: tuple[str, ...],
        routed_by: list[str],
    ) -> list[Record]:
        """Returns the records for `_errors`."""
        name = target.dataset
        settings = version.router.datasets[name]
        rejections = failures.Rejections(version.router, name, routed_by, batch.arrival)
        if (settings.adapters or target.route is not None) and passed != ADAPTED:
            adapted = await Adaptation(version.workers, name, target.route, passed).run(batch)
            for one in adapted.rejected:
                rejections.add(one.error.name, str(one.error), one.passed, one.tag, one.entry)
            (batch, faulty), passed = screen(adapted.batch), adapted.passed
            for malformed in faulty:
                rejections.add_malformed(malformed)
        if settings.key is not None and batch.keys is None and batch.count:
            batch, keyless = _keyed(batch, settings.key)
            for tag, entry in keyless:
                reason = f"the record lacks its key {settings.key!r}: one text or number"
                rejections.add("NoKey", reason, passed, tag, entry)
        if batch.count:
            self.added += batch.count
            if target.follow is not None:
                batch = msgspec.structs.replace(batch, follow=target.follow)
            for part, error in await self._append(name, batch):  # its shard is out of service
                self.added -= part.count
                for tag, packed in zip(part.each_tag(), part.split(), strict=True):
                    rejections.add(error.name, str(error), passed, tag, bytes(packed))
        return rejections.records

    async def _append(self, dataset: str, batch: Batch) -> list[tuple[Batch, ShardUnavailable]]:
        store = self._intake.store
        return await store.append(
            dataset, batch, self, patient=self.patient, internal=self.internal
        )


def _keyed(batch: Batch, field: str) -> tuple[Batch, list[tuple[str, bytes]]]:
    """The batch with its keys, and the tags and entries of the events that have none."""
    keys, keyless = keys_of(batch, field), []
    if None in keys:
        events = list(zip(keys, batch.each_tag(), batch.split(), strict=True))
        keyless = [(tag, bytes(entry)) for key, tag, entry in events if key is None]
        events = [event for event in events if event[0] is not None]
        batch = batch.holding((tag for _, tag, _ in events), (entry for _, _, entry in events))
    return msgspec.structs.replace(batch, keys=[key for key in keys if key is not None]), keyless
