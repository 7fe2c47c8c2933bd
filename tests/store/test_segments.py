"""How seals and merges lay events out."""

import math
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from droonga_py.columns.column import Key, Kind, Part
from droonga_py.columns.parquet import ParquetFile
from droonga_py.model.times import UNITS
from droonga_py.model.values import pack
from droonga_py.shard.merge_policy import TARGET_BYTES, next_merge
from droonga_py.store.sources import INDEX_FROM_BYTES, Segment, SegmentRules
from tests.stores import small_store

DAY = 86_400
RULES = SegmentRules(None, ("message",))


def test_a_seal_gives_each_of_a_few_days_its_own_file():
    with small_store(span=UNITS["d"]) as store:
        (shard,) = store.shards
        shard.append(["t"] * 30, [pack([1 + n % 3 * DAY, {}]) for n in range(30)])
        shard.seal()
        assert [(s.events, s.last_time - s.first_time) for s in shard.segments] == [(10, 0)] * 3


def test_a_seal_over_thousands_of_days_writes_few_files():
    with small_store(span=UNITS["d"]) as store:
        (shard,) = store.shards
        days = [*range(3000), *[7] * 1000]
        shard.append(["t"] * len(days), [pack([1 + day * DAY, {}]) for day in days])
        shard.seal()
        assert sorted(segment.events for segment in shard.segments) == [1001, 2999]


def test_bloom_filters_rule_out_blocks_but_never_the_right_one():
    ids = [str(uuid.UUID(int=n * 2**100 + n)) for n in range(300)]
    with small_store() as store:
        (shard,) = store.shards
        shard.append(["t"] * len(ids), [pack([1, {"id": one}]) for one in ids])
        shard.seal()
        file = ParquetFile(shard.segments[0].paths(shard.folder)[0])
        for number, one in enumerate(ids):
            possible = file.bloom_filters(Key(Part.RECORD, Kind.TEXT, ("id",))).may_hold(one)
            assert possible[number // 3]
            assert possible.sum() < 5


@pytest.mark.parametrize("damage", ["delete", "overwrite"])
def test_words_are_still_found_when_an_index_is_lost(damage):
    with small_store() as store:
        (shard,) = store.shards
        shard.append(["t"] * 2, [pack([1, {"message": word}]) for word in ("one", "two")])
        shard.merge()
        for path in shard.segments[0].paths(shard.folder)[1].glob("*.idx"):
            path.unlink() if damage == "delete" else path.write_bytes(
                b"\0\0" + path.read_bytes()[2:]
            )
        assert store.call("search", {"query": "two", "count": True})["count"] == 1


def segment(time, size, indexed=None):
    return Segment(uuid.uuid4().hex, 1, time, time, 0, 0, size, size, "", indexed)


sizes = st.integers(10, 25).map(lambda power: 2**power)


@given(st.lists(st.tuples(sizes, st.booleans()), min_size=1, max_size=300))
def test_merging_ends_with_few_indexed_segments_and_rewrites_little(seals):
    segments, rewritten = [], 0
    for time, (size, busy) in enumerate([*seals, (1, False)]):
        segments.append(segment(time, size))
        while inputs := next_merge(segments, RULES, busy=busy):
            total = sum(one.memory_bytes for one in inputs)
            assert total < 1.5 * TARGET_BYTES
            indexed = RULES.text_fields if total >= INDEX_FROM_BYTES else None
            segments = [one for one in segments if one not in inputs]
            segments.append(segment(inputs[0].first_time, total, indexed))
            rewritten += total

    stored = sum(one.memory_bytes for one in segments)
    assert len(segments) <= 2 * stored / TARGET_BYTES + 14
    assert all(one.indexed for one in segments if one.memory_bytes >= INDEX_FROM_BYTES)
    assert rewritten <= stored * (2 + math.log2(len(seals) + 1))
