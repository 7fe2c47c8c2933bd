"""A shard: an ordered log, and the segments that its older part has become."""

import logging
import secrets
import sqlite3
from pathlib import Path

import trio

from droonga_py.model.errors import DiskFull, ShardUnavailable
from droonga_py.model.events import Batch
from droonga_py.model.limits import MIB
from droonga_py.model.signal import Signal
from droonga_py.shard.log_file import LogFile, weight_of
from droonga_py.store import files, log
from droonga_py.store.manifest import Manifest, Progress, create_manifest
from droonga_py.store.sources import Segment, ShardView

logger = logging.getLogger(__name__)

FILE_WEIGHT = 32 * MIB  # a log file is sealed as a whole, so this bounds a worker's memory
_LINGER_SECONDS = 0.1  # how long events that nobody waits for may gather before a sync
_LINGER_BYTES = 1 * MIB
_RETRY_SECONDS = 0.5


def create_shard(parent: Path) -> str:
    """Make an empty shard's folder, and return its id, which is also its log's."""
    folder = parent / secrets.token_hex(6)
    try:
        for path in (folder, folder / "log", folder / "segments"):
            files.make_folder(path)
        create_manifest(folder / "manifest.db")
        files.sync(folder)
    except BaseException:
        files.remove(folder)
        raise
    return folder.name


class Shard:
    """Offsets below `committed` are on disk and seen by queries. Those up to `end` are queued."""

    def __init__(self, folder: Path, changed: Signal) -> None:
        """A shard that cannot be opened exists all the same, with a `failure`."""
        self.id = folder.name
        self.log_id = int(self.id, 16)
        self.segment_folder = folder / "segments"
        self.epoch = 1
        self.sealed = self.committed = self.end = 0
        self.has_strays = False
        self.segments: list[Segment] = []
        self.files: list[LogFile] = []
        self.queued_bytes = 0
        self.written_at = -float("inf")
        self.failure: str | None = None  # lasts until a restart
        self.stall: str | None = None  # lasts until the disk takes writes again
        self._folder = folder
        self._changed = changed
        self._committing = Signal()
        self._work = Signal()
        self._queue: list[tuple[log.Head, bytes]] = []
        self._urgent = False
        self._writing: LogFile | None = None
        self._receipts: dict[bytes, int] = {}  # of unsealed batches, to their end offsets
        self._manifest_lock = trio.Lock()
        try:
            self._manifest = Manifest(folder / "manifest.db")
            self._recover()
        except (OSError, sqlite3.Error, ValueError, ShardUnavailable) as error:
            self._fail(f"it cannot be opened: {error}")

    def _recover(self) -> None:
        self.epoch, self.sealed, self.has_strays = self._manifest.progress()
        self.segments = self._manifest.segments()
        self.committed = self.end = self.sealed
        live = {path for segment in self.segments for path in segment.paths(self.segment_folder)}
        paths = sorted((self._folder / "log").glob("*.log"))
        leftovers = [path for path in self.segment_folder.iterdir() if path not in live]
        for path in paths:
            if int(path.stem) < self.sealed:
                leftovers.append(path)
                continue
            file = LogFile(path, self.end, closed=True)
            for head, size in log.recover(self.log_id, path, is_last=path == paths[-1]):
                if head.offset != self.end:
                    raise ShardUnavailable(f"the log lacks the events before {path}")
                self._admit(head)
                file.note(head, size)
            if file.size:
                self.files.append(file)
            else:
                leftovers.append(path)
        files.sync(self._folder / "log")
        self.committed = self.end
        for path in leftovers:  # of work that a crash interrupted
            files.remove(path)

    def check_readable(self) -> None:
        if self.failure:
            raise ShardUnavailable(f"shard {self.id} is out of service: {self.failure}")

    def check_writable(self) -> None:
        self.check_readable()
        if self.stall:
            raise DiskFull(f"shard {self.id} cannot write: {self.stall}")

    def end_of(self, receipt: bytes) -> int | None:
        """An offset at or past the end of the batch with this receipt, if it was appended."""
        if (end := self._receipts.get(receipt)) is not None:
            return end
        try:
            return self.sealed if not self.failure and self._manifest.has_receipt(receipt) else None
        except sqlite3.Error as error:
            raise ShardUnavailable(f"shard {self.id} cannot read its manifest: {error}") from None

    def append(self, batch: Batch, *, strays: bool = False) -> int:
        """Queue a batch, unless it is a repeat, and return the offset to wait for."""
        if batch.receipt and (end := self.end_of(batch.receipt)) is not None:
            return end
        head = log.Head(self.epoch, self.end, batch.arrival, batch.tags, batch.receipt, strays)
        self._admit(head)
        self._queue.append((head, batch.entries))
        self.queued_bytes += weight_of(head, len(batch.entries))
        self._work.notify()
        return self.end

    def _admit(self, head: log.Head) -> None:
        self.end = head.offset + head.count
        self.has_strays |= head.strays
        if head.receipt:
            self._receipts[head.receipt] = self.end

    async def wait_committed(self, offset: int) -> None:
        """Cancelling the wait does not cancel the write."""
        while self.committed < offset:
            self.check_readable()
            self.hurry()
            await self._committing.wait()

    def hurry(self) -> None:
        """Somebody waits for what is queued, so do not let more gather."""
        self._urgent = bool(self._queue)
        self._work.notify()

    async def run(self) -> None:
        """Write the queue, one sync for all that gathered during the last one."""
        while not self.failure:
            await self._work.until(lambda: self._queue)
            with trio.move_on_after(_LINGER_SECONDS):
                await self._work.until(lambda: self._urgent or self.queued_bytes >= _LINGER_BYTES)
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
        if not self.files or self.files[-1].closed:
            path = self._folder / "log" / log.file_name(self.committed)
            self.files.append(LogFile(path, self.committed))
        file = self._writing = self.files[-1]
        try:
            sizes = await trio.to_thread.run_sync(
                log.append, self.log_id, file.path, file.size, group
            )
        finally:
            self._writing = None
        for (head, entries), size in zip(group, sizes, strict=True):
            file.note(head, size)
            self.queued_bytes -= weight_of(head, len(entries))
        del self._queue[: len(group)]
        file.closed |= file.weight >= FILE_WEIGHT
        self.committed, self.written_at = file.end_offset, trio.current_time()
        self._committing.notify()
        self._changed.notify()

    def _fail(self, reason: str) -> None:
        logger.error("shard %s is out of service: %s", self.id, reason)
        self.failure = reason
        self._queue.clear()
        self.queued_bytes = 0
        self.files.clear()
        self._committing.notify()
        self._changed.notify()

    @property
    def unsealed_weight(self) -> int:
        return sum(file.weight for file in self.files)

    @property
    def events(self) -> int:
        return sum(segment.events for segment in self.segments) + self.committed - self.sealed

    @property
    def disk_bytes(self) -> int:
        return sum(s.disk_bytes for s in self.segments) + sum(file.size for file in self.files)

    def close_file(self) -> None:
        if self.files and self.files[-1].size:
            self.files[-1].closed = True

    def sealable_files(self) -> list[LogFile]:
        return [f for f in self.files if f.closed and not f.sealing and f is not self._writing]

    def view(self) -> ShardView:
        self.check_readable()
        tail = [piece for file in self.files for piece in file.ranges(self.log_id)]
        return ShardView(str(self.segment_folder), self.segments, tail)

    async def commit_seal(self, file: LogFile, segments: list[Segment]) -> None:
        """Put `segments` in the place of the oldest log file. The caller deletes that file."""
        progress = Progress(self.epoch, file.end_offset, self.has_strays)
        async with self._manifest_lock:
            commit = self._manifest.commit_seal
            await trio.to_thread.run_sync(commit, segments, progress, file.receipts)
            self.segments = [*self.segments, *segments]
            self.files = [other for other in self.files if other is not file]
            self.sealed = file.end_offset
            for receipt in file.receipts:
                self._receipts.pop(receipt.key, None)
        self._changed.notify()

    async def commit_swap(self, removed: list[Segment], added: list[Segment]) -> None:
        async with self._manifest_lock:
            await trio.to_thread.run_sync(self._manifest.commit_swap, removed, added)
            self.segments = [segment for segment in self.segments if segment not in removed] + added
        self._changed.notify()

    def close(self) -> None:
        if hasattr(self, "_manifest"):
            self._manifest.close()
