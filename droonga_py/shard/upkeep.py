"""What rewrites a shard's segments: merges, sweeps and purges. A shard does one at a time."""

import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakKeyDictionary

import trio

from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import DiskFull
from droonga_py.model.times import UNITS
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.jobs import Jobs
from droonga_py.shard.merge_policy import is_worth_rewriting, needs_sweep, next_merge
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store
from droonga_py.store.sources import Segment, Tombstones

logger = logging.getLogger(__name__)

ERRORS_LIFE = UNITS["w"]

_RETRY_SECONDS = 30
# A purge rewrites much for few records, so deletes gather for this many times as long as it took.
_PURGE_REST = 3
_LONGEST_PURGE_REST = 300

Task = Callable[[], Awaitable[bool]]  # tells whether it succeeded


class Upkeep:
    def __init__(self, store: Store, jobs: Jobs, at_once: int) -> None:
        self.at_once = at_once
        self.working: set[Shard] = set()
        self._store = store
        self._jobs = jobs
        self._resting = WeakKeyDictionary[Shard, float]()  # until when, after a failure
        self._next_purge = WeakKeyDictionary[Shard, float]()
        self._merged = WeakKeyDictionary[Shard, object]()  # the state with nothing left to merge

    def may_start(self, shard: Shard) -> bool:
        if shard in self.working or len(self.working) >= self.at_once:
            return False
        return trio.current_time() >= self._resting.get(shard, 0)

    def due(self, dataset: ShardedDataset, shard: Shard, *, busy: bool, eager: bool) -> Task | None:
        """While `busy`, more segments are coming. An `eager` caller ignores the purges' rests."""
        if shard.failure:
            return None
        ledger, oldest = shard.ledger, shard.outbox.oldest
        progress = ledger.progress
        if (
            progress.purged < progress.deleted
            and not (oldest and oldest.offset < progress.deleted)  # it may quote what was deleted
            and (eager or trio.current_time() >= self._next_purge.get(shard, 0))
        ):
            return partial(self._purge, dataset, shard)
        if needs_sweep(ledger.rows, progress.hidden, len(progress.tombstones)):
            return partial(self._sweep, dataset, shard, thorough=False)
        state = (ledger.segments, dataset.settings)
        if self._merged.get(shard) == state:
            return None
        if inputs := next_merge(ledger.segments, dataset.rules, busy=busy):
            return partial(self._merge_if_room, dataset, shard, inputs)
        if not busy:
            self._merged[shard] = state
        return None

    def start(self, nursery: trio.Nursery, shard: Shard, task: Task) -> None:
        async def run() -> None:
            # A worker's death is usually a single event; anything else will need time to mend.
            if not await task():
                failed_before = shard in self._resting
                self._resting[shard] = trio.current_time() + _RETRY_SECONDS * failed_before
            else:
                self._resting.pop(shard, None)
            self.working.remove(shard)
            self._store.changed.notify()

        self.working.add(shard)
        nursery.start_soon(run)

    async def _merge_if_room(
        self, dataset: ShardedDataset, shard: Shard, inputs: list[Segment]
    ) -> bool:
        try:
            self._store.check_space()
        except DiskFull:
            return False
        return await self._merge(dataset, shard, inputs)

    async def _merge(self, dataset: ShardedDataset, shard: Shard, inputs: list[Segment]) -> bool:
        commit, dead = partial(self._swap, shard, inputs), shard.ledger.progress.tombstones
        return await self._jobs.attempt("merge", dataset, shard, commit, inputs, dead)

    async def _swap(self, shard: Shard, removed: list[Segment], added: list[Segment]) -> None:
        await shard.ledger.swap(removed, added)
        self._store.pins.retire(p for old in removed for p in old.paths(shard.segment_folder))

    async def _sweep(self, dataset: ShardedDataset, shard: Shard, *, thorough: bool) -> bool:
        """Join the tombstones, and rewrite the segments with many dead rows, or with any."""
        segments, old = shard.ledger.segments, shard.ledger.progress.tombstones
        chosen: list[Segment] = []

        async def commit(result: tuple[list[Tombstones], list[int]]) -> None:
            await shard.ledger.sweep(old, result[0])
            self._store.pins.retire(shard.segment_folder / one.name for one in old)
            for segment, dead in zip(segments, result[1], strict=True):
                if dead and (thorough or is_worth_rewriting(segment, dead)):
                    chosen.append(segment)

        if old and not await self._jobs.attempt("sweep", dataset, shard, commit, segments, old):
            return False
        for segment in chosen:
            if not await self._merge(dataset, shard, [segment]):
                return False
        return True

    async def _purge(self, dataset: ShardedDataset, shard: Shard) -> bool:
        """Earlier versions of a deleted record are dead rows too, so no dead row may stay."""
        start, end = trio.current_time(), shard.ledger.progress.deleted

        async def commit(_: object = None) -> None:
            self._store.pins.purged_at = self._store.pins.retirements
            await shard.ledger.purge(end)

        if not await self._sweep(dataset, shard, thorough=True):
            return False
        async with shard.records_lock:
            done = await self._jobs.attempt("scrub", dataset, shard, commit, shard.sealed)
        now = trio.current_time()
        self._next_purge[shard] = now + min(_PURGE_REST * (now - start), _LONGEST_PURGE_REST)
        return done

    async def expire_errors(self) -> None:
        cut_off = time.time_ns() - ERRORS_LIFE
        for shard in self._store.dataset(ERRORS).shards:
            expired = [segment for segment in shard.ledger.segments if segment.last_time < cut_off]
            if expired and self.may_start(shard) and not shard.ledger.progress.tombstones:
                try:
                    await self._swap(shard, expired, [])
                except sqlite3.Error as error:
                    logger.warning("old errors cannot be dropped yet: %s", error)
                    self._resting[shard] = trio.current_time() + _RETRY_SECONDS
