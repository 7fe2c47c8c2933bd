"""The log, the seal and merge jobs and the engine in this process, with their sizes shrunk.

A few events then make many blocks, indexes, Bloom filters and spilled columns.
"""

import contextlib
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import msgspec
import trio

from droonga_py.builtin import PLUGINS
from droonga_py.catalog.schema import Dataset
from droonga_py.columns import builder, decode, entries, jobs, parquet, shred
from droonga_py.engine import collect, search
from droonga_py.model.messages import Message
from droonga_py.plugin import Caller, Request
from droonga_py.plugin.registry import Registry
from droonga_py.store import log
from droonga_py.store.sources import LogRange, SegmentRules, ShardView

COMMANDS = Registry(PLUGINS).commands


class SmallShard:
    def __init__(self, folder, log_id, span):
        self.folder = folder
        self.log_id = log_id
        self.rules = SegmentRules(span, Dataset().text)
        self.segments, self.tail, self.end = [], [], 0

    def append(self, tags, entries):
        path = Path(self.folder, f"{uuid.uuid4()}.log")
        head = log.Head(1, self.end, 1, [(tag, 1) for tag in tags], None)
        (size,) = log.append(self.log_id, path, 0, [(head, b"".join(entries))])
        self.tail.append(LogRange(self.log_id, str(path), 0, size))
        self.end += len(entries)

    def seal(self):
        if self.tail:
            job = uuid.uuid4().hex
            self.segments += jobs.seal(
                self.folder, job, self.rules, self.tail, self.end, set()
            ).segments
            self.tail = []

    def merge(self):
        self.seal()
        if self.segments:
            self.segments = jobs.merge(self.folder, uuid.uuid4().hex, self.rules, self.segments, ())


class SmallStore:
    def __init__(self, folder, shards, span):
        self.shards = [SmallShard(folder, log_id, span) for log_id in range(shards)]
        self.data = self

    def dataset(self, name):
        return Dataset()

    async def scan(self, dataset, selection, function, plan, **options):
        views = [ShardView(shard.folder, shard.segments, shard.tail) for shard in self.shards]
        run = search.search if function.endswith("search") else collect.collect
        return run(views, selection, plan), []

    def call(self, type, body):
        command = COMMANDS[type]
        body = msgspec.convert(body, command.body)
        return trio.run(
            command.run, Request(body, Message(type, dataset="logs"), Caller(""), self, None, None)
        )


@contextlib.contextmanager
def small_store(shards=1, span=None, *, columns=256, paths=1024):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(parquet, "_BLOCK_ROWS", 3),
        mock.patch.object(parquet, "_SAMPLE_ROWS", 3),
        mock.patch.object(parquet, "_IDENTIFIERS", 0.7),
        mock.patch.object(jobs, "INDEX_FROM_BYTES", 0),
        mock.patch.object(entries, "_LEARN_FROM_RECORDS", 1),
        mock.patch.object(builder, "MAX_COLUMNS", columns),
        mock.patch.object(shred, "_MAX_PATHS", paths),
        mock.patch.object(collect, "_MERGE_FROM_BYTES", 2000),
    ):
        decode._reader_of.cache_clear()
        yield SmallStore(folder, shards, span)
