"""Keyed datasets, find, delete and describe, as a client sees them."""

import math
import random

import pytest

from droonga_py.query.parser import parse_query
from droonga_py.query.snippets import snippets_of
from droonga_py.query.tree import scored_terms

CATALOG = """
datasets:
  users: {key: id, partition: {shards: 2}, text: [name, bio]}
  whole: {key: id, text: [bio]}
  split: {key: id, partition: {shards: 3}, text: [bio]}
  visits: {partition: {hash: user, shards: 3}}
  shapes: {}
  logs: {}
routes: [{match: "users.**", dataset: users}, {match: "**", dataset: logs}]
"""


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(CATALOG)


def test_one_record_a_key(node):
    node.call("add", {"records": [{"id": 1, "v": 1}, {"id": 2.0}, {"id": "1", "v": 2}]}, "users")
    with node.connect() as client:
        client.store("users.new", [[1, {"id": 3, "v": 5}], [1, {"id": [4]}], [1, {}]])
    found = node.call("find", {"keys": [1, "2", 3, 4]}, "users")["records"]
    assert found == [{"id": "1", "v": 2}, {"id": 2.0}, {"id": 3, "v": 5}, None]
    total = {"collect": {"values": {"n": "count()", "v": "sum(v)"}}}
    assert node.call("collect", total, "users")["rows"] == [{"n": 3, "v": 7}]
    assert node.call("system.status")["datasets"]["users"]["events"] == 3
    assert node.count(dataset="_errors") == 2


def test_find_gives_the_newest_event(node):
    users = [1, "1", "01", 2, None]
    for number, user in enumerate(users):
        node.call("add", {"records": [{"user": user, "n": number}]}, "visits")
    found = node.call("find", {"keys": [1, "01", 2, 2, "null", 9]}, "visits")["records"]
    assert [record and record["n"] for record in found] == [1, 2, 3, 3, None, None]


@pytest.mark.parametrize(
    ("dataset", "body"),
    [
        ("users", {"keys": ["x", "x", "y"]}),
        ("users", {"query": "id:x"}),
        ("logs", {"query": "id:x"}),
    ],
)
def test_a_repeated_delete_gives_the_first_count_and_deletes_no_more(node, dataset, body):
    for repeat in range(2):
        node.call("add", {"records": [{"id": "x"}]}, dataset)
        assert node.call("delete", body | {"dry_run": True}, dataset) == {"deleted": 1}
        assert node.call("delete", body, dataset, idempotencyKey=str(body)) == {"deleted": 1}
        assert node.count("id:x", dataset) == repeat
    assert node.call("delete", body, dataset) == {"deleted": 1}


def test_delete_by_time_and_by_id(node):
    with node.connect() as client:
        client.store("timed", [[second, {"n": second}] for second in range(1, 6)])
    assert node.call("delete", {"query": "_tag:timed", "since": 2, "until": 4}) == {"deleted": 2}
    first = node.events("_tag:timed")[0]["id"]
    assert [node.call("delete", {"ids": [first]})["deleted"] for _ in range(2)] == [1, 0]
    assert node.records("_tag:timed") == [{"n": 4}, {"n": 5}]
    assert node.ask("search", {"around": {"id": first}})["statusCode"] == 404


@pytest.mark.parametrize(
    ("type", "dataset", "body", "cause"),
    [
        ("delete", "logs", {}, "exactly one"),
        ("delete", "users", {"keys": [1], "query": "a"}, "exactly one"),
        ("delete", "logs", {"query": ""}, "empty"),
        ("delete", "logs", {"query": "  "}, "empty"),
        ("delete", "logs", {"keys": [1]}, "has no key"),
        ("delete", "users", {"keys": [1], "since": "1h"}, "with a query"),
        ("delete", "logs", {"ids": ["7"]}, "not an event id"),
        ("delete", "logs", {"query": "a:/(/"}, "character 3"),
        ("find", "logs", {"keys": [1]}, "neither a key nor a hash"),
        ("find", "users", {"keys": [[1]]}, "keys"),
        ("search", "users", {"cursor": "A" * 44}, "cursor"),
    ],
)
def test_faulty_bodies(node, type, dataset, body, cause):
    reply = node.ask(type, body, dataset)
    assert (reply["statusCode"], cause in reply["body"]["message"]) == (400, True), reply


def bm25(texts, terms):
    documents = {key: text.split() for key, text in texts.items()}
    average = sum(map(len, documents.values())) / len(documents)
    scores = {}
    for term in terms:
        holders = {key: words for key, words in documents.items() if term in words}
        weight = math.log(1 + (len(documents) - len(holders) + 0.5) / (len(holders) + 0.5))
        for key, words in holders.items():
            times, damping = words.count(term), 1.2 * (0.25 + 0.75 * len(words) / average)
            scores[key] = scores.get(key, 0) + weight * times * 2.2 / (times + damping)
    return scores


@pytest.mark.parametrize("dataset", ["whole", "split"])
def test_relevance_is_bm25_over_the_live_records_of_all_shards(node, dataset):
    chance, texts = random.Random(1), {}
    for _ in range(4):
        for key in (keys := chance.sample(range(200), 50)):
            texts[key] = " ".join(chance.choices("abcdefgh", k=chance.randint(1, 6)))
        node.call("add", {"records": [{"id": key, "bio": texts[key]} for key in keys]}, dataset)
        node.call("delete", {"keys": [keys[0]]}, dataset)
        del texts[keys[0]]
        assert node.count(dataset=dataset) == len(texts)
    body, events = {"query": "a OR bio:b", "limit": 7}, []
    while body.get("cursor", True):
        page = node.call("search", body, dataset)
        events += page["events"]
        body["cursor"] = page.get("cursor")
        node.call("add", {"records": [{"id": -len(events), "bio": "z"}]}, dataset)
    scores, expected = [event["score"] for event in events], bm25(texts, "ab")
    assert (scores, len(scores)) == (sorted(scores, reverse=True), len(expected))
    assert {event["record"]["id"]: event["score"] for event in events} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("query", "text", "marked"),
    [
        ("red", "<b>Red</b>, red reds", ["Red", "red"]),
        ('"red fox" fox', "a Red-Fox", ["Red-Fox"]),
        ("strasse end", "Die Straße, the end", ["Straße", "end"]),
        ("re* -blue", "reds blue", ["reds"]),
        ("東京", "私は東京に住む", ["東京"]),
        ("far", "near " * 500 + "far " + "away " * 500, ["far"]),
    ],
)
def test_snippets(query, text, marked):
    terms = scored_terms(parse_query(query, ("bio",)), ("bio",))
    (snippet,) = snippets_of({"bio": text}, terms, ("bio",))
    assert [snippet["text"][start:end] for start, end in snippet["marks"]] == marked
    assert text[snippet["start"] :][:200] == snippet["text"]


def test_describe(node):
    wide = {f"rare{number}": number for number in range(300)}
    records = [{"a": 1, "b": {"c": [1]}}, {"a": "x", "b": None}, {"a": 2, **wide}, {"gone": 1}]
    node.call("add", {"records": records}, "shapes")
    node.call("delete", {"query": "gone:1"}, "shapes")
    described = node.call("dataset.describe", dataset="shapes")
    assert (described["events"], described["examined"]) == (3, 3)
    assert described["fields"] == {
        "a": {"integer": 2, "string": 1},
        "b": {"null": 1},
        "b.c": {"list": 1},
        **{name: {"integer": 1} for name in wide},
    }


@pytest.mark.parametrize(("levels", "value"), [(3000, 1), (201, 1), (199, [[[1]]])])
def test_an_update_cannot_nest_too_deep(node, levels, value):
    reply = node.ask("update", {"key": "deep", "set": {".".join("a" * levels): value}}, "users")
    assert (reply["statusCode"], reply["body"]["name"]) == (400, "InvalidRequest")
