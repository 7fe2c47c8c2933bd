"""Background work on the store: when logs are sealed, upkeep runs and replaced files go."""

import contextlib
import itertools
from weakref import WeakSet

import trio

from droonga_py.model.errors import DroongaError, ShardUnavailable
from droonga_py.model.limits import KIB
from droonga_py.shard.admission import NODE_BACKLOG
from droonga_py.shard.culprits import divert_culprit, find_culprit
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.jobs import Jobs
from droonga_py.shard.log_file import LogFile
from droonga_py.shard.log_writer import FILE_WEIGHT
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store
from droonga_py.shard.upkeep import Task, Upkeep
from droonga_py.store.sources import Sealed
from droonga_py.workers.pool import Pool

_TICK_SECONDS = 0.05
_IDLE_TICK_SECONDS = 1
_QUIET_SECONDS = 0.5  # without a write, after which a burst is taken to be over
_SMALL_FILE_BYTES = 256 * KIB  # not worth a segment until it has been quiet for longer
_SMALL_QUIET_SECONDS = 5
_OLDEST_FILE_SECONDS = 60
_OLDEST_DELETE_SECONDS = 1  # a purge begins with a seal
_SEAL_RETRY_SECONDS = 3
_FAILURES_BEFORE_SEARCH = 3  # for an event that causes them


class Keeper:
    def __init__(self, store: Store, pool: Pool, merges: int) -> None:
        self._store = store
        self._jobs = Jobs(pool, store.pins)
        self._upkeep = Upkeep(store, self._jobs, merges)
        self._asked: dict[Shard, int] = {}  # offsets up to which somebody needs a seal
        self._stuck = WeakSet[Shard]()  # those whose seal keeps failing
        self._flushes = 0
        self._wake = trio.Event()

    @property
    def problems(self) -> dict[tuple[str, Shard], str]:
        return self._jobs.problems

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                self._wake = trio.Event()
                self._close_files()
                for dataset, shard in self._store.each_shard():
                    for file in shard.sealable_files():
                        file.sealing = True
                        nursery.start_soon(self._seal, dataset, shard, file)
                # Seals go first: writers wait for them, while a merge only makes queries quicker.
                for dataset, shard in self._store.each_shard() if self._has_spare_worker() else ():
                    if self._upkeep.may_start(shard) and (task := self._due(dataset, shard)):
                        self._upkeep.start(nursery, shard, task)
                await self._upkeep.expire_errors()
                await self._store.pins.delete_unused()
                with trio.move_on_after(
                    _TICK_SECONDS / (10 if self._flushes or self._asked else 1)
                ):
                    await self._wake.wait()
                with trio.move_on_after(_IDLE_TICK_SECONDS if self.is_idle() else 0):
                    await self._store.changed.wait()

    def is_idle(self) -> bool:
        store = self._store
        return not (
            self._upkeep.working or store.pins.has_retired or store.has_outgoing
        ) and not any(
            shard.files or shard.queued_weight or self._due(dataset, shard, eager=True)
            for dataset, shard in store.each_shard()
        )

    async def flush(self) -> None:
        """Seal what has been written so far, and finish the upkeep that is due."""
        ends = [(dataset, shard, shard.end) for dataset, shard in self._store.each_shard()]
        self._flushes += 1
        try:
            for dataset, shard, end in ends:
                if shard.failure:
                    continue
                await shard.wait_committed(end)
                self.ask_seal(shard, end)
                while (
                    shard.sealed < end or shard in self._upkeep.working or self._due(dataset, shard)
                ):
                    shard.check_readable()
                    await self._store.changed.wait()
        finally:
            self._flushes -= 1

    def ask_seal(self, shard: Shard, end: int) -> int:
        """Have the log sealed soon up to `end`, and return that."""
        if shard.sealed < end:
            self._asked[shard] = max(end, self._asked.get(shard, 0))
            self._wake.set()
        return end

    async def wait_sealed(self, shard: Shard, end: int) -> None:
        self.ask_seal(shard, end)
        while shard.sealed < end:
            shard.check_readable()
            if shard in self._stuck and (problem := self.problems.get(("seal", shard))):
                raise ShardUnavailable(problem)
            await self._store.changed.wait()

    def _close_files(self) -> None:
        now = trio.current_time()
        writing = [s for _, s in self._store.each_shard() if s.files and not s.files[-1].closed]
        self._asked = {s: end for s, end in self._asked.items() if s.sealed < end and s in writing}
        for shard in writing:
            file = shard.files[-1]
            first, age = file.offsets.start, now - file.opened_at
            quiet = _QUIET_SECONDS if file.size >= _SMALL_FILE_BYTES else _SMALL_QUIET_SECONDS
            if (
                now - shard.written_at >= quiet
                or age
                >= (_OLDEST_DELETE_SECONDS if shard.deleted > first else _OLDEST_FILE_SECONDS)
                # Not before its turn, so that all who ask meanwhile share one seal.
                or (self._asked.get(shard, 0) > first and len(shard.files) == 1)
            ):
                shard.close_file()
        # Many shards, each with a file too small to close, must not fill the backlog between them.
        writing.sort(key=lambda shard: shard.files[-1].weight)
        while sum(shard.files[-1].weight for shard in writing) > NODE_BACKLOG // 2:
            writing.pop().close_file()

    async def _seal(self, dataset: ShardedDataset, shard: Shard, file: LogFile) -> None:
        async def commit(sealed: Sealed) -> None:
            await self._store.changed.until(lambda: shard.failure or shard.files[0] is file)
            shard.check_readable()
            await shard.commit_seal(file, sealed, self._store.outgoing_since())
            self._store.pins.retire([file.path])
            self._stuck.discard(shard)
            self._wake.set()

        ranges = file.ranges(shard.log_id)
        left_out: set[int] = set()
        inputs = ranges, file.end_offset, left_out
        for failures in itertools.count(1):
            async with shard.records_lock if shard.records else contextlib.nullcontext():
                if shard.failure or await self._jobs.attempt(
                    "seal", dataset, shard, commit, *inputs
                ):
                    return
            await trio.sleep(min(0.1 * failures**2, _SEAL_RETRY_SECONDS))
            if failures % _FAILURES_BEFORE_SEARCH:
                continue
            suspects = [offset for offset in file.offsets if offset not in left_out]
            with contextlib.suppress(DroongaError, OSError):
                if culprit := await find_culprit(self._jobs.pool, ranges, suspects):
                    whole = dataset.settings.on_error == "whole"
                    await divert_culprit(self._store, ranges, *culprit, whole=whole)
                    left_out.add(culprit[0])
                    continue
            self._stuck.add(shard)
            self._store.changed.notify()

    def _has_spare_worker(self) -> bool:
        # A seal that keeps failing uses no worker, and must not stop every shard's merges.
        failing = self.problems
        shards = (s for _, s in self._store.each_shard() if s.files and ("seal", s) not in failing)
        unsealed = sum(file.weight for shard in shards for file in shard.files if file.closed)
        return bool(self._flushes) or unsealed < self._upkeep.at_once * FILE_WEIGHT * 1.5

    def _due(self, dataset: ShardedDataset, shard: Shard, *, eager: bool = False) -> Task | None:
        eager = eager or bool(self._flushes)
        busy = not eager and any(file.size >= _SMALL_FILE_BYTES for file in shard.files)
        return self._upkeep.due(dataset, shard, busy=busy, eager=eager)
