"""Leads events to datasets by their tags, and whatever cannot be stored to `_errors`."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Raw

from droonga_py.catalog.routes import compile_pattern
from droonga_py.catalog.schema import ERRORS, Catalog, Route
from droonga_py.forward.payload import KEPT_OF_OVERSIZED, Excerpt
from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import (
    ERROR_TAG,
    Batch,
    Malformed,
    batches_of,
    decode_entry,
    event_time,
)
from droonga_py.model.limits import EVENT_BYTES
from droonga_py.model.messages import MESSAGE_TAG
from droonga_py.model.times import format_time
from droonga_py.model.values import Record, pack
from droonga_py.proxy.screening import screen
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.store import Store, Write

_REMEMBERED_TAGS = 16_384  # tags are unbounded: Docker's are container ids


class Router:
    """The routes of one version of the catalog."""

    def __init__(self, catalog: Catalog, datasets: dict[str, ShardedDataset]) -> None:
        self.datasets = datasets
        self._routes = [(compile_pattern(route.match), route) for route in catalog.routes]
        self.route_for = functools.lru_cache(_REMEMBERED_TAGS)(self._first_route)

    def _first_route(self, tag: str) -> Route | None:
        return next((route for matches, route in self._routes if matches(tag)), None)

    def split(self, batch: Batch) -> Iterator[tuple[str | None, Batch]]:
        """Each dataset's part of the batch; None's is what no route matches."""
        routes = {tag: self.route_for(tag) for tag in {tag for tag, _ in batch.tags}}
        targets = {tag: route.dataset if route else None for tag, route in routes.items()}
        if len(distinct := set(targets.values())) == 1:
            yield distinct.pop(), batch
            return
        parts: defaultdict[str | None, tuple[list[str], list[Raw]]] = defaultdict(lambda: ([], []))
        for tag, entry in zip(batch.each_tag(), batch.split(), strict=True):
            tags, entries = parts[targets[tag]]
            tags.append(tag)
            entries.append(entry)
        yield from ((target, batch.holding(*part)) for target, part in parts.items())

    def keeps_whole(self, tag: str = "", dataset: object = None) -> bool:
        """Whether `_errors` may hold the data of what failed on its way here."""
        route = self.route_for(tag) if tag else None
        name = route.dataset if route else dataset
        target = self.datasets.get(name) if isinstance(name, str) else None
        settings = (route, target.settings if target else None)
        return all(one is None or one.on_error == "whole" for one in settings)


class Intake:
    """What all writes share."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.router = Router(Catalog(), {})
        self.diverted = 0


class RoutedWrite(Write):
    def __init__(self, intake: Intake, *, patient: bool) -> None:
        super().__init__()
        self.added = 0
        self.diverted = 0
        self._intake = intake
        self._patient = patient

    async def ingest(self, events: Batch | Malformed) -> None:
        router = self._intake.router
        if isinstance(events, Malformed):
            await self.divert([_malformed(router, events)], events.receipt)
            return
        batch, faulty = screen(events)
        errors = [_malformed(router, one) for one in faulty]
        for target, part in router.split(batch):
            if target is None:
                errors += _unstored(part, "NoRoute")
            else:
                errors += await self._store(target, part)
        if errors:
            await self.divert(errors, events.receipt)

    async def add(self, dataset: str, batch: Batch) -> None:
        self._intake.store.dataset(dataset)  # raises for an unknown one
        await self.divert(await self._store(dataset, batch), None)

    async def divert(self, errors: Iterable[Record], key: bytes | None) -> None:
        for batch in batches_of(ERROR_TAG, map(pack, errors), key):
            for _, error in await self._append(ERRORS, batch):
                raise error
            self.diverted += batch.count
            self._intake.diverted += batch.count

    async def _store(self, dataset: str, batch: Batch) -> list[Record]:
        """Returns the errors of the events whose shard is out of service."""
        refused = await self._append(dataset, batch)
        self.added += batch.count - sum(part.count for part, _ in refused)
        keeps_whole, errors = self._intake.router.keeps_whole, []
        for part, error in refused:
            for kept in _unstored(part, error.name, str(error)):
                if not keeps_whole(kept["tag"]) or not keeps_whole(dataset=dataset):
                    del kept["record"]
                errors.append(kept)
        return errors

    async def _append(self, dataset: str, batch: Batch) -> list[tuple[Batch, ShardUnavailable]]:
        return await self._intake.store.append(dataset, batch, self, patient=self._patient)


def _malformed(router: Router, faulty: Malformed) -> Record:
    error: Record = {"name": "Malformed", "reason": faulty.reason, "tag": faulty.tag}
    # A message's bytes may hold a token.
    if faulty.data and faulty.tag != MESSAGE_TAG and router.keeps_whole(faulty.tag):
        oversized = len(faulty.data) > EVENT_BYTES
        error["data"] = faulty.data[:KEPT_OF_OVERSIZED] if oversized else faulty.data
        error["bytes"] = faulty.size if isinstance(faulty, Excerpt) else len(faulty.data)
    return error


def _unstored(batch: Batch, name: str, reason: str | None = None) -> Iterator[Record]:
    for tag, packed in zip(batch.each_tag(), batch.split(), strict=True):
        entry = decode_entry(packed)
        yield {
            "name": name,
            "reason": reason or f"no route matches the tag {tag!r}",
            "tag": tag,
            "time": format_time(event_time(entry.time, batch.arrival)),
            "record": entry.record,
        }
