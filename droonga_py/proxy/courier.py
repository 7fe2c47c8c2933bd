"""Delivers what committed records owe. Receipts absorb a second delivery after a crash."""

import itertools
import logging
from collections.abc import Iterator

import trio

from droonga_py.model.errors import (
    DroongaError,
    Forbidden,
    InvalidRequest,
    ShardUnavailable,
    UnknownDataset,
)
from droonga_py.model.events import Emit
from droonga_py.model.messages import NODE
from droonga_py.model.values import Record, unpack
from droonga_py.plugin.results import ADAPTED, STORE
from droonga_py.proxy import failures
from droonga_py.proxy.dispatch import Dispatcher
from droonga_py.proxy.emits import emit_key, emitted_batch, followed, store_emitted
from droonga_py.proxy.jobs import Job
from droonga_py.proxy.writing import Intake, RoutedWrite
from droonga_py.shard.outbox import Outgoing

logger = logging.getLogger(__name__)

MAX_HOPS = 16
_COMMANDS = ("add", "delete")  # the ones that a second delivery cannot harm
_RETRY_SECONDS = (0.1, 0.5, 2)  # after these, a message that stays unavailable goes to `_errors`
_RUN_JOBS = 2048


class Courier:
    def __init__(self, intake: Intake, dispatcher: Dispatcher) -> None:
        self._intake = intake
        self._dispatcher = dispatcher
        self.problem: str | None = None

    async def run(self) -> None:
        while True:
            items = await self._intake.store.outgoing()
            while not await self._tried(items):  # noqa: ASYNC110  # a back-off
                await trio.sleep(_RETRY_SECONDS[-1])

    async def _tried(self, items: list[Outgoing]) -> bool:
        try:
            await self._deliver(items)
            await self._intake.store.delivered(items)
        except Exception as error:  # not even `_errors` takes it, so it must stay owed
            if self.problem != (problem := f"emits cannot be delivered, and wait: {error}"):
                logger.error("%s", problem, exc_info=not isinstance(error, DroongaError))
            self.problem = problem
            return False
        self.problem = None
        return True

    async def _deliver(self, items: list[Outgoing]) -> None:
        write = RoutedWrite(self._intake, patient=True, internal=True)
        jobs: list[Job] = []
        for owed in itertools.chain.from_iterable(map(self._owed, items)):
            if isinstance(owed, Job):
                jobs.append(owed)
            if jobs and (not isinstance(owed, Job) or len(jobs) == _RUN_JOBS):
                await self._send(jobs)
                jobs = []
            if not isinstance(owed, Job):
                await self._store(write, *owed)
        await self._send(jobs)
        await write.committed()

    def _owed(self, item: Outgoing) -> Iterator[Job | tuple[Emit, bytes]]:
        keys = (emit_key(item.log_id, item.offset, number) for number in itertools.count())
        handlers = self._intake.version.workers.setup.handlers
        for emit, key in zip(item.batch.emits, keys, strict=False):
            if emit.type == STORE:
                yield emit, key
                continue
            request = {"type": emit.type, "dataset": emit.dataset, "body": unpack(emit.body)}
            job = Job(request, NODE, key, emit.hops, emit.spread)
            if emit.hops > MAX_HOPS:
                job.error = InvalidRequest(f"emits stop at {MAX_HOPS} hops")
            elif (emit.dataset or "").startswith("_"):
                job.error = Forbidden(f"only the node itself writes to {emit.dataset}")
            elif emit.type not in _COMMANDS and self._dispatcher.is_command(emit.type):
                known = ", ".join(sorted({*_COMMANDS, *handlers}))
                job.error = InvalidRequest(f"a handler cannot emit {emit.type}, only {known}")
            yield job
        if item.batch.follow:
            router = self._intake.version.router
            for request, key in zip(followed(item.batch, item.batch.follow), keys, strict=False):
                whole = router.keeps_whole(request["body"]["tag"])
                yield Job(request, NODE, key, is_kept_whole=whole)

    async def _send(self, jobs: list[Job]) -> None:
        await self._dispatcher.run_all(jobs, internal=True)
        for pause in _RETRY_SECONDS:
            if not (again := [job for job in jobs if job.error and job.error.status == 503]):
                break
            await trio.sleep(pause)
            for job in again:
                job.error = None
            await self._dispatcher.run_all(again, internal=True)
        await self._dispatcher.keep_failures([job for job in jobs if job.error], internal=True)

    async def _store(self, write: RoutedWrite, emit: Emit, key: bytes) -> None:
        try:
            await store_emitted(write, emit, key)
        except (UnknownDataset, ShardUnavailable) as error:
            batch = emitted_batch(emit)
            cause: Record = {"name": error.name, "reason": str(error), "dataset": emit.dataset}
            cause |= {"routed": False, "passed": list(ADAPTED)}
            events = zip(batch.each_tag(), map(bytes, batch.split()), strict=True)
            await write.divert(
                (failures.of_event(cause, *event, batch.arrival, whole=True) for event in events),
                key,
            )
