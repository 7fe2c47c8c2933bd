"""A call's effects commit once and together, whatever crashes."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.handlers.plugged import find, start_plugged
from tests.nodes import PATIENCE

PLUGIN = """
    def bump(context, key):
        record = context.find(key) or {"id": key, "n": 0}
        context.add(record | {"n": record["n"] + 1})
        return record["n"] + 1

    @droonga.handler("count")
    def count(message, context):
        n = bump(context, message.body["key"])
        context.emit("add", dataset="logs", body={"records": [{"n": n}]})
        context.emit("update", dataset="tallies", body={"key": "emitted", "increment": {"n": 1}})
        return n

    @droonga.handler("share")
    def share(message, context):
        return bump(context, "shared")
"""
CATALOG = """
    datasets:
      logs:
      users: {key: id, partition: {shards: 2}}
      tallies: {key: id}
    routes:
      - {match: hit, dataset: logs, handle: {type: share, dataset: tallies, key: by}}
"""
CLIENTS, CALLS = 8, 150


def until_answered(node, send):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            with node.connect() as client:
                return send(client)
        except (OSError, TypeError, AssertionError):  # refused, cut off, or not acked
            time.sleep(0.02)
    raise AssertionError("the node never answered")


def test_eight_clients_through_kills_and_retries_end_at_the_exact_total(start_node, tmp_path):
    node, rng, done = start_plugged(start_node, tmp_path, PLUGIN, CATALOG), random.Random(1), []

    def work(client_number):
        replies = []
        for n in range(CALLS):
            name = f"{client_number}-{n}"

            def send(client, name=name):
                client.store("hit", [[1, {"by": name}]], chunk=name)
                return client.call("count", {"key": "k"}, "users", idempotencyKey=name)

            replies.append(until_answered(node, send))
            done.append(name)
        return replies

    with ThreadPoolExecutor(CLIENTS) as threads:
        futures = [threads.submit(work, number) for number in range(CLIENTS)]
        for mark in sorted(rng.sample(range(CLIENTS * CALLS - 50), 5)):
            while len(done) < mark and not any(f.done() and f.exception() for f in futures):
                time.sleep(0.001)
            if mark % 2:
                node.call("system.status")  # seals the keyed logs
            node.kill()
            node.start()
        replies = [n for future in futures for n in future.result()]

    total = CLIENTS * CALLS
    node.call("system.flush")
    assert sorted(replies) == list(range(1, total + 1))
    assert sorted(record["n"] for record in node.records("n:*")) == sorted(replies)
    assert find(node, "k")["n"] == find(node, "emitted", "tallies")["n"] == total
    assert find(node, "shared", "tallies")["n"] == total
    assert node.count(dataset="_errors") == 0


def test_calls_for_different_keys_that_share_a_record_lose_no_update(start_node, tmp_path):
    node = start_plugged(start_node, tmp_path, PLUGIN, CATALOG)

    def work(number):
        with node.connect() as client:
            return [client.call("share", {"key": number}, "tallies") for _ in range(100)]

    with ThreadPoolExecutor(CLIENTS) as threads:
        replies = [n for some in threads.map(work, range(CLIENTS)) for n in some]
    assert sorted(replies) == list(range(1, 100 * CLIENTS + 1))
