"""`search` and `collect` on a real node: their options, their limits and their timeouts."""

import time

import psutil
import pyarrow.parquet as pq
import pytest

from tests.nodes import event_time, eventually

DAY = 86_400
START = 1_796_083_200  # 2026-12-01
CATALOG = """
datasets:
  logs: {partition: {time: 1d}}
  hashed: {partition: {hash: user, shards: 4}}
  scratch:
routes:
  - {match: hashed, dataset: hashed}
  - {match: scratch, dataset: scratch}
  - {match: "**", dataset: logs}
"""


@pytest.fixture(scope="module")
def filled(start_shared_node):
    node = start_shared_node(CATALOG)
    with node.connect() as client:
        days = [[event_time((START + n * DAY) * 10**9 + 5), {"day": n}] for n in range(3)]
        client.store("app", [*days, [int(time.time()) - 600, {"day": "today"}]])
    return node


@pytest.mark.parametrize(
    ("bounds", "days"),
    [
        (
            {"since": "2026-12-02T00:00:00.000000005Z", "until": "2026-12-03T00:00:00.000000005Z"},
            [1],
        ),
        ({"since": "2026-12-02T00:00:00.000000006Z", "until": "2026-12-04"}, [2]),
        ({"since": "2026-12-02T09:00:00+09:00", "until": "2026-12-02 12:00"}, [1]),
        ({"since": START + DAY, "until": START + 1.5 * DAY}, [1]),
        ({"since": str(START), "until": (START + DAY) * 1000}, [0]),
        ({"since": "15m", "until": "5m"}, ["today"]),
        ({"since": "15m", "until": "0s"}, ["today"]),
        ({"since": "5m", "until": "15m"}, []),
        ({"since": "0001-01-01T00:00:00Z", "until": START + 1, "query": "day:0"}, [0]),
    ],
)
def test_time_bounds(filled, bounds, days):
    events = filled.call("search", bounds)["events"]
    assert [event["record"]["day"] for event in events] == days


def grouping(*by, **values):
    return {"collect": {"by": by, "values": values}}


@pytest.mark.parametrize(
    ("type", "body", "status", "cause"),
    [
        ("search", {"since": "yesterday"}, 400, "since: 'yesterday' is not a time"),
        ("search", {"since": "1M"}, 400, "not a duration"),
        ("search", {"limit": -1}, 400, "limit"),
        ("search", {"cursor": "abc"}, 400, "cursor"),
        ("search", {"around": {"id": "7"}}, 400, "not an event id"),
        ("search", {"around": {"id": "000000000000-7"}}, 404, "no event"),
        ("search", {"query": "a:/(/"}, 400, "character 3"),
        ("collect", {}, 400, "collect"),
        ("collect", grouping(n="cuont()"), 400, "did you mean 'count'"),
        ("collect", grouping(n="avg()"), 400, "needs a field"),
        ("collect", grouping(n="quantile(ms, 95)"), 400, "from 0 to 1"),
        ("collect", grouping("_time"), 400, "_time:1h"),
        ("collect", grouping("n", n="count()"), 400, "two columns"),
        ("collect", grouping(n="count()") | {"finalize": {"sort": ["-m"]}}, 400, "no column 'm'"),
    ],
)
def test_faulty_bodies(filled, type, body, status, cause):
    reply = filled.ask(type, body)
    assert reply["statusCode"] == status
    assert cause in reply["body"]["message"]


def test_a_cursor_keeps_its_place_while_events_arrive_and_are_merged(node):
    with node.connect() as client:
        client.store("app", [[START, {"n": n}] for n in range(30)])
        first = client.call("search")
        client.store("app", [[START, {"n": n}] for n in range(30, 40)])
        client.call("system.flush")
        second = client.call("search", {"cursor": first["cursor"]})
        assert (
            client.ask("search", {"cursor": first["cursor"], "order": "oldest"})["statusCode"]
            == 400
        )
    numbers = [event["record"]["n"] for event in first["events"] + second["events"]]
    assert numbers == list(reversed(range(30)))
    assert "cursor" not in second


def test_rows_sort_across_types_with_null_last_and_numbers_shown_as_numbers(filled):
    values = ["b", 10, "10", "9", 2.5, None, True, {"k": 1}, "a"]
    filled.call("add", {"records": [{"v": value} for value in values]}, "scratch")

    def column(sort):
        body = grouping("v", n="count()") | {"query": "v:*", "finalize": {"sort": sort}}
        return [(row["v"], row["n"]) for row in filled.call("collect", body, "scratch")["rows"]]

    ascending = [(2.5, 1), (10, 2), ("9", 1), ("a", 1), ("b", 1), (True, 1), ({"k": 1}, 1)]
    assert column([]) == [*ascending, (None, 1)]
    assert column(["-v"]) == [*reversed(ascending), (None, 1)]


def test_queries_open_only_the_partitions_and_shards_that_can_match(start_node):
    node = start_node(CATALOG)
    with node.connect() as client:
        client.store("app", [[START + n * DAY, {"day": n}] for n in range(3)])
        client.store("hashed", [[START, {"user": f"u{n}"}] for n in range(40)])
    node.call("system.flush")
    # Hide every segment that does not hold the answer: a query that touched one would fail.
    for path in node.data.glob("shards/*/segments/*.parquet"):
        columns = pq.read_table(path).to_pydict().values()
        if not any("u7" in column or column == [(START + DAY) * 10**9] for column in columns):
            path.unlink()

    day = {"since": START + DAY, "until": START + 2 * DAY}
    assert [e["record"] for e in node.call("search", day)["events"]] == [{"day": 1}]
    assert node.records("user:u7", "hashed") == [{"user": "u7"}]
    assert node.ask("search")["statusCode"] == 503
    assert node.ask("search", {"query": "user:u7*"}, "hashed")["statusCode"] == 503


def test_a_page_of_large_events_is_cut_short_with_a_cursor(node):
    with node.connect() as client:
        for n in range(12):
            client.store("app", [[START, {"n": n, "blob": "x" * 10_000_000}]])
    page = node.call("search")
    assert 0 < len(page["events"]) < 12
    assert "cursor" in page
    assert [record["n"] for record in node.records()] == list(range(12))


def test_too_many_rows_are_refused_unless_limited(node):
    with node.connect() as client:
        client.store("app", [[START, {"id": n}] for n in range(260_000)])
    body = grouping("id", n="count()")
    assert node.ask("collect", body)["body"]["name"] == "TooLarge"
    top = node.call("collect", body | {"finalize": {"sort": ["-id"], "limit": 1}})
    assert top["rows"] == [{"id": 259_999, "n": 1}]
    assert node.call("collect", body | {"finalize": {"limit": 0}})["rows"] == []


def test_a_timeout_ends_the_process_that_did_the_work(node):
    with node.connect() as client:
        client.store("app", [[START, {"text": f"{n} " + "abc " * 5000}] for n in range(3000)])
    assert node.count("text:7*") == 111
    children = psutil.Process(node.process.pid).children()
    (worker,) = [child for child in children if "droonga_py.engine.search" in child.cmdline()]

    endless = " OR ".join(f"text:/[a-c ]{{50}}z{n}/" for n in range(1000))
    reply = node.ask("search", {"query": endless, "count": True, "timeout": 0.3})

    assert (reply["statusCode"], reply["body"]["name"]) == (504, "Timeout")
    eventually(lambda: not worker.is_running())
    assert node.count() == 3000
