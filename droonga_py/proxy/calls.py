"""Runs handlers' calls in a worker, and commits each call's effects as one log record.

A call reports the records that it read. If any has changed by the time of the commit, the call
runs again, so no lock is held on a shard while a plugin runs.
"""

import itertools
import math
import os
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import trio

from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import (
    Busy,
    DroongaError,
    Forbidden,
    InvalidRequest,
    Timeout,
    UnknownType,
    WorkerLost,
)
from droonga_py.model.events import Batch, Emit, receipt_for, runs
from droonga_py.model.fields import key_text
from droonga_py.model.messages import Role
from droonga_py.model.values import pack, unpack
from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.results import STORE, Effects
from droonga_py.proxy.adapting import death_of
from droonga_py.proxy.claims import Claims
from droonga_py.proxy.emits import emit_key, store_emitted
from droonga_py.proxy.jobs import Job, unfailed
from droonga_py.proxy.plugins import RUNTIME
from droonga_py.proxy.writing import Intake, RoutedWrite
from droonga_py.shard.shard import Shard

_WAIT_SECONDS = 30  # for the keys, and then for each turn in a worker
_MAX_RUNS = 20  # of one call, when what it reads keeps changing
_TURN_CALLS = 512
_turns = itertools.count()

Query = Callable[[str, str | None, Any, str | None], Awaitable[Any]]  # type, dataset, body, shard


@dataclass(slots=True, eq=False)
class _Placed:
    """A call at one shard."""

    job: Job
    shard: Shard
    key: str | None
    receipt: bytes | None
    runs: int = 0
    is_suspect: bool = False  # a worker died in its turn
    reply: bytes = b""
    is_travelling: bool = False  # it has committed, and its writes to other shards have not


class Calls:
    """Consecutive calls of one handler on one dataset. They take effect in order."""

    def __init__(
        self, intake: Intake, handler: Offer, name: str | None, write: RoutedWrite, query: Query
    ) -> None:
        if (name or "").startswith("_"):
            raise Forbidden(f"only the node itself writes to {name}")
        if name is None and handler.route != "any":
            raise InvalidRequest(f"a {handler.name} message needs a dataset")
        self._intake = intake
        self._workers = intake.version.workers
        self._handler = handler
        self._name = name
        self._dataset = intake.store.dataset(name or ERRORS)  # whose log then holds the emits
        self._write = write
        self._query = query
        self._turn_calls = _TURN_CALLS
        self._purpose = pack(["call", handler.name])

    async def run(self, jobs: list[Job], claims: Claims) -> None:
        placed = {job: list(self._place(job)) for job in jobs}
        waiting = [call for calls in placed.values() for call in calls]
        keys = {(self._name, call.key) for call in waiting if call.key is not None}
        # Nobody can send an emit again, so it waits out a full disk or a slow call.
        patience = math.inf if self._write.internal else _WAIT_SECONDS
        try:
            with trio.move_on_after(patience) as waited:
                # The outboxes may be full of emits for these keys, so wait before holding them.
                await self._wait_for_room(waiting, internal=self._write.internal)
                async with claims.holding(keys):
                    while waiting := [c for c in waiting if not (c.reply or c.job.error)]:
                        waited.relative_deadline = patience
                        size = 1 if waiting[0].is_suspect else self._turn_calls
                        if turn := list(filter(self._is_new, waiting[:size])):
                            await self._turn(turn)
            failure: DroongaError = Timeout(f"the call waited more than {_WAIT_SECONDS} s")
        except DroongaError as error:
            failure = error
        for call in waiting:
            if (call.is_travelling or not call.reply) and call.job.error is None:
                call.job.error = failure
        for job in () if self._write.internal else unfailed(jobs):
            await self._reply(job, [unpack(call.reply) for call in placed[job]])

    def _place(self, job: Job) -> Iterator[_Placed]:
        key, body = None, job.message.body
        if self._handler.route == "all":  # so that a replay skips the shards that succeeded
            job.key = job.key or os.urandom(16)
        receipt = job.key and receipt_for(job.key + self._purpose, 0)
        shards = self._dataset.generations[-1].shards
        if self._handler.route == "all":
            shards = self._dataset.shards
        elif self._handler.route == "any":
            shards = [shards[(int.from_bytes(receipt) if receipt else next(_turns)) % len(shards)]]
        elif (key := key_text(body.get("key")) if isinstance(body, dict) else None) is not None:
            shards = [self._dataset.owner(key)]
        else:
            job.error = InvalidRequest(
                f"the body of {self._handler.name} needs a key: text or a number"
            )
            return
        yield from (_Placed(job, shard, key, receipt) for shard in shards)

    def _is_new(self, call: _Placed) -> bool:
        """False for a repeat, which takes the reply of its first time."""
        call.shard.check_readable()
        if call.receipt and (end := call.shard.end_of(call.receipt)) is not None:
            call.reply = call.shard.reply_for(call.receipt) or pack(None)
            self._write.include(call.shard, end)
        return not call.reply

    async def _wait_for_room(self, calls: list[_Placed], *, internal: bool) -> None:
        shards, patient = list({call.shard for call in calls}), self._write.patient
        await self._intake.store.wait_for_room(shards, patient=patient, internal=internal)

    def _check_dataset(self) -> None:
        if self._intake.store.dataset(self._name or ERRORS).shards != self._dataset.shards:
            raise Busy(f"the shards of {self._name} changed during the call; send it again")

    async def _turn(self, calls: list[_Placed]) -> None:
        try:
            outcomes = await self._run_in_worker(calls)
        except WorkerLost as lost:
            if calls[0].is_suspect:  # it ran alone; the first time can be a kill from outside
                calls[0].job.error = death_of(self._handler, lost)
            for call in calls:
                call.is_suspect = True
            return
        self._turn_calls = min(2 * len(outcomes), _TURN_CALLS)
        await self._wait_for_room(calls, internal=True)
        self._check_dataset()
        if abroad := self._commit_in_order(calls, outcomes):
            # So that a query after the reply sees all of the call's writes to its dataset.
            await self._write.committed()
            onward = RoutedWrite(self._intake, patient=self._write.patient, internal=True)
            for emit, key in abroad:
                await store_emitted(onward, emit, key)
            await onward.committed()
            for call in calls:
                call.is_travelling = False

    async def _run_in_worker(self, calls: list[_Placed]) -> list[Effects | DroongaError]:
        is_keyed, scoped = self._dataset.settings.key is not None, self._handler.route == "all"
        latest = self._intake.version.workers  # a save may have mended what makes this run slow
        if (handler := latest.setup.handlers.get(self._handler.name)) is None:
            raise UnknownType(f"no plugin handles {self._handler.name!r} any more")
        if handler.route == self._handler.route:
            self._workers, self._handler = latest, handler
        async with self._workers.shares[self._handler.name]:
            known = {c.key: c.shard.get(c.key) for c in calls if is_keyed and c.key is not None}
            asked = [(call.job.as_call(), call.shard.id if scoped else None) for call in calls]
            function = f"{RUNTIME}.handling:run_calls"
            return list(await self._workers.call(function, asked, known, answer=self._answer))

    def _commit_in_order(
        self, calls: list[_Placed], outcomes: list[Effects | DroongaError]
    ) -> list[tuple[Emit, bytes]]:
        """Stops at the first call that must run again. Returns the writes for other shards."""
        abroad: list[tuple[Emit, bytes]] = []
        travelling: set[str] = set()  # keys that those writes would overwrite later
        receipts = set()
        for call, outcome in zip(calls, outcomes, strict=False):
            if call.receipt and (call.shard, call.receipt) in receipts:
                break  # a repeat, which the next turn answers from its receipt
            receipts.add((call.shard, call.receipt))
            if isinstance(outcome, DroongaError):
                call.job.error = outcome
            elif travelling and any(key in travelling for key, _, _ in outcome.writes):
                break
            elif not self._is_current(outcome):
                call.runs += 1
                if call.runs >= _MAX_RUNS:
                    call.job.error = Busy("the records that the call reads keep changing")
                break
            elif sent := self._commit(call, outcome):
                abroad += sent
                call.is_travelling = True
                travelling.update(key for key, _, _ in outcome.writes if key is not None)
        return abroad

    def _is_current(self, effects: Effects) -> bool:
        for key, seen in effects.reads.items():
            shard = self._dataset.owner(key)
            if shard.get(key) != seen:
                return False
            self._write.include(shard, shard.end)
        return True

    def _commit(self, call: _Placed, effects: Effects) -> list[tuple[Emit, bytes]]:
        """Writes that belong to other shards travel as an emit, which this returns with its key."""
        call.reply = effects.reply
        if not effects.writes and not effects.emits:
            return []
        own, foreign = effects.writes, []
        if self._dataset.settings.key is not None:
            owner = self._dataset.owner
            if foreign := [
                one for one in own if one[0] != call.key and owner(one[0]) is not call.shard
            ]:
                own = [one for one in own if owner(one[0]) is call.shard]
        elif len(self._dataset.shards) > 1:
            own, foreign = [], own
        emits = [Emit(STORE, self._name, pack(self._batch(foreign)), 0)] if foreign else []
        # Nobody reads the reply to an emit, and it could quote an event that is later deleted.
        keeps_reply = call.receipt is not None and not self._write.internal
        batch = self._batch(
            own,
            receipt=call.receipt,
            emits=(*emits, *effects.emits),
            reply=effects.reply if keeps_reply else None,
            subject=call.key if keeps_reply else None,
        )
        offset = call.shard.end
        self._intake.store.append_to(call.shard, batch, self._write)
        if call.shard.end == offset:  # a repeat on another connection got there first
            call.reply = b""
            return []
        return [(emit, emit_key(call.shard.log_id, offset, 0)) for emit in emits]

    def _batch(self, writes: list[tuple[Any, str, bytes]], **more: Any) -> Batch:
        keys, tags, entries = zip(*writes, strict=True) if writes else ((), (), ())
        is_keyed = self._dataset.settings.key is not None
        return Batch(runs(tags), b"".join(entries), keys=list(keys) if is_keyed else None, **more)

    async def _answer(self, question: str, *parts: Any) -> Any:
        if question == "get":
            shard = self._dataset.owner(parts[0])
            shard.check_readable()
            return shard.get(parts[0])
        if question == "run":
            type, dataset, body, shard_id = parts
            if str(dataset).startswith("_") and self._handler.role is not Role.ADMIN:
                raise Forbidden(f'only a handler with role="admin" reads {dataset}')
            for shard in self._dataset.shards if dataset == self._name else ():
                if not shard.failure:  # the key's last call may have come by another connection
                    self._write.include(shard, shard.end)
            await self._write.committed()
            return await self._query(type, dataset, unpack(body), shard_id)
        return None

    async def _reply(self, job: Job, replies: list[Any]) -> None:
        if self._handler.route != "all":
            job.result = replies[0]
            return
        try:
            function = f"{RUNTIME}.handling:reduce_replies"
            job.result = unpack(await self._workers.call(function, self._handler.name, replies))
        except DroongaError as error:
            job.error = death_of(self._handler, error) if isinstance(error, WorkerLost) else error
