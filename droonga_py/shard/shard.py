"""A shard: an ordered log, and the segments that its older part has become."""

import contextlib
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import trio

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import Batch
from droonga_py.model.signal import Signal
from droonga_py.shard.keyed import KeyedRecords
from droonga_py.shard.ledger import Ledger
from droonga_py.shard.log_file import LogFile, receipt_of
from droonga_py.shard.log_writer import Backlog, LogWriter
from droonga_py.shard.outbox import Outbox
from droonga_py.store import files, log, records
from droonga_py.store.manifest import Receipt, create_manifest
from droonga_py.store.sources import Sealed, ShardView

_NEW_RECEIPTS = 4096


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


class Shard(LogWriter):
    def __init__(self, folder: Path, changed: Signal, backlog: Backlog, *, keyed: bool) -> None:
        """A shard that cannot be opened exists all the same, with a `failure`."""
        super().__init__(folder, changed, backlog)
        self.segment_folder = folder / "segments"
        self.outbox = Outbox(self.log_id)
        self.ledger = Ledger(self.outbox, changed)
        self.records: KeyedRecords | None = None
        self.deleted = self.erased = 0  # the ends of the last delete, and of the last by offsets
        self.has_strays = False
        self.erasing = trio.Lock()  # so that no two deletes count the same event
        self.records_lock = trio.Lock()  # of the worker that writes to `records.db`
        self.jobs = 0  # how many workers may be writing to its folder
        self._holds = 0
        self._receipts: dict[bytes, Receipt] = {}  # of unsealed batches
        self._new_receipts: set[bytes] = set()  # not in the manifest; a call asks, then appends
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
        unknown = [path for path in self.segment_folder.iterdir() if path not in live]
        for path in unknown + self._recover_log(self.sealed):  # of work that a crash interrupted
            files.remove(path)

    def _fail(self, reason: str) -> None:
        self.outbox.clear()
        super()._fail(reason)

    def _receipt(self, key: bytes) -> Receipt | None:
        if (found := self._receipts.get(key)) or self.failure or key in self._new_receipts:
            return found
        try:
            found = self.ledger.receipt(key)
        except sqlite3.Error as error:
            raise ShardUnavailable(f"shard {self.id} cannot read its manifest: {error}") from None
        if found is None:
            if len(self._new_receipts) == _NEW_RECEIPTS:
                self._new_receipts.clear()
            self._new_receipts.add(key)
        return found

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
        self._enqueue(head, batch.entries)
        return self.end

    def _admit(self, head: log.Head, entries: bytes | memoryview) -> None:
        if (self.records and self.records.note(head, entries)) or head.erases:
            self.deleted = head.end
        if head.erases:
            self.erased = head.end
        self.has_strays |= head.strays
        if head.receipt:
            self._new_receipts.discard(head.receipt)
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
