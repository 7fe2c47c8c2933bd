"""The outboxes of all shards, as one queue."""

import logging
import sqlite3
import time
from collections.abc import Iterable

import trio

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.limits import MIB
from droonga_py.model.signal import Signal
from droonga_py.shard.outbox import Outgoing
from droonga_py.shard.shard import Shard

logger = logging.getLogger(__name__)

_RUN_ITEMS = 1024
_RUN_BYTES = 2 * MIB
_RETRY_SECONDS = 5


class Outboxes:
    def __init__(self, changed: Signal) -> None:
        self._changed = changed
        self._senders: set[Shard] = set()  # those that may have outgoing records
        self._turn = 0

    def notice(self, shard: Shard) -> None:
        """Call it when the shard's outbox may have grown."""
        if shard.outbox.weight:
            self._senders.add(shard)

    async def outgoing(self) -> list[Outgoing]:
        """Wait for committed records with messages to send. Each shard's come once, in order."""
        await trio.lowlevel.checkpoint()
        while not (run := self._next_run()):
            await self._changed.wait()
        return run

    def _next_run(self) -> list[Outgoing]:
        run, weight = [], 0
        self._senders = {shard for shard in self._senders if shard.outbox.weight}
        senders = list(self._senders)
        self._turn = (self._turn + 1) % max(len(senders), 1)  # so that none starves
        for shard in senders[self._turn :] + senders[: self._turn]:
            for item in shard.outbox.hand_out(shard.committed):
                run.append(item)
                weight += item.weight
                if len(run) == _RUN_ITEMS or weight >= _RUN_BYTES:
                    return run
        return run

    async def delivered(self, items: Iterable[Outgoing]) -> None:
        """Their effects are on disk, so they need not be sent again after a restart."""
        offsets: dict[int, set[int]] = {}
        for item in items:
            offsets.setdefault(item.log_id, set()).add(item.offset)
        for shard in [shard for shard in self._senders if shard.log_id in offsets]:
            while not shard.failure:
                try:
                    await shard.ledger.deliver(offsets[shard.log_id])
                    break
                except (sqlite3.Error, ShardUnavailable) as error:
                    logger.warning("shard %s cannot note a delivery yet: %s", shard.id, error)
                    await trio.sleep(_RETRY_SECONDS)

    @property
    def weight(self) -> int:
        return sum(shard.outbox.weight for shard in self._senders)

    def oldest_arrival(self) -> int:
        oldest = (shard.outbox.oldest for shard in self._senders)
        return min([time.time_ns(), *(item.batch.arrival for item in oldest if item)])
