"""Any mix of writes, deletes, upkeep and crashes leaves what a dict and a list would hold."""

import queue
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
import trio
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from droonga_py.catalog.schema import Catalog, Dataset, Partition
from droonga_py.columns import jobs, parquet
from droonga_py.model.values import pack
from tests.keyed.files import files_holding
from tests.keyed.local import TEXT, running

KEYS = [str(number) for number in range(8)]
keys = st.lists(st.sampled_from(KEYS), min_size=1, max_size=6)
colours = st.sampled_from(["red", "green", "blue"])


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(parquet, "_BLOCK_ROWS", 3)
    monkeypatch.setattr(jobs, "INDEX_FROM_BYTES", 400)


def by_mark(records):
    return sorted(records, key=lambda record: record["mark"])


class Storing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp())
        self.users, self.logs = {}, []
        self.versions = {}  # every mark that a key has had
        self.doomed = set()  # marks that must leave the disk
        self.marks = (f"mark{number}x" for number in range(10**6))
        self.thread = None

    @initialize(shards=st.integers(1, 2))
    def start(self, shards):
        self.shards = shards
        datasets = {
            "users": Dataset(Partition(shards=shards), key="id", text=TEXT),
            "logs": Dataset(Partition(hash="id", shards=shards), text=TEXT),
        }
        started = queue.Queue()

        async def serve():
            async with running(self.path, Catalog(datasets=datasets)) as local:
                started.put((local, trio.lowlevel.current_trio_token(), stop := trio.Event()))
                await stop.wait()

        self.thread = threading.Thread(target=trio.run, args=(serve,))
        self.thread.start()
        self.local, self.token, self.stopping = started.get(timeout=60)

    def stop(self):
        self.token.run_sync_soon(self.stopping.set)
        self.thread.join()

    def teardown(self):
        if self.thread:
            self.stop()
        shutil.rmtree(self.path)

    def do(self, function, *arguments):
        return trio.from_thread.run(function, *arguments, trio_token=self.token)

    def made(self, keys, colour):
        marks = zip(keys, self.marks, strict=False)
        return [{"id": key, "mark": mark, "message": f"{colour} {mark}"} for key, mark in marks]

    def keep(self, records):
        for record in records:
            self.users[record["id"]] = record
            self.versions.setdefault(record["id"], set()).add(record["mark"])

    def forget(self, keys):
        for key in keys:
            del self.users[key]
            self.doomed |= self.versions.pop(key)

    @rule(keys=keys, colour=colours)
    def add(self, keys, colour):
        users, events = self.made(keys, colour), self.made(keys, colour)
        self.do(self.local.add, "users", users)
        self.do(self.local.add, "logs", events)
        self.keep(users)
        self.logs += events

    @rule(keys=st.lists(st.sampled_from(KEYS)), colour=colours)
    def replace(self, keys, colour):
        if self.shards == 1:
            records = self.made(keys, colour)
            self.do(self.local.data.replace_records, "users", keys, list(map(pack, records)))
            self.users.clear()
            self.keep(records)

    @rule(keys=keys)
    def delete_keys(self, keys):
        present = self.users.keys() & keys
        assert self.do(self.local.delete_keys, "users", keys) == len(present)
        self.forget(present)

    @rule(colour=colours)
    def delete_users(self, colour):
        matching = [key for key, record in self.users.items() if colour in record["message"]]
        assert self.do(self.local.delete, "users", colour) == len(matching)
        self.forget(matching)

    @rule(colour=colours)
    def delete_events(self, colour):
        matching = [record for record in self.logs if colour in record["message"]]
        assert self.do(self.local.delete, "logs", colour) == len(matching)
        self.logs = [record for record in self.logs if record not in matching]
        self.doomed |= {record["mark"] for record in matching}

    @rule(colour=colours | st.just("*"))
    def search(self, colour):
        for name, records in (("users", self.users.values()), ("logs", self.logs)):
            expected = [r for r in records if colour == "*" or colour in r["message"]]
            assert by_mark(self.do(self.local.search, name, colour)) == by_mark(expected)
        self.do(self.local.data.catch_up)
        sizes = [self.local.data.size(name)["events"] for name in ("users", "logs")]
        assert sizes == [len(self.users), len(self.logs)]

    @rule()
    def settle(self):
        self.do(self.local.settle)
        self.stop()  # closing a file of SQLite's would drop this process's locks on it
        assert [path for mark in self.doomed for path in files_holding(self.path, mark)] == []
        self.doomed.clear()
        self.start(self.shards)

    @rule()
    def lose_a_job(self):
        self.local.jobs.losses = 1

    @rule()
    def crash(self):
        self.stop()
        self.start(self.shards)

    @invariant()
    def finds(self):
        assert self.do(self.local.find, "users", KEYS) == list(map(self.users.get, KEYS))


TestStoring = Storing.TestCase
TestStoring.settings = settings(
    max_examples=settings.default.max_examples // 5, stateful_step_count=30
)
