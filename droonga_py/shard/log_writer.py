"""The unsealed part of a shard's log: its queue, its files, and the syncs between them."""

import abc
import logging
from dataclasses import dataclass
from pathlib import Path

import trio

from droonga_py.model.errors import DiskFull, ShardUnavailable, UnknownDataset
from droonga_py.model.limits import MIB
from droonga_py.model.signal import Signal
from droonga_py.shard.log_file import LogFile, weight_of
from droonga_py.store import files, log

logger = logging.getLogger(__name__)

FILE_WEIGHT = 32 * MIB  # a log file is sealed as a whole, so this bounds a worker's memory
# How long events that nobody waits for may gather before a sync: longer when many shards have
# some, or the syncs would take all the CPU.
_MIN_LINGER_SECONDS, _MAX_LINGER_SECONDS = 0.1, 0.5
_SYNCS_PER_SECOND = 200
_LINGER_WEIGHT = 1 * MIB
_RETRY_SECONDS = 0.5


def _queued_weight(head: log.Head, entries: bytes) -> int:
    return weight_of(head, len(entries) + len(head.reply or b""))


@dataclass
class Backlog:
    """Running totals over a node's shards, so that admitting a write need not visit each."""

    queued: int = 0
    unsealed: int = 0
    queues: int = 0  # that are not empty


class LogWriter(abc.ABC):
    """Offsets below `committed` are on disk. Those up to `end` are queued."""

    def __init__(self, folder: Path, changed: Signal, backlog: Backlog) -> None:
        self.id = folder.name
        self.log_id = int(self.id, 16)
        self.folder = folder
        self.committed = self.end = 0
        self.files: list[LogFile] = []
        self.queued_weight = self.unsealed_weight = 0
        self.written_at = -float("inf")
        self.failure: str | None = None  # lasts until a restart
        self.stall: str | None = None  # lasts until the disk takes writes again
        self.dropped = False
        self._changed = changed
        self._backlog = backlog
        self._committing = Signal()
        self._work = Signal()
        self._queue: list[tuple[log.Head, bytes]] = []
        self._urgent = False
        self._writing: LogFile | None = None

    @abc.abstractmethod
    def _admit(self, head: log.Head, entries: bytes | memoryview) -> None:
        """Take note of a record that is about to be queued, or that recovery found."""

    def _recover_log(self, sealed: int) -> list[Path]:
        """Returns the files that are left over."""
        self.end = sealed
        paths = sorted(path for path in (self.folder / "log").iterdir() if path.suffix == ".log")
        leftovers = []
        for path in paths:
            if int(path.stem) < sealed:
                leftovers.append(path)
                continue
            file = LogFile(path, self.end, closed=True)
            for head, entries, size in log.recover(self.log_id, path, is_last=path == paths[-1]):
                if head.offset != self.end:
                    raise ShardUnavailable(f"the log lacks the events before {path}")
                self._admit(head, entries)
                self.end = head.end
                file.note(head, size)
            if file.size:
                self.files.append(file)
                self._weigh(unsealed=file.weight)
            else:
                leftovers.append(path)
        if paths:
            files.sync(self.folder / "log")
        self.committed = self.end
        return leftovers

    def _enqueue(self, head: log.Head, entries: bytes) -> None:
        self._admit(head, entries)
        self.end = head.end
        self._queue.append((head, entries))
        self._weigh(queued=_queued_weight(head, entries))
        if len(self._queue) == 1 or self._is_due():
            self._work.notify()

    def _weigh(self, *, queued: int = 0, unsealed: int = 0) -> None:
        self._backlog.queues += bool(self.queued_weight + queued) - bool(self.queued_weight)
        self.queued_weight += queued
        self.unsealed_weight += unsealed
        self._backlog.queued += queued
        self._backlog.unsealed += unsealed

    def unavailable(self) -> ShardUnavailable:
        return ShardUnavailable(f"shard {self.id} is out of service: {self.failure}")

    def check_readable(self) -> None:
        if self.dropped:
            raise UnknownDataset("the dataset was dropped or made anew meanwhile")
        if self.failure:
            raise self.unavailable()

    def check_writable(self) -> None:
        self.check_readable()
        if self.stall:
            raise DiskFull(f"shard {self.id} cannot write: {self.stall}")

    async def wait_committed(self, offset: int) -> None:
        """Cancelling the wait does not cancel the write."""
        while self.committed < offset:
            self.check_readable()
            self.hurry()
            await self._committing.wait()

    def hurry(self) -> None:
        """Somebody waits for what is queued, so do not let more gather."""
        if self._queue:
            self._urgent = True
            self._work.notify()

    def _is_due(self) -> bool:
        return self._urgent or self.queued_weight >= _LINGER_WEIGHT

    async def run(self) -> None:
        """Write the queue, one sync for all that gathered during the last one."""
        while not self.failure:
            await self._work.until(lambda: self._queue or self.failure)
            linger = max(self._backlog.queues / _SYNCS_PER_SECOND, _MIN_LINGER_SECONDS)
            with trio.move_on_after(min(linger, _MAX_LINGER_SECONDS)):
                await self._work.until(self._is_due)
            try:
                await self._write_queue()
                self.stall = None
            except OSError as error:
                if error.errno not in files.SHORTAGES:
                    # After a failed sync the kernel may have dropped pages: trust nothing more.
                    self._fail(f"writing its log failed: {error}")
                    return
                self.stall = error.strerror
                await trio.sleep(_RETRY_SECONDS)

    async def _write_queue(self) -> None:
        group, self._urgent = self._queue[:], False
        if not group:  # it was dropped
            return
        if not self.files or self.files[-1].closed:
            path = self.folder / "log" / log.file_name(self.committed)
            self.files.append(LogFile(path, self.committed))
        file = self._writing = self.files[-1]
        try:
            sizes = await trio.to_thread.run_sync(
                log.append, self.log_id, file.path, file.size, group
            )
        finally:
            self._writing = None
        if self.dropped:
            return
        for (head, entries), size in zip(group, sizes, strict=True):
            file.note(head, size)
            self._weigh(queued=-_queued_weight(head, entries), unsealed=weight_of(head, size))
        del self._queue[: len(group)]
        file.closed |= file.weight >= FILE_WEIGHT
        self.committed, self.written_at = file.end_offset, trio.current_time()
        self._committing.notify()
        self._changed.notify()

    def drop(self) -> None:
        self.dropped = True
        self._fail("it was dropped")

    def _fail(self, reason: str) -> None:
        if not self.dropped:
            logger.error("shard %s is out of service: %s", self.id, reason)
        self.failure = reason
        self._work.notify()
        self._queue.clear()
        self.files.clear()
        self._weigh(queued=-self.queued_weight, unsealed=-self.unsealed_weight)
        self._committing.notify()
        self._changed.notify()

    def close_file(self) -> None:
        if self.files and self.files[-1].size:
            self.files[-1].closed = True
