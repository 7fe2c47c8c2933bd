"""Emits wait in the store until they are delivered, and datasets go or change safely."""

import time

import pytest
import trio

from droonga_py.catalog.schema import Catalog, Dataset, Partition
from droonga_py.model.errors import Busy, CatalogError, UnknownDataset
from droonga_py.model.events import Batch, Emit
from droonga_py.model.times import UNITS
from droonga_py.node.status import is_settled
from droonga_py.shard import admission
from droonga_py.shard.store import Write
from tests.keyed.local import running

CATALOG = Catalog(datasets={"users": Dataset(key="id"), "logs": Dataset()})


def emitting(body):
    return (Emit("add", None, body, 1),)


async def test_an_emit_outlasts_seals_and_crashes_until_it_is_delivered(tmp_path):
    async with running(tmp_path, CATALOG) as local:
        for body in (b"1", b"2"):
            await local.add("users", [{"id": 1}], emits=emitting(body))
        await local.keeper.flush()
        await local.add("users", [{"id": 1}], emits=emitting(b"3"))
        first, _, _ = await local.store.outgoing()
        await local.store.delivered([first])
        assert not local.keeper.is_idle()

    async with running(tmp_path, Catalog()) as local:  # even if its dataset has left the catalog
        items = await local.store.outgoing()
        assert [item.batch.emits[0].body for item in items] == [b"2", b"3"]
        await local.store.delivered(items)

    async with running(tmp_path, CATALOG) as local:
        assert not local.store.has_outgoing


async def test_only_outside_writers_to_a_sending_shard_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "_OUTBOX_BYTES", 1)
    async with running(tmp_path, CATALOG) as local:
        await local.add("users", [{"id": 1}], emits=emitting(b""))
        await local.add("logs", [{}])
        shards = local.store.dataset("users").shards
        await local.store.wait_for_room(shards, patient=True, internal=True)
        with trio.move_on_after(0.1) as waiting:
            await local.add("users", [{"id": 2}])
        assert waiting.cancelled_caught
        await local.store.delivered(await local.store.outgoing())
        await local.add("users", [{"id": 2}])


async def test_full_outboxes_refuse_calls_but_not_the_writes_that_drain_them(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "_OUTBOX_LIMIT", 1)
    async with running(tmp_path, CATALOG) as local:
        await local.add("logs", [{}], emits=emitting(b""))
        shards = local.store.dataset("logs").shards
        with pytest.raises(Busy):
            await local.store.wait_for_room(shards, patient=True, internal=True)
        batch, write = Batch([("a", 1)], b"\x92\x01\x80"), Write()
        await local.store.append("logs", batch, write, patient=True, internal=True)
        await write.committed()
        assert shards[0].events == 2


async def test_a_deliverys_receipt_lasts_while_it_may_be_repeated(tmp_path):
    yesterday, outside, internal = time.time_ns() - UNITS["d"], b"o" * 16, b"i" * 17
    async with running(tmp_path, CATALOG) as local:
        (logs,) = local.store.dataset("logs").shards

        async def kept():
            for _ in range(2):
                await local.add("logs", [{}])
                await local.keeper.flush()
            return [receipt for receipt in (outside, internal) if logs.end_of(receipt)]

        await local.add("users", [{"id": 1}], emits=emitting(b""), arrival=yesterday)
        for receipt in (outside, internal):
            await local.add("logs", [{}], receipt=receipt, arrival=yesterday)
        assert await kept() == [internal]
        await local.store.delivered(await local.store.outgoing())
        assert await kept() == []


async def test_a_delete_is_unsettled_while_an_earlier_emit_waits(tmp_path):
    async with running(tmp_path, CATALOG) as local:
        await local.add("users", [{"id": 1}], emits=emitting(b"secret"))
        await local.delete_keys("users", ["1"])
        await local.keeper.flush()
        assert not is_settled(local.store)
        await local.store.delivered(await local.store.outgoing())
        await local.settle()


@pytest.mark.parametrize("name", ["users", "logs"])
async def test_a_record_without_entries(tmp_path, name):
    async with running(tmp_path, CATALOG) as local:
        (shard,), write = local.store.dataset(name).shards, Write()
        local.store.append_to(shard, Batch([], b"", b"r", reply=b"\x07"), write)
        await write.committed()
        for _ in ("unsealed", "sealed"):
            assert (await local.search(name), shard.events) == ([], 0)
            assert shard.reply_for(b"r") == b"\x07"
            await local.keeper.flush()


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("users", Dataset(key="name")),
        ("users", Dataset(Partition(shards=2), key="id")),
        ("users", Dataset()),
        ("logs", Dataset(key="id")),
    ],
)
async def test_a_key_changes_only_while_there_is_no_data(tmp_path, name, changed):
    other = Catalog(datasets={name: changed})
    async with running(tmp_path, CATALOG) as local:
        await local.store.apply(other)
        await local.store.apply(CATALOG)
        await local.add(name, [{"id": 1}])

    async with running(tmp_path, Catalog()) as local:
        with pytest.raises(CatalogError, match="holds data"):
            await local.store.apply(other)
        await local.store.drop(name, Catalog())
        await local.store.apply(other)
        assert await local.search(name) == []


async def test_a_drop_amid_writes_and_queries(tmp_path):
    async def keep_using(local):
        with pytest.raises(UnknownDataset):
            while True:
                await local.add("users", [{"id": 1}])
                await local.search("users")

    async with running(tmp_path, CATALOG) as local:
        (shard,) = local.store.dataset("users").shards
        async with trio.open_nursery() as users:
            for _ in range(4):
                users.start_soon(keep_using, local)
            await trio.sleep(0.3)
            await local.store.drop("users", Catalog())
        await local.settle()
        assert not shard.folder.exists()
        assert not local.keeper.problems
