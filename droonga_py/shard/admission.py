"""Decides whether a write may be queued now. Every bound on the store's memory is here."""

import math
from collections.abc import Sequence

import trio

from droonga_py.model.errors import Busy, DiskFull, ShardUnavailable
from droonga_py.model.limits import MIB
from droonga_py.shard.log_writer import FILE_WEIGHT, Backlog
from droonga_py.shard.outboxes import Outboxes
from droonga_py.shard.shard import Shard
from droonga_py.store.folder import DataFolder

# Past any of these, writers wait, and so stop reading their sockets.
_QUEUED_WEIGHT = 12 * MIB
_SHARD_BACKLOG = 3 * FILE_WEIGHT
NODE_BACKLOG = 6 * FILE_WEIGHT
_OUTBOX_BYTES = 16 * MIB
# Deliveries are what empties the outboxes, so they cannot wait for that. Past this, calls
# fail, while the plain writes that drain the outboxes, also to `_errors`, go on.
_OUTBOX_LIMIT = 256 * MIB

_RESERVE_BYTES = 256 * MIB  # kept free for sealing, or a twentieth of a small disk
_SPACE_SECONDS = 0.01  # for which a finding of enough space holds


class Admission:
    def __init__(self, folder: DataFolder, outboxes: Outboxes) -> None:
        self.backlog = Backlog()
        self.removed: set[Shard] = set()  # the shards of datasets that have left the catalog
        self._folder = folder
        self._outboxes = outboxes
        self._has_space_until = -math.inf

    def has_room(
        self, shards: Sequence[Shard], *, patient: bool, internal: bool, deleting: bool = False
    ) -> bool:
        for shard in shards:
            shard.check_readable()  # no patience mends that
        try:
            if not deleting:  # which is how room is made
                self.check_space()
            for shard in shards:
                shard.check_writable()
        except ShardUnavailable:
            if patient:
                return False
            raise
        # A dataset that sends nothing does not wait for those that do.
        waits_for_outbox = not (deleting or internal) and any(s.outbox.weight for s in shards)
        if waits_for_outbox and self._outboxes.weight >= _OUTBOX_BYTES:
            return False
        # Nothing seals the log of a removed dataset, so waiting for that would never end.
        unsealed = self.backlog.unsealed - sum(shard.unsealed_weight for shard in self.removed)
        return (
            self.backlog.queued < _QUEUED_WEIGHT
            and unsealed < NODE_BACKLOG
            and all(s.unsealed_weight < _SHARD_BACKLOG and not s.is_held for s in shards)
        )

    def check_outboxes(self) -> None:
        if self._outboxes.weight >= _OUTBOX_LIMIT:
            raise Busy(f"{_OUTBOX_LIMIT // MIB} MiB of emitted messages wait for delivery")

    def check_space(self) -> None:
        if (now := trio.current_time()) < self._has_space_until:
            return
        free, total = self._folder.space()
        if free < (reserve := min(_RESERVE_BYTES, total // 20)):
            raise DiskFull(
                f"the disk of {self._folder.path} has less than {reserve / MIB:.0f} MiB free; "
                "writes resume when there is room"
            )
        self._has_space_until = now + _SPACE_SECONDS
