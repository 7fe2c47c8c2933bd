"""Background work on the store: sealing logs, merging segments and deleting what is replaced."""

import contextlib
import itertools
import logging
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import DiskFull, DroongaError
from droonga_py.model.limits import KIB
from droonga_py.model.times import UNITS
from droonga_py.shard.culprits import JOBS, divert_culprit, find_culprit
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.log_file import LogFile
from droonga_py.shard.merge_policy import next_merge
from droonga_py.shard.shard import FILE_WEIGHT, Shard
from droonga_py.shard.store import NODE_BACKLOG, Store
from droonga_py.store import files
from droonga_py.store.sources import Segment
from droonga_py.workers.pool import Pool

logger = logging.getLogger(__name__)

ERRORS_LIFE = UNITS["w"]

_TICK_SECONDS = 0.05
_IDLE_TICK_SECONDS = 1
_QUIET_SECONDS = 0.5  # without a write, after which a burst is taken to be over
_SMALL_FILE_BYTES = 256 * KIB  # not worth a segment until it has been quiet for longer
_SMALL_QUIET_SECONDS = 5
_OLDEST_FILE_SECONDS = 60
_SEAL_RETRY_SECONDS = 3
_FAILURES_BEFORE_SEARCH = 3  # for an event that causes them
_MERGE_RETRY_SECONDS = 30


class Keeper:
    def __init__(self, store: Store, pool: Pool, merges: int) -> None:
        self.problems: dict[str, str] = {}  # by the work that keeps failing
        self._store = store
        self._pool = pool
        self._max_merges = merges
        self._merging: set[Shard] = set()
        self._resting: dict[Shard, float] = {}  # until when, after a failed merge
        self._settled: dict[Shard, object] = {}  # the state in which nothing was left to merge
        self._flushes = 0
        self._deleting = False

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                self._close_files()
                for dataset, shard in self._store.each_shard():
                    for file in shard.sealable_files():
                        file.sealing = True
                        nursery.start_soon(self._seal, dataset, shard, file)
                # Seals go first: writers wait for them, while a merge only makes queries quicker.
                for dataset, shard in self._store.each_shard() if self._has_spare_worker() else ():
                    if self._may_merge(shard) and (inputs := self._merge_inputs(dataset, shard)):
                        self._merging.add(shard)
                        nursery.start_soon(self._merge, dataset, shard, inputs)
                await self._expire_errors()
                await self._delete_unused()
                await trio.sleep(_TICK_SECONDS / (10 if self._flushes else 1))
                with trio.move_on_after(_IDLE_TICK_SECONDS if self.is_idle() else 0):
                    await self._store.changed.wait()

    def is_idle(self) -> bool:
        return not (self._merging or self._deleting or self._store.pins.has_retired) and not any(
            shard.files or shard.queued_bytes or self._merge_inputs(dataset, shard, eager=True)
            for dataset, shard in self._store.each_shard()
        )

    async def flush(self) -> None:
        """Seal what has been written so far, and finish the merges that are due."""
        ends = [(dataset, shard, shard.end) for dataset, shard in self._store.each_shard()]
        self._flushes += 1
        try:
            for dataset, shard, end in ends:
                if shard.failure:
                    continue
                await shard.wait_committed(end)
                if shard.sealed < end:
                    shard.close_file()
                    self._store.changed.notify()
                while (
                    shard.sealed < end
                    or shard in self._merging
                    or self._merge_inputs(dataset, shard)
                ):
                    shard.check_readable()
                    await self._store.changed.wait()
        finally:
            self._flushes -= 1

    def _close_files(self) -> None:
        now = trio.current_time()
        writing = [s for _, s in self._store.each_shard() if s.files and not s.files[-1].closed]
        for shard in writing:
            file = shard.files[-1]
            quiet = _QUIET_SECONDS if file.size >= _SMALL_FILE_BYTES else _SMALL_QUIET_SECONDS
            if now - shard.written_at >= quiet or now - file.opened_at >= _OLDEST_FILE_SECONDS:
                shard.close_file()
        # Many shards, each with a file too small to close, must not fill the backlog between them.
        writing.sort(key=lambda shard: shard.files[-1].weight)
        while sum(shard.files[-1].weight for shard in writing) > NODE_BACKLOG // 2:
            writing.pop().close_file()

    async def _seal(self, dataset: ShardedDataset, shard: Shard, file: LogFile) -> None:
        async def commit(segments: list[Segment]) -> None:
            await self._store.changed.until(lambda: shard.failure or shard.files[0] is file)
            shard.check_readable()
            await shard.commit_seal(file, segments)
            self._store.pins.retire([file.path])

        ranges = file.ranges(shard.log_id)
        left_out: set[int] = set()
        for failures in itertools.count(1):
            if shard.failure or await self._attempt(
                "seal", dataset, shard, commit, ranges, left_out
            ):
                return
            await trio.sleep(min(0.1 * failures**2, _SEAL_RETRY_SECONDS))
            if failures % _FAILURES_BEFORE_SEARCH:
                continue
            suspects = [offset for offset in file.offsets if offset not in left_out]
            with contextlib.suppress(DroongaError, OSError):
                if culprit := await find_culprit(self._pool, ranges, suspects):
                    whole = dataset.settings.on_error == "whole"
                    await divert_culprit(self._store, ranges, *culprit, whole=whole)
                    left_out.add(culprit[0])

    def _has_spare_worker(self) -> bool:
        shards = (shard for _, shard in self._store.each_shard())
        unsealed = sum(file.weight for shard in shards for file in shard.files if file.closed)
        return bool(self._flushes) or unsealed < self._max_merges * FILE_WEIGHT * 1.5

    def _may_merge(self, shard: Shard) -> bool:
        if shard in self._merging or len(self._merging) >= self._max_merges:
            return False
        return trio.current_time() >= self._resting.get(shard, 0)

    def _merge_inputs(
        self, dataset: ShardedDataset, shard: Shard, *, eager: bool = False
    ) -> list[Segment]:
        state = (shard.segments, dataset.settings)
        if shard.failure or self._settled.get(shard) == state:
            return []
        busy = not (eager or self._flushes) and any(
            file.size >= _SMALL_FILE_BYTES for file in shard.files
        )
        inputs = next_merge(shard.segments, dataset.rules, busy=busy)
        if not inputs and not busy:
            self._settled[shard] = state
        return inputs

    async def _merge(self, dataset: ShardedDataset, shard: Shard, inputs: list[Segment]) -> None:
        async def commit(segments: list[Segment]) -> None:
            await self._swap(shard, inputs, segments)

        try:
            self._store.check_space()
            # A worker's death is usually a single event; anything else will need time to mend.
            done = await self._attempt("merge", dataset, shard, commit, inputs)
            done = done or await self._attempt("merge", dataset, shard, commit, inputs)
        except DiskFull:
            done = False
        if not done:
            self._resting[shard] = trio.current_time() + _MERGE_RETRY_SECONDS
        self._merging.remove(shard)
        self._store.changed.notify()

    async def _attempt(
        self,
        function: str,
        dataset: ShardedDataset,
        shard: Shard,
        commit: Callable[[list[Segment]], Awaitable[None]],
        *inputs: object,
    ) -> bool:
        work = f"a {function} in shard {shard.id}"
        folder, job = shard.segment_folder, secrets.token_hex(8)
        segments = None
        try:
            arguments = (str(folder), job, dataset.rules, *inputs)
            segments = await self._pool.call(f"{JOBS}:{function}", *arguments)
            await commit(segments)
        except (DroongaError, sqlite3.Error) as error:
            problem = f"{work} failed, and will be retried: {error}"
            if self.problems.get(work) != problem:
                logger.warning("%s", problem)
            self.problems[work] = problem
            # A commit that failed may yet be on disk, so then the files stay until a restart.
            if segments is None or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                with contextlib.suppress(OSError):
                    self._store.pins.retire(folder.glob(f"{job}-*"))
            return False
        self.problems.pop(work, None)
        return True

    async def _swap(self, shard: Shard, removed: list[Segment], added: list[Segment]) -> None:
        await shard.commit_swap(removed, added)
        self._store.pins.retire(p for old in removed for p in old.paths(shard.segment_folder))

    async def _expire_errors(self) -> None:
        cut_off = time.time_ns() - ERRORS_LIFE
        for shard in self._store.dataset(ERRORS).shards:
            expired = [segment for segment in shard.segments if segment.last_time < cut_off]
            if expired and self._may_merge(shard):
                try:
                    await self._swap(shard, expired, [])
                except sqlite3.Error as error:
                    logger.warning("old errors cannot be dropped yet: %s", error)
                    self._resting[shard] = trio.current_time() + _MERGE_RETRY_SECONDS

    async def _delete_unused(self) -> None:
        if paths := self._store.pins.take_unused():
            self._deleting = True
            await trio.to_thread.run_sync(_delete, paths)
            self._deleting = False


def _delete(paths: list[Path]) -> None:
    for path in paths:
        try:
            files.remove(path)
        except OSError as error:
            logger.warning("%s stays until the next start: %s", path, error)
