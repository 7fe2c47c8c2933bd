"""Map and reduce give what plain Python gives, however events are stored and work is shared."""

import json
from collections import defaultdict
from types import SimpleNamespace
from unittest import mock

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from droonga_py.catalog.schema import Dataset
from droonga_py.model.errors import TooLarge
from droonga_py.model.fields import lookup
from droonga_py.plugin.work import Function
from droonga_py.query.parser import parse_query
from droonga_py.query.plans import Selection, SortKey
from droonga_py.runtime import map_reduce, map_reduce_input, map_reduce_job
from droonga_py.runtime.loaded import Bound
from droonga_py.runtime.map_reduce_job import Job
from droonga_py.store.sources import ShardView
from tests.nodes import event_time
from tests.queries import model, strategies
from tests.stores import small_store

pytestmark = pytest.mark.usefixtures("unwatched")


@pytest.fixture(scope="module")
def unwatched():
    """The real guard would limit the test runner's memory, and take its alarm."""
    with mock.patch.object(map_reduce, "watched", mock.MagicMock()):
        yield


def whole(event):
    yield (event.tag, event.time), [json.dumps(event.record, sort_keys=True)]


def joined(key, lists):
    return sorted(item for one in lists for item in one)


def present(batch):
    for row in batch.to_pylist():
        yield from (((row["_tag"], name), 1) for name in ("a", "a.b") if row[name] is not None)


def pairs(event):
    return event.record["pairs"]


LOADED = SimpleNamespace(
    functions={
        f.__name__: Bound(Function(f.__name__, f), f) for f in (whole, joined, present, pairs)
    }
)


def run(store, job, selection=Selection(), workers=1):  # noqa: B008  # it is frozen
    views = [ShardView(shard.folder, shard.segments, shard.tail) for shard in store.shards]
    states = {}
    with mock.patch.object(map_reduce_job, "_TASK_EVENTS", range(1, 9)):
        for number, task in enumerate(map_reduce_job.tasks_of(views, selection, workers)):
            lane = number % workers
            states[lane] = map_reduce.advance(LOADED, job, selection, task.views, states.get(lane))
    return map_reduce.finish(LOADED, job, list(states.values()))


def as_dict(rows):
    return {tuple(row["key"]): row["value"] for row in rows}


@given(st.lists(st.lists(strategies.events, min_size=1, max_size=8), max_size=5), st.data())
def test_any_partitioning(chunks, data):
    shards, workers = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 3))
    query = data.draw(st.just(("all",)) | strategies.queries)
    since, until = data.draw(strategies.periods)
    since, until, text = since or 0, until or 2**62, Dataset().text
    selection = Selection(parse_query(model.spell(query), text), text, since, until)
    records, counts = defaultdict(list), defaultdict(int)
    for event in (event for chunk in chunks for event in chunk):
        if model.matches(query, event) and since <= event.time < until:
            ((key, value),) = whole(event)
            records[key] = joined(key, [records[key], value])
            for name in ("a", "a.b"):
                if json.dumps(lookup(event.record, name)) not in ("null", "NaN", "Infinity"):
                    counts[event.tag, name] += 1

    with (
        small_store(shards, columns=data.draw(st.sampled_from([2, 256]))) as store,
        mock.patch.object(map_reduce, "_REDUCE_AFTER_EVENTS", 2),
        mock.patch.object(map_reduce_input, "_RECORDS_AT_ONCE", 2),
    ):
        for chunk in chunks:
            shard = store.shards[data.draw(st.integers(0, shards - 1))]
            entries = [msgpack.packb([event_time(event.time), event.record]) for event in chunk]
            shard.append([event.tag for event in chunk], entries)
            data.draw(st.sampled_from([shard.seal, shard.merge, lambda: None]))()
        assert as_dict(run(store, Job("whole", reduce="joined"), selection, workers)) == records
        by_batch = Job(collect="present", fields=("a", "a.b:text"), reduce="sum")
        assert as_dict(run(store, by_batch, selection, workers)) == counts


def rows_from(given_pairs, **job):
    with small_store(2) as store:
        for number, pair in enumerate(given_pairs):
            store.shards[number % 2].append(["app"], [msgpack.packb([1, {"pairs": [pair]}])])
        rows = run(store, Job("pairs", **{"reduce": "sum"} | job), workers=2)
    return [(row["key"], row["value"]) for row in rows]


def test_keys_are_one_if_they_are_equal_as_json():
    keys = [1.0, True, None, "1", 1, [1.0, True], [1, 1], float("nan"), [1, True], 0.5]
    assert repr(rows_from([(key, 1) for key in keys])) == repr(
        [(0.5, 1), (1, 2), ("1", 1), ([1, 1], 1), ([1, True], 2), (True, 1), (None, 2)]
    )


@pytest.mark.parametrize(
    ("values", "column", "order"),
    [([2, 3.5, 2, 1], "value", "ba"), ([None, "x", 2, 9], "value", "bd"),
     ([{"n": 1}, {}, {"n": 5}, {"n": 1}], "value.n", "ca")],
)  # fmt: skip
def test_sorting_puts_ties_in_the_order_of_keys_and_null_last(values, column, order):
    given_pairs = zip("abcd", values, strict=True)
    rows = rows_from(given_pairs, reduce="max", sort=(SortKey(column, True),), limit=2)
    assert "".join(key for key, _ in rows) == order


@pytest.mark.parametrize(
    "limit", ["map_reduce.MAX_KEYS", "map_reduce.MAX_STATE_BYTES", "map_reduce_rows.MAX_ROWS"]
)
def test_too_much(limit):
    with mock.patch(f"droonga_py.runtime.{limit}", 2), pytest.raises(TooLarge):
        rows_from([(number, 1) for number in range(3)])
