"""A shard: an ordered log, and the segments that its older part has become."""

import contextlib
import logging
import secrets
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import trio

from droonga_py.model.errors import DiskFull, ShardUnavailable, UnknownDataset
from droonga_py.model.events import Batch
from droonga_py.model.limits import MIB
from droonga_py.model.signal import Signal
from droonga_py.shard.keyed import KeyedRecords
from droonga_py.shard.ledger import Ledger
from droonga_py.shard.log_file import LogFile, receipt_of, weight_of
from droonga_py.shard.outbox import Outbox
from droonga_py.store import files, log, records
from droonga_py.store.manifest import Receipt, create_manifest
from droonga_py.store.sources import Sealed, ShardView

logger = logging.getLogger(__name__)

FILE_WEIGHT = 32 * MIB  # a log file is sealed as a whole, so this bounds a worker's memory
# How long events that nobody waits for may gather before a sync: longer when many shards have
# some, or the syncs would take all the CPU.
_MIN_LINGER_SECONDS, _MAX_LINGER_SECONDS = 0.1, 0.5
_SYNCS_PER_SECOND = 200
_LINGER_WEIGHT = 1 * MIB
_RETRY_SECONDS = 0.5


def create_shard(parent: Path, *, keyed: bool) -> str:
    """Make an empty shard, and return its id, which is also its log's. Leaves `parent` unsynced."""
    folder = parent / secrets.token_hex(6)
    try:
        for path in (folder, folder / "log", folder / "segments"):
            path.mkdir()
        create_manifest(folder / "manifest.db")
        if keyed:
            records.create(folder)
        files.sync(folder)
    except BaseException:
        files.remove(folder)
        raise
    return folder.name


def _queued_weight(head: log.Head, entries: bytes) -> int:
    return weight_of(head, len(entries) + len(head.reply or b""))


@dataclass
class Backlog:
    """Running totals over a node's shards, so that admitting a write need not visit each."""

    queued: int = 0
    unsealed: int = 0
    queues: int = 0  # that are not empty


class Shard:
    """Offsets below `committed` are on disk and seen by queries. Those up to `end` are queued."""

    def __init__(self, folder: Path, changed: Signal, backlog: Backlog, *, keyed: bool) -> None:
        """A shard that cannot be opened exists all the same, with a `failure`."""
        self.id = folder.name
        self.log_id = int(self.id, 16)
        self.folder = folder
        self.segment_folder = folder / "segments"
        self.outbox = Outbox(self.log_id)
        self.ledger = Ledger(self.outbox, changed)
        self.records: KeyedRecords | None = None
        self.committed = self.end = 0
        self.deleted = self.erased = 0  # the ends of the last delete, and of the last by offsets
        self.has_strays = False
        self.files: list[LogFile] = []
        self.queued_weight = self.unsealed_weight = 0
        self.written_at = -float("inf")
        self.failure: str | None = None  # lasts until a restart
        self.stall: str | None = None  # lasts until the disk takes writes again
        self.dropped = False
        self.erasing = trio.Lock()  # so that no two deletes count the same event
        self.records_lock = trio.Lock()  # of the worker that writes to `records.db`
        self.jobs = 0  # how many workers may be writing to its folder
        self._holds = 0
        self._changed = changed
        self._backlog = backlog
        self._committing = Signal()
        self._work = Signal()
        self._queue: list[tuple[log.Head, bytes]] = []
        self._urgent = False
        self._writing: LogFile | None = None
        self._receipts: dict[bytes, Receipt] = {}  # of unsealed batches
        try:
            self.ledger.open(folder / "manifest.db")
            self.records = KeyedRecords(folder, self.sealed) if keyed else None
            self._recover()
        except (OSError, sqlite3.Error, ValueError, ShardUnavailable) as error:
            self._fail(f"it cannot be opened: {error}")

    def _recover(self) -> None:
        self.has_strays, self.deleted = self.ledger.progress.strays, self.ledger.progress.deleted
        self.committed = self.end = self.sealed
        live = set(self.ledger.paths(self.segment_folder))
        paths = sorted(path for path in (self.folder / "log").iterdir() if path.suffix == ".log")
        leftovers = [path for path in self.segment_folder.iterdir() if path not in live]
        for path in paths:
            if int(path.stem) < self.sealed:
                leftovers.append(path)
                continue
            file = LogFile(path, self.end, closed=True)
            for head, entries, size in log.recover(self.log_id, path, is_last=path == paths[-1]):
                if head.offset != self.end:
                    raise ShardUnavailable(f"the log lacks the events before {path}")
                self._admit(head, entries)
                file.note(head, size)
            if file.size:
                self.files.append(file)
                self._weigh(unsealed=file.weight)
            else:
                leftovers.append(path)
        if paths:
            files.sync(self.folder / "log")
        self.committed = self.end
        for path in leftovers:  # of work that a crash interrupted
            files.remove(path)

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

    def _receipt(self, key: bytes) -> Receipt | None:
        try:
            return self._receipts.get(key) or (None if self.failure else self.ledger.receipt(key))
        except sqlite3.Error as error:
            raise ShardUnavailable(f"shard {self.id} cannot read its manifest: {error}") from None

    def end_of(self, receipt: bytes) -> int | None:
        """The end of the batch with this receipt, if it was appended."""
        found = self._receipt(receipt)
        return None if found is None else found.first + max(found.events, 1)

    def reply_for(self, receipt: bytes) -> bytes | None:
        """The reply kept with a receipt. It is nil once its subject has been deleted."""
        found = self._receipt(receipt)
        return None if found is None else found.reply

    def get(self, key: str) -> bytes | None:
        """A key's packed record, queued writes included."""
        self.check_readable()
        return self.records.get(key) if self.records else None

    def append(
        self,
        batch: Batch,
        *,
        strays: bool = False,
        erases: bytes | None = None,
        clears: bool = False,
    ) -> int:
        """Queue a batch, unless it is a repeat, and return the offset to wait for."""
        self.check_readable()
        if batch.receipt and (end := self.end_of(batch.receipt)) is not None:
            return end
        epoch = self.ledger.progress.epoch
        head = log.Head.of(batch, epoch, self.end, strays=strays, erases=erases, clears=clears)
        self._admit(head, batch.entries)
        self._queue.append((head, batch.entries))
        self._weigh(queued=_queued_weight(head, batch.entries))
        if len(self._queue) == 1 or self._is_due():
            self._work.notify()
        return self.end

    def _admit(self, head: log.Head, entries: bytes | memoryview) -> None:
        if (self.records and self.records.note(head, entries)) or head.erases:
            self.deleted = head.end
        if head.erases:
            self.erased = head.end
        self.end = head.end
        self.has_strays |= head.strays
        if head.receipt:
            self._receipts[head.receipt] = receipt_of(head, head.receipt)
        if (head.emits or head.follow) and head.offset >= self.ledger.progress.delivered:
            self.outbox.add(head.offset, head.batch(bytes(entries)))

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Keep writers waiting."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self._changed.notify()

    @property
    def is_held(self) -> bool:
        # `get` learns of a delete by offsets from its seal, and no write may build on a stale read.
        return bool(self._holds or (self.records and self.erased > self.sealed))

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
        self.outbox.clear()
        self._work.notify()
        self._queue.clear()
        self.files.clear()
        self._weigh(queued=-self.queued_weight, unsealed=-self.unsealed_weight)
        self._committing.notify()
        self._changed.notify()

    @property
    def sealed(self) -> int:
        return self.ledger.progress.sealed

    @property
    def seal_before_view(self) -> int:
        """Queries learn what was replaced or deleted from tombstones, which seals write."""
        return self.committed if self.records else min(self.erased, self.committed)

    @property
    def events(self) -> int:
        """Exact once the shard is sealed up to `seal_before_view`."""
        unsealed = 0 if self.records else sum(file.events for file in self.files)
        return self.ledger.rows - self.ledger.progress.hidden + unsealed

    @property
    def is_empty(self) -> bool:
        return not (self.events or self.end > self.sealed or self.outbox.oldest or self.failure)

    @property
    def is_writing(self) -> bool:
        return bool(self._writing) or self.ledger.is_changing

    @property
    def disk_bytes(self) -> int:
        sizes = [*(s.disk_bytes for s in self.ledger.segments), *(f.size for f in self.files)]
        with contextlib.suppress(OSError):
            sizes += [(self.folder / records.FILE_NAME).stat().st_size] if self.records else []
        return sum(sizes)

    def close_file(self) -> None:
        if self.files and self.files[-1].size:
            self.files[-1].closed = True

    def sealable_files(self) -> list[LogFile]:
        turn = self.files[:1] if self.records else self.files  # records change in the log's order
        return [f for f in turn if f.closed and not f.sealing and f is not self._writing]

    def view(self) -> ShardView:
        """Lacks the writes of a keyed shard, and the deletes of any, that are not sealed."""
        self.check_readable()
        unsealed = [] if self.records else self.files
        tail = [piece for file in unsealed for piece in file.ranges(self.log_id)]
        ledger = self.ledger
        return ShardView(
            str(self.segment_folder), ledger.segments, tail, ledger.progress.tombstones
        )

    async def commit_seal(self, file: LogFile, sealed: Sealed, outgoing_since: int) -> None:
        """Put `sealed` in the place of the oldest log file. The caller deletes that file."""
        await self.ledger.seal(file, sealed, self.deleted, outgoing_since)
        if not self.failure:  # which has dropped the files already
            self.files.remove(file)
            self._weigh(unsealed=-file.weight)
        for receipt in file.receipts:
            self._receipts.pop(receipt.key, None)
        if self.records:
            self.records.forget_before(self.sealed)

    def close(self) -> None:
        self.ledger.close()
        if self.records:
            self.records.close()
