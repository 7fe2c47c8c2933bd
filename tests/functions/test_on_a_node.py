"""`collect` with functions, through a real node."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.nodes import eventually

PLUGIN = """
import os, pathlib, time
import droonga_py as droonga

@droonga.function
def by_field(event, params):
    yield event.record.get(params["field"]), event.record["n"]

@droonga.function
def total(batch):
    import pyarrow.compute as pc
    yield batch["_tag"][0], pc.sum(batch["n"])

@droonga.function
def shown(event):
    yield repr(sorted(event.record.items())), 1

@droonga.function
def gather(key, values):
    return set().union(*(value if isinstance(value, set) else {value} for value in values))

@droonga.function
def backwards(rows):
    yield from reversed(rows)

@droonga.function
def faulty(event, params):
    match params["fault"]:
        case "raise": raise KeyError("oops")
        case "exit": os._exit(1)
        case "single": yield 7
        case "map": yield {}, 1
        case "text": yield 1, "x"
        case "surrogate": yield chr(0xD800), 1
        case "memory": bytearray(1 << 32)
        case "twins": yield from [(1, 1), ("1", 1)]
    while params["fault"] == "wait" and not pathlib.Path(params["until"]).exists():
        time.sleep(0.02)
"""
BY_PARITY = {"map": "by_field", "reduce": "sum", "params": {"field": "parity"}}
GROUPED = {"collect": {"by": ["parity"]}}
SUMS = [{"key": "even", "value": 20}, {"key": "odd", "value": 25}]


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugins") / "sums.py"
    plugin.write_text(PLUGIN)
    return (
        f"plugins: [{plugin}]\n"
        "datasets: {logs: {partition: {hash: n, shards: 3}}, users: {key: key}, empty: {}}\n"
    )


@pytest.fixture(scope="module")
def node(start_shared_node, catalog):
    node = start_shared_node(catalog)
    records = [{"n": n, "parity": ["even", "odd"][n % 2]} for n in range(10)]
    node.call("add", {"records": records[:5]})
    node.call("system.flush")
    node.call("add", {"records": records[5:]})
    return node


def faulty(fault, **params):
    return {"map": "faulty", "reduce": "sum", "params": {"fault": fault, **params}}


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        (BY_PARITY, SUMS),
        ({**BY_PARITY, "finalize": "backwards"}, SUMS[::-1]),
        ({**BY_PARITY, "finalize": {"sort": "-value", "limit": 1}}, SUMS[1:]),
        (
            {**BY_PARITY, "query": "n:(1 OR 7)", "reduce": "gather"},
            [{"key": "odd", "value": [1, 7]}],
        ),
        ({**BY_PARITY, "query": "n:99"}, []),
        ({"collect": "total", "reduce": "sum"}, [{"key": "logs", "value": 45}]),
        (
            {**GROUPED, "finalize": "backwards"},
            [{"parity": p, "count": 5} for p in ("odd", "even")],
        ),
    ],
)
def test_rows(node, body, rows):
    assert node.call("collect", body) == {"rows": rows}


@pytest.mark.parametrize(
    ("body", "status", "problem"),
    [
        ({**BY_PARITY, "map": "by_feild"}, 400, "did you mean 'by_field'"),
        ({**BY_PARITY, "map": "os.system"}, 400, "unknown function"),
        ({**BY_PARITY, "reduce": "summ"}, 400, "did you mean 'sum'"),
        ({**BY_PARITY, **GROUPED}, 400, "not both"),
        ({"map": "by_field"}, 400, "needs `reduce`"),
        ({**BY_PARITY, "finalize": {"sort": "valeu"}}, 400, "did you mean 'value'"),
        ({**BY_PARITY, "query": "n:/(/"}, 400, "at character"),
        ({**BY_PARITY, "out": {"dataset": "logs"}}, 400, "is the source"),
        ({**BY_PARITY, "out": {"dataset": "users"}}, 400, "not made by `out`"),
        ({**BY_PARITY, "out": {"dataset": "_errors"}}, 400, "not made by `out`"),
        ({**BY_PARITY, "out": {"dataset": "../x"}}, 400, "a name starts with"),
        ({**BY_PARITY, "out": {"dataset": "x", "maintain": True}}, 400, "maintain"),
        ({**faulty("twins"), "out": {"dataset": "x"}}, 400, "two rows have the key 1"),
        (faulty("raise"), 500, "faulty failed at sums.py, line 29: KeyError"),
        (faulty("exit"), 500, "the function faulty"),
        (faulty("single"), 500, "must yield (key, value), not 7"),
        (faulty("map"), 500, "a key cannot be a dict"),
        (faulty("text"), 400, "do not suit sum"),
        (faulty("memory"), 413, "faulty ran out of memory"),
        ({**faulty("wait", until="never"), "timeout": 0.5}, 504, ""),
    ],
)
def test_a_failure_costs_that_call_alone(node, body, status, problem):
    reply = node.ask("collect", body)
    assert reply["statusCode"] == status, reply
    assert problem in reply["body"]["message"]
    assert node.call("collect", BY_PARITY) == {"rows": SUMS}


def test_out_replaces_what_it_made(node):
    out = {"out": {"dataset": "sums"}}
    assert node.call("collect", BY_PARITY | out) == {"dataset": "sums", "written": 2}
    assert node.call("find", {"keys": ["even", "odd"]}, "sums") == {"records": SUMS}

    node.call("collect", {"query": "n:1", "collect": {"by": ["parity", "n"]}} | out)
    record = {"key": '["odd",1]', "parity": "odd", "n": 1, "count": 1}
    assert node.call("find", {"keys": ["odd", record["key"]]}, "sums")["records"] == [None, record]

    node.call("collect", BY_PARITY | out, "empty")
    assert node.count(dataset="sums") == 0


def test_replaced_and_deleted_records_are_not_mapped(node):
    node.call("add", {"records": [{"key": key, "n": 1} for key in "abc"]}, "users")
    node.call("system.flush")
    node.call("add", {"records": [{"key": "a", "n": 10}]}, "users")
    node.call("delete", {"keys": ["b"]}, "users")
    assert node.call("collect", BY_PARITY, "users")["rows"] == [{"key": None, "value": 11}]


def test_progress_shows_in_status(node, tmp_path):
    with ThreadPoolExecutor() as threads:
        job = threads.submit(node.call, "collect", faulty("wait", until=str(tmp_path / "go")))
        eventually(lambda: any(one["total"] for one in node.call("system.status")["running"]))
        (tmp_path / "go").touch()
        assert job.result() == {"rows": []}
    assert node.call("system.status")["running"] == []


def test_out_needs_the_write_role(start_node, catalog):
    node = start_node(
        catalog, env={"DROONGA_READ_TOKEN": "r" * 16, "DROONGA_ADMIN_TOKEN": "w" * 16}
    )
    body = {**BY_PARITY, "out": {"dataset": "sums"}}
    with node.connect() as client:
        assert client.ask("collect", BY_PARITY, token="r" * 16)["statusCode"] == 200
        assert client.ask("collect", body, token="r" * 16)["statusCode"] == 403
        assert client.call("collect", body, token="w" * 16)["written"] == 0


def test_out_spares_a_dataset_that_is_out_of_service(start_node, catalog):
    node = start_node(catalog)
    node.call("add", {"records": [{"key": "ann"}]}, "users")
    node.catalog.write_text(catalog.replace("users: {key: key}, ", ""))
    eventually(lambda: node.ask("search", {}, "users")["statusCode"] == 404)
    assert node.ask("collect", {**BY_PARITY, "out": {"dataset": "users"}})["statusCode"] == 400
    node.catalog.write_text(catalog)
    eventually(lambda: node.ask("search", {}, "users")["statusCode"] == 200)
    assert node.records(dataset="users") == [{"key": "ann"}]


def test_fields_narrow_the_records_that_map_gets(start_node, catalog):
    node = start_node(catalog)
    node.call("add", {"records": [{"a": {"b": 1}, "a.b": 2, "c": [3], "d": [4], "e": 5}]})
    (row,) = node.call("collect", {"map": "shown", "reduce": "sum", "fields": ["a.b", "c"]})["rows"]
    assert row["key"] == repr([("a", {"b": 1}), ("a.b", 2), ("c", [3])])


def test_a_key_that_is_not_unicode_is_refused(node):
    reply = node.ask("collect", faulty("surrogate"))
    assert (reply["statusCode"], reply["body"]["name"]) == (400, "InvalidRequest")
