"""On real nodes: deleted bytes leave every file, and kill -9 neither loses nor revives a record."""

import contextlib
import http.client
import itertools
import random
import threading

import pytest

from tests.keyed.files import files_holding
from tests.nodes import eventually

CATALOG = """
datasets:
  users: {key: id, partition: {shards: 2}}
  logs: {}
routes: [{match: users, dataset: users}, {match: "**", dataset: logs}]
"""


def wait_settled(node):
    eventually(lambda: (status := node.call("system.status"))["settled"] and status["idle"])


@pytest.mark.parametrize(
    ("dataset", "body"),
    [
        ("users", {"keys": ["hushkey"]}),
        ("users", {"query": "hushword"}),
        ("logs", {"query": "hushword"}),
    ],
)
def test_deleted_bytes_leave_every_file(start_node, dataset, body):
    node = start_node(CATALOG)
    secret = {"id": "hushkey", "message": "a hushword", "hushfield": ["hushitem"]}
    others = [[1, {"id": n, "message": f"{n} " + "plain words " * 10}] for n in range(40_000)]
    with node.connect() as client:
        client.store(dataset, [*others[:20_000], [1, secret], *others[20_000:]])
        wait_settled(node)
        assert {".parquet", ".index"} <= {p.suffix for p in files_holding(node.data, "hushword")}
        if dataset == "users":  # its reply is kept
            node.call("update", {"key": "hushkey", "set": {"n": 1}}, dataset, idempotencyKey="u")
            node.call("system.flush")
        client.store(dataset, [[2, secret]])

    assert node.call("delete", body, dataset)["deleted"] == (1 if dataset == "users" else 2)
    node.kill()
    node.start()
    assert (node.count("hushword", dataset), node.count("plain", dataset)) == (0, 40_000)
    wait_settled(node)
    for word in ("hushkey", "hushword", "hushfield", "hushitem"):
        assert files_holding(node.data, word) == []


def test_kill_9_amid_upserts_and_deletes(start_node):
    node, chance, held = start_node(CATALOG), random.Random(7), {}
    numbers = itertools.count()

    def next_message():
        number, keys, kind = next(numbers), chance.sample(range(300), 40), chance.random()
        if kind < 0.6:
            return number, "add", {"records": [{"id": key, "v": number} for key in keys]}
        return number, "delete", {"keys": keys} if kind < 0.85 else {"query": f"id:<{keys[0] // 4}"}

    def send(number, type, body):
        answer = node.call(type, body, "users", idempotencyKey=str(number))
        if type == "add":
            held.update((record["id"], record) for record in body["records"])
            return
        gone = held.keys() & body.get("keys", ()) if "keys" in body else set()
        if "query" in body:
            gone = {key for key in held if key < int(body["query"][4:])}
        assert answer == {"deleted": len(gone)}
        for key in gone:
            del held[key]

    for _ in range(5):
        killer = threading.Timer(chance.uniform(0.8, 2), node.kill)
        killer.start()
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                send(*(message := next_message()))
        killer.join()
        node.start()
        send(*message)
        found = node.call("find", {"keys": list(range(300))}, "users")["records"]
        assert found == list(map(held.get, range(300)))
        assert sorted(node.records(dataset="users"), key=str) == sorted(held.values(), key=str)
    wait_settled(node)
    assert node.call("system.status")["datasets"]["users"]["events"] == len(held)
