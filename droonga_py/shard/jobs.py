"""Runs a job for a shard in a worker, commits its result, and clears up after a failure."""

import contextlib
import logging
import secrets
import sqlite3
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from droonga_py.model.errors import DroongaError, Timeout
from droonga_py.shard.culprits import JOBS
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.pins import Pins
from droonga_py.shard.shard import Shard
from droonga_py.workers.pool import Pool

logger = logging.getLogger(__name__)

_JOB_SECONDS = 600  # a job takes seconds, so by then its worker hangs


class Jobs:
    def __init__(self, pool: Pool, pins: Pins) -> None:
        self.pool = pool
        self._pins = pins
        self._problems: dict[tuple[str, Shard], str] = {}

    @property
    def problems(self) -> dict[tuple[str, Shard], str]:
        """By the work that keeps failing."""
        self._problems = {work: p for work, p in self._problems.items() if not work[1].dropped}
        return self._problems

    async def attempt(
        self,
        function: str,
        dataset: ShardedDataset,
        shard: Shard,
        commit: Callable[[Any], Awaitable[None]],
        *inputs: object,
    ) -> bool:
        if shard.dropped:
            return False
        folder, job = shard.segment_folder, secrets.token_hex(8)
        written = False
        shard.jobs += 1
        try:
            arguments = (str(folder), job, dataset.rules, *inputs)
            with trio.move_on_after(_JOB_SECONDS) as waited:
                result = await self.pool.call(f"{JOBS}:{function}", *arguments)
            if waited.cancelled_caught:
                raise Timeout(f"it took more than {_JOB_SECONDS} s")
            written = True
            await commit(result)
        except (DroongaError, sqlite3.Error) as error:
            problem = f"a {function} in shard {shard.id} failed, and will be retried: {error}"
            if self._problems.get((function, shard)) != problem and not shard.dropped:
                logger.warning("%s", problem)
            self._problems[function, shard] = problem
            # A commit that failed may yet be on disk, so then the files stay until a restart.
            if not written or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                with contextlib.suppress(OSError):
                    self._pins.retire(folder.glob(f"{job}-*"))
            return False
        finally:
            shard.jobs -= 1
        self._problems.pop((function, shard), None)
        return True
