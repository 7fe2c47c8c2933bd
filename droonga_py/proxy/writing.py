"""The way of events into a dataset: screen, route, adapt, find their keys, and queue them."""

from collections.abc import Iterable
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

    async def ingest(self, events: Batch | Malformed, *, resume: str | None = None) -> None:
        version = self._intake.version
        if isinstance(events, Malformed):
            await self.divert([failures.malformed(version.router, events)], events.receipt)
            return
        batch, faulty = screen(events)
        errors = [failures.malformed(version.router, one) for one in faulty]
        for target, part in version.router.split(batch):
            if target is None:
                errors += failures.unrouted(part)
            else:
                errors += await self._store(version, target, part, resume, routed=True)
        await self.divert(errors, events.receipt)

    async def add(self, dataset: str, batch: Batch, *, resume: str | None = None) -> None:
        version = self._version_with(dataset)
        errors = await self._store(version, Target(dataset), batch, resume, routed=False)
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
        self, version: Version, target: Target, batch: Batch, resume: str | None, *, routed: bool
    ) -> list[Record]:
        """Returns the records for `_errors`."""
        router, name = version.router, target.dataset
        settings = router.datasets[name]
        errors: list[Record] = []

        def reject(cause: Record, tag: str, entry: bytes) -> None:
            whole = router.keeps_whole(tag) if routed else router.keeps_whole(dataset=name)
            cause |= {"dataset": name, "routed": routed}
            errors.append(failures.of_event(cause, tag, entry, batch.arrival, whole=whole))

        if (settings.adapters or target.route is not None) and resume != ADAPTED:
            adapted = await Adaptation(version.workers, name, target.route, resume).run(batch)
            for one in adapted.rejected:
                reject(
                    {"name": one.error.name, "reason": str(one.error), "resume": one.adapter},
                    one.tag,
                    one.entry,
                )
            batch, faulty = screen(adapted.batch)
            errors += (failures.malformed(router, one, name) for one in faulty)
        if settings.key is not None and batch.keys is None and batch.count:
            keys = keys_of(batch, settings.key)
            if None in keys:
                reason = f"the record lacks its key {settings.key!r}: one text or number"
                events = list(zip(keys, batch.each_tag(), batch.split(), strict=True))
                for _, tag, entry in (event for event in events if event[0] is None):
                    reject(
                        {"name": "NoKey", "reason": reason, "resume": ADAPTED}, tag, bytes(entry)
                    )
                events = [event for event in events if event[0] is not None]
                batch = batch.holding((tag for _, tag, _ in events), (e for _, _, e in events))
            batch = msgspec.structs.replace(batch, keys=[key for key in keys if key is not None])
        if batch.count:
            self.added += batch.count
            followed = (
                batch
                if target.follow is None
                else msgspec.structs.replace(batch, follow=target.follow)
            )
            for part, error in await self._append(name, followed):  # its shard is out of service
                self.added -= part.count
                for tag, entry in zip(part.each_tag(), part.split(), strict=True):
                    reject(
                        {"name": error.name, "reason": str(error), "resume": ADAPTED},
                        tag,
                        bytes(entry),
                    )
        return errors

    async def _append(self, dataset: str, batch: Batch) -> list[tuple[Batch, ShardUnavailable]]:
        store = self._intake.store
        return await store.append(
            dataset, batch, self, patient=self.patient, internal=self.internal
        )
