"""Both clients against a healthy node. Each test has a tag of its own."""

import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pytest
import trio

import droonga_py as droonga
from droonga_py.client import requests
from droonga_py.model import errors
from tests.nodes import eventually

CATALOG = "{datasets: {logs: {}}, routes: [{match: '**', dataset: logs}]}"


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(CATALOG)


@pytest.fixture
def client(connect, node):
    return connect(node.forward)


@pytest.fixture
def tag():
    return uuid.uuid4().hex


def test_events_read_back_equal_and_a_message_sees_those_before_it(client, tag):
    record = {"text": "caf\u00e9", "bytes": b"\xff", "nested": {"list": [None, True, 1.0, 2**63]}}
    client.emit(tag, record, time=1796104800_123456789)
    client.emit(tag, "a line", time=datetime(2026, 12, 1, 7, 0, 0, 5, UTC))
    page = client.search("logs", f"_tag:{tag}", order="oldest", count=True)
    assert (page.records, page.count) == ([record, {"message": "a line"}], 2)
    assert [event["time"][11:] for event in page.events] == [
        "06:00:00.123456789Z",
        "07:00:00.000005000Z",
    ]
    since = datetime(2026, 12, 1, 6, 30, tzinfo=UTC)
    assert len(client.search("logs", f"_tag:{tag}", since=since).events) == 1


def test_an_event_goes_out_unattended(client, node, tag):
    for count in (1, 2):  # without a connection, then with one
        client.emit(tag, "alone")
        eventually(lambda count=count: node.count(f"_tag:{tag}") == count)


def test_pages_give_every_match_once(client, tag):
    assert client.add("logs", ({"n": n} for n in range(25)), tag=tag) == 25
    pages = list(client.pages("logs", f"_tag:{tag}", limit=10, order="oldest"))
    assert [len(page.events) for page in pages] == [10, 10, 5]
    assert [record["n"] for page in pages for record in page.records] == list(range(25))


def test_results_as_arrow(client, tag):
    records = [{"n": 1, "mixed": 1.5}, {"n": 2, "mixed": True, "k8s": {"pod": "a"}}]
    client.add("logs", records, tag=tag)
    table = client.search("logs", f"_tag:{tag}", order="oldest").to_arrow()
    assert table.schema.field("_time").type == pa.timestamp("ns", "UTC")
    assert table.drop_columns(["_id", "_time", "_tag"]).to_pydict() == {
        "n": [1, 2],
        "mixed": ["1.5", "true"],
        "k8s.pod": [None, "a"],
    }
    rows = client.collect("logs", f"_tag:{tag}", values={"total": "sum(n)"})
    assert rows == rows.to_arrow().to_pylist() == [{"total": 3}]


def test_a_pipeline_larger_than_the_sockets_buffers_both_ways(client, tag):
    large = {"padding": "x" * 200_000}
    client.add("logs", [large], tag=tag)
    pair = requests.add("logs", [large]), requests.search("logs", f"_tag:{tag}")
    results = client.pipeline(pair * 60)
    assert results[::2] == [1] * 60
    assert all(page.records == [large] for page in results[1::2])


def test_a_failure_in_a_pipeline_stops_no_other(client, node, tag):
    batch = [requests.add("nowhere", ["a"]), requests.add("logs", ["b"], tag=tag)]
    with pytest.raises(errors.UnknownDataset):
        client.pipeline(batch)
    failure, added = client.pipeline(batch, return_errors=True)
    assert (failure.name, failure.status, added) == ("UnknownDataset", 404, 1)
    assert node.count(f"_tag:{tag}") == 2


def test_a_key_of_the_callers_own_spans_clients(connect, node, tag):
    for _ in range(2):
        connect(node.forward).add("logs", ["once"], tag=tag, idempotency_key=tag)
    assert node.count(f"_tag:{tag}") == 1


def test_a_faulty_query_has_its_position(client):
    with pytest.raises(errors.InvalidQuery) as caught:
        client.search("logs", "a OR )")
    assert caught.value.position == 5


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("emit", ("", {}), errors.InvalidRequest),
        ("emit", ("droonga.message", {}), errors.InvalidRequest),
        ("emit", ("app", [1]), errors.InvalidRequest),
        ("emit", ("app", {}, 1796104800), errors.InvalidRequest),
        ("emit", ("app", {"a": object()}), TypeError),
        ("find", ("users", "one key"), errors.InvalidRequest),
        ("add", ("logs", {"a": "record"}), errors.InvalidRequest),
        ("add", ("logs", [nested(201)]), errors.InvalidRequest),
        ("add", ("logs", [{}] * 500_000), errors.TooLarge),
        ("add", ("logs", ["x" * 2**20] * 16), errors.TooLarge),
    ],
)
def test_what_cannot_work_is_refused_without_a_node(dead_address, method, arguments, error):
    with droonga.Client(dead_address, timeout=1) as client, pytest.raises(error):
        getattr(client, method)(*arguments)


def test_the_deepest_record_is_taken(client):
    assert client.add("logs", [nested(200)]) == 1


def test_tokens(connect, start_node, monkeypatch):
    node = start_node(env={"DROONGA_READ_TOKEN": "reader"})
    with pytest.raises(errors.Unauthorized):
        connect(node.forward, token="wrong").search("logs")
    monkeypatch.setenv("DROONGA_TOKEN", "reader")
    monkeypatch.setenv("DROONGA_FORWARD", str(node.forward))
    assert connect().search("logs").events == []


async def test_trio_flushes_at_the_end_and_raises_plain_errors(node, tag):
    with pytest.raises(errors.UnknownType):
        async with droonga.open_client(node.forward) as client:
            await client.emit(tag, "before")
            await client.call("serach")
    async with droonga.open_client(node.forward) as client, trio.open_nursery() as tasks:
        for _ in range(10):
            tasks.start_soon(client.emit, tag, "beside")
    assert node.count(f"_tag:{tag}") == 11
    with pytest.raises(RuntimeError, match="closed"):
        await client.emit(tag, "after")


def test_an_update_repeated_after_a_purge_gives_an_empty_record(client, tag):
    client.call("dataset.create", {"key": "id"}, dataset=tag)
    assert client.update(tag, 1, idempotency_key=tag) == {"id": 1}
    client.delete(tag, [1])
    eventually(lambda: client.call("system.status")["settled"])
    assert client.update(tag, 1, idempotency_key=tag) == {}
    assert client.find(tag, [1]) == [None]
