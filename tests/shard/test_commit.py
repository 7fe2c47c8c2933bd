"""The store in this process, where syncs can be counted, delayed and failed."""

import contextlib
import errno
import os
import threading

import pytest
import trio
import trio.testing

from droonga_py.catalog.schema import Catalog, Dataset, Partition
from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import Batch
from droonga_py.shard import admission
from droonga_py.shard import jobs as jobs_module
from droonga_py.shard import keeper as keeper_module
from droonga_py.shard.store import Store, Write
from droonga_py.store.folder import open_folder
from droonga_py.store.sources import Segment


class Syncs:
    """Stands for fdatasync, and holds each call until it is let through."""

    def __init__(self):
        self.count = 0
        self.allowed = threading.Event()
        self.error = None

    def __call__(self, descriptor):
        self.count += 1
        assert self.allowed.wait(60)
        if self.error:
            raise self.error


@pytest.fixture
def syncs(monkeypatch):
    monkeypatch.setattr(os, "fdatasync", Syncs(), raising=False)
    return os.fdatasync


@contextlib.asynccontextmanager
async def running_store(path):
    with open_folder(path) as folder, trio.fail_after(15):
        async with trio.open_nursery() as nursery:
            with contextlib.closing(Store(folder, nursery)) as store:
                await store.apply(Catalog(datasets={"logs": Dataset()}))
                yield store
                nursery.cancel_scope.cancel()


async def commit(store, receipt=None, dataset="logs", done=None):
    write, batch = Write(), Batch([("a", 1)], b"\x92\x01\x80", receipt)
    await store.append(dataset, batch, write, patient=True)
    await write.committed()
    if done is not None:
        done.append(receipt)


async def test_writers_share_a_sync_and_none_is_acked_before_it(tmp_path, syncs):
    done = []
    async with running_store(tmp_path) as store:
        (shard,) = store.dataset("logs").shards
        async with trio.open_nursery() as writers:
            writers.start_soon(commit, store, b"first", "logs", done)
            await trio.testing.wait_all_tasks_blocked(0.05)
            for receipt in (b"first", *(b"%d" % n for n in range(200))):
                writers.start_soon(commit, store, receipt, "logs", done)
            await trio.testing.wait_all_tasks_blocked(0.05)
            early = (list(done), shard.view().tail)
            syncs.allowed.set()

    assert early == ([], [])  # not even the resend, whose first copy is still on its way
    assert (len(done), shard.events, syncs.count) == (202, 201, 2)


async def test_a_failed_sync_is_never_acked_or_trusted_again(tmp_path, syncs):
    syncs.allowed.set()
    async with running_store(tmp_path) as store:
        await commit(store, b"1")
        syncs.error = OSError(errno.EIO, "Input/output error")
        with pytest.raises(ShardUnavailable):
            await commit(store, b"2")
        syncs.error = None
        with pytest.raises(ShardUnavailable):
            await commit(store, b"2")

    async with running_store(tmp_path) as store:
        await commit(store, b"2")
        assert store.dataset("logs").shards[0].events == 2


async def test_a_resend_that_overtakes_its_original_across_a_repartition(tmp_path, monkeypatch):
    async with running_store(tmp_path) as store:
        async with trio.open_nursery() as writers:
            with monkeypatch.context() as patch:
                patch.setattr(admission, "_QUEUED_WEIGHT", 0)
                writers.start_soon(commit, store, b"1")
                await trio.testing.wait_all_tasks_blocked()
                await store.apply(Catalog(datasets={"logs": Dataset(Partition(shards=2))}))
                await trio.testing.wait_all_tasks_blocked()
            await commit(store, b"1")

        assert sum(shard.events for shard in store.dataset("logs").shards) == 1


async def test_the_log_of_a_removed_dataset_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "NODE_BACKLOG", 1)
    async with running_store(tmp_path) as store:
        await commit(store)
        await store.apply(Catalog(datasets={"other": Dataset()}))
        await commit(store, dataset="other")


async def test_a_catalog_that_cannot_be_stored_leaves_no_shards_behind(tmp_path):
    async with running_store(tmp_path) as store:
        before = set(store.folder.shards.iterdir())
        (tmp_path / "state.json.new").mkdir()
        with pytest.raises(ShardUnavailable):
            await store.apply(Catalog(datasets={"other": Dataset(Partition(shards=3))}))
        assert set(store.folder.shards.iterdir()) == before


class HungPool:
    def __init__(self):
        self.merging = trio.Event()

    async def call(self, function, *arguments):
        if function.endswith(":merge"):
            self.merging.set()
        await trio.sleep_forever()


async def test_a_seal_that_hangs_is_reported_and_stops_no_merge(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs_module, "_JOB_SECONDS", 0.01)
    monkeypatch.setattr(keeper_module, "FILE_WEIGHT", 1)
    async with running_store(tmp_path) as store, trio.open_nursery() as nursery:
        await commit(store)
        store.dataset("logs").shards[0].close_file()
        small = [Segment(name, 1, 2**62, 2**62, 0, 0, 1, 1, "", None) for name in "ab"]
        await store.dataset("_errors").shards[0].ledger.swap([], small)
        keeper = keeper_module.Keeper(store, pool := HungPool(), merges=1)
        nursery.start_soon(keeper.run)
        await pool.merging.wait()
        assert any("a seal" in text and "took more" in text for text in keeper.problems.values())
        nursery.cancel_scope.cancel()


async def test_many_shards_sync_unawaited_events_less_often(tmp_path, syncs):
    syncs.allowed.set()
    async with running_store(tmp_path) as store:
        await store.apply(Catalog(datasets={"logs": Dataset(Partition(shards=100))}))
        ends, write = trio.current_time() + 1, Write()
        while trio.current_time() < ends:
            await store.append("logs", Batch([("a", 1)], b"\x92\x01\x80"), write, patient=True)
        assert 0 < syncs.count <= 400
