"""What a shard's manifest says, held in memory, and the steps that change both."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.signal import Signal
from droonga_py.shard.log_file import LogFile
from droonga_py.shard.outbox import Outbox
from droonga_py.store.manifest import Manifest, Progress, Receipt
from droonga_py.store.sources import Sealed, Segment, Tombstones


class Ledger:
    """Memory changes after the manifest has, with no checkpoint before the caller goes on."""

    def __init__(self, outbox: Outbox, changed: Signal) -> None:
        self.progress = Progress()
        self.segments: list[Segment] = []
        self._outbox = outbox
        self._changed = changed
        self._manifest: Manifest | None = None
        self._lock = trio.Lock()

    def open(self, path: Path) -> None:
        self._manifest = Manifest(path)
        self.progress, self.segments = self._manifest.progress(), self._manifest.segments()
        for offset, batch in self._manifest.outbox():
            self._outbox.add(offset, batch)

    def close(self) -> None:
        if self._manifest:
            self._manifest.close()
            self._manifest = None

    @property
    def is_changing(self) -> bool:
        return self._lock.locked()

    @property
    def rows(self) -> int:
        """Of the segments, the deleted ones included."""
        return sum(segment.events for segment in self.segments)

    def paths(self, folder: Path) -> Iterator[Path]:
        yield from (path for segment in self.segments for path in segment.paths(folder))
        yield from (folder / tombstones.name for tombstones in self.progress.tombstones)

    def receipt(self, key: bytes) -> Receipt | None:
        return self._manifest.receipt(key) if self._manifest else None

    @contextlib.asynccontextmanager
    async def _changing(self) -> AsyncIterator[Manifest]:
        async with self._lock:
            if self._manifest is None:
                raise ShardUnavailable("the shard is closed")
            yield self._manifest
        self._changed.notify()

    async def seal(self, file: LogFile, sealed: Sealed, deleted: int, outgoing_since: int) -> None:
        async with self._changing() as manifest:
            old = self.progress
            progress = replace(
                old,
                sealed=file.end_offset,
                strays=old.strays or file.has_strays,
                deleted=min(deleted, file.end_offset),
                tombstones=(*old.tombstones, *sealed.tombstones),
                hidden=old.hidden + sum(one.count for one in sealed.tombstones),
            )
            outgoing = self._outbox.within(file.offsets)
            await trio.to_thread.run_sync(
                manifest.commit_seal, progress, sealed, file.receipts, outgoing, outgoing_since
            )
            self.progress, self.segments = progress, [*self.segments, *sealed.segments]

    async def swap(self, removed: list[Segment], added: list[Segment]) -> None:
        """The rows that are not among the `added` must be deleted ones, if any are."""
        dropped = sum(s.events for s in removed) - sum(s.events for s in added)
        async with self._changing() as manifest:
            progress = replace(self.progress, hidden=max(self.progress.hidden - dropped, 0))
            await trio.to_thread.run_sync(manifest.commit_swap, progress, removed, added)
            self.progress = progress
            self.segments = [segment for segment in self.segments if segment not in removed] + added

    async def sweep(self, removed: Sequence[Tombstones], added: Sequence[Tombstones]) -> None:
        """No merge has run since the sweep began, so every tombstone now names a row."""
        async with self._changing() as manifest:
            kept = (*added, *(one for one in self.progress.tombstones if one not in removed))
            progress = replace(self.progress, tombstones=kept, hidden=sum(t.count for t in kept))
            await trio.to_thread.run_sync(manifest.commit_swap, progress, (), ())
            self.progress = progress

    async def deliver(self, offsets: set[int]) -> None:
        async with self._changing() as manifest:
            end = max(max(offsets) + 1, self.progress.delivered)
            progress = replace(self.progress, delivered=self._outbox.first_except(offsets, end))
            await trio.to_thread.run_sync(manifest.commit_delivery, progress, offsets)
            self.progress = progress
            self._outbox.remove(offsets)

    async def purge(self, end: int) -> None:
        async with self._changing() as manifest:
            progress = replace(self.progress, purged=end)
            await trio.to_thread.run_sync(manifest.commit_purge, progress)
            self.progress = progress
