"""Every answer equals a plain Python evaluation, however the events are laid out."""

import random

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from droonga_py.model.events import format_event_id
from tests.nodes import event_time
from tests.queries import strategies
from tests.queries.checks import check_collect, check_search
from tests.queries.model import Event
from tests.stores import small_store


def entry(event):
    return msgpack.packb([event_time(event.time), event.record])


@given(st.data())
def test_any_mix_of_tail_segments_indexes_and_spills(data):
    layout = {
        "shards": data.draw(st.integers(1, 2)),
        "span": data.draw(st.sampled_from([None, 4 * strategies.HOUR, strategies.HOUR // 4])),
        "columns": data.draw(st.sampled_from([256, 2])),
        "paths": data.draw(st.sampled_from([1024, 3])),
    }
    batches = data.draw(
        st.lists(st.lists(strategies.events, min_size=1, max_size=16), min_size=1, max_size=4)
    )
    with small_store(**layout) as store:
        events, places = [], []
        for batch in batches:
            shard = store.shards[data.draw(st.integers(0, len(store.shards) - 1))]
            places += [(e.time, shard.log_id, shard.end + n) for n, e in enumerate(batch)]
            events += batch
            shard.append([event.tag for event in batch], list(map(entry, batch)))
            data.draw(st.sampled_from([shard.merge, shard.seal, lambda: None]))()
        stored = [(format_event_id(*place[1:]), places.index(place)) for place in sorted(places)]

        for _ in range(4):
            check_search(data, store.call, events, stored)
            check_collect(data, store.call, events)


PARTITIONS = {
    "one": "{}",
    "hourly": "{time: 1h}",
    "spread": "{shards: 3}",
    "hashed": "{hash: user, shards: 4}",
    "nested": "{time: 2h, hash: a.b, shards: 3}",
    "text": "{hash: message, shards: 2}",
}


def random_events(count, seed):
    rng = random.Random(seed)
    scalars = [*strategies.STRINGS, *strategies.NUMBERS, True, None]

    def value(depth):
        kind = rng.random() if depth < 2 else 0
        if kind < 0.75:
            return rng.choice(scalars)
        return [value(depth + 1) for _ in range(2)] if kind < 0.85 else record(depth + 1)

    def record(depth):
        return {key: value(depth) for key in rng.sample(strategies.KEYS, rng.randrange(5))}

    times = [strategies.START + rng.randrange(25) * strategies.HOUR // 4 for _ in range(count)]
    return [Event(time, "app.web", record(0) | {"n": -1000 - n}) for n, time in enumerate(times)]


@pytest.fixture(scope="module")
def filled(start_shared_node):
    datasets = "".join(f"  {name}: {{partition: {value}}}\n" for name, value in PARTITIONS.items())
    routes = "".join(f"  - {{match: {name}, dataset: {name}}}\n" for name in PARTITIONS)
    node = start_shared_node(f"datasets:\n{datasets}routes:\n{routes}")
    events = random_events(300, seed=1)
    with node.connect() as client:
        for start in range(0, len(events), 5):
            for name in PARTITIONS:
                client.store(name, map(entry, events[start : start + 5]))
            if start in (100, 200):
                client.call("system.flush")
        yield client, events


@pytest.mark.parametrize("dataset", PARTITIONS)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_a_real_node_under_each_partitioning(filled, dataset, data):
    client, events = filled
    events = [Event(event.time, dataset, event.record) for event in events]

    def call(type, body):
        return client.call(type, body, dataset)

    everything = call("search", {"order": "oldest", "limit": 1000})["events"]
    stored = [(event["id"], -1000 - event["record"]["n"]) for event in everything]
    assert sorted(number for _, number in stored) == list(range(len(events)))
    assert [events[number].time for _, number in stored] == sorted(e.time for e in events)

    check_search(data, call, events, stored)
    check_collect(data, call, events)
