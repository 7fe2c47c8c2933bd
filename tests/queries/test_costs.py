"""What bounds the time and the memory of a query."""

from pathlib import Path
from unittest import mock

import pytest

from droonga_py.columns import memory
from droonga_py.engine import collect, matching, search, sources
from droonga_py.model.values import pack
from tests.stores import small_store


@pytest.mark.parametrize(("order", "passed", "rest"), [("oldest", 0, [3]), ("newest", 2, [1])])
def test_a_page_does_not_open_the_segments_of_earlier_pages(order, passed, rest):
    with small_store() as store:
        (shard,) = store.shards
        for time in (1, 2, 3):
            shard.append(["app"], [pack([time, {"n": time}])])
            shard.seal()
        body = {"query": "-n:0 _tag:app", "order": order, "limit": 2}
        cursor = store.call("search", body)["cursor"]
        Path(shard.segments[passed].paths(shard.folder)[0]).unlink()
        sources._files.discard(lambda _: True)

        page = store.call("search", body | {"cursor": cursor})

    assert [event["record"]["n"] for event in page["events"]] == rest


def test_a_page_is_bounded_when_the_hits_are_the_few_large_events():
    with small_store() as store, mock.patch.object(search, "PAGE_BYTES", 100_000):
        (shard,) = store.shards
        for n in range(10):
            records = [{"n": n, "blob": "x" * 40_000}, *[{}] * 100]
            shard.append(["app"] * len(records), [pack([n + 1, record]) for record in records])
            shard.seal()

        body = {"query": "blob:*", "order": "oldest"}
        first = store.call("search", body)
        second = store.call("search", body | {"cursor": first["cursor"]})

    pages = [[event["record"]["n"] for event in page["events"]] for page in (first, second)]
    assert pages == [[0, 1, 2], [3, 4, 5]]


def test_work_done_in_steps_gives_the_same_answers():
    texts = ["Größe", "plain", "GRÖSSE 1", "grosse", "größer"] * 4
    top = {"collect": {"by": ["n"]}, "finalize": {"sort": ["-count", "-n"], "limit": 3}}
    with (
        small_store() as store,
        mock.patch.object(matching, "_FOLDED_AT_ONCE", 30),
        mock.patch.object(collect, "_SORTED_AT_ONCE", 4),
    ):
        entries = [pack([n + 1, {"n": n * 7 % 20, "text": text}]) for n, text in enumerate(texts)]
        store.shards[0].append(["app"] * len(entries), entries)
        events = store.call("search", {"query": "*:größe", "order": "oldest"})["events"]
        rows = store.call("collect", top)["rows"]

    assert [event["record"]["text"] for event in events] == ["Größe", "GRÖSSE 1"] * 4
    assert [row["n"] for row in rows] == [19, 18, 17]


@pytest.mark.parametrize(("type", "body"), [("search", {}), ("collect", {"collect": {}})])
def test_a_heavy_query_gives_its_memory_back(type, body):
    with (
        small_store() as store,
        mock.patch.object(memory, "_HEAVY_SECONDS", 0),
        mock.patch.object(memory, "pa") as arrow,
    ):
        store.call(type, body)
    arrow.default_memory_pool().release_unused.assert_called_once()
