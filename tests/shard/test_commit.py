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
from droonga_py.shard import store as store_module
from droonga_py.shard.store import Store, Write
from droonga_py.store.folder import open_folder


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
                patch.setattr(store_module, "_QUEUED_BYTES", 0)
                writers.start_soon(commit, store, b"1")
                await trio.testing.wait_all_tasks_blocked()
                await store.apply(Catalog(datasets={"logs": Dataset(Partition(shards=2))}))
                await trio.testing.wait_all_tasks_blocked()
            await commit(store, b"1")

        assert sum(shard.events for shard in store.dataset("logs").shards) == 1


async def test_the_log_of_a_removed_dataset_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "NODE_BACKLOG", 1)
    async with running_store(tmp_path) as store:
        await commit(store)
        await store.apply(Catalog(datasets={"other": Dataset()}))
        await commit(store, dataset="other")
