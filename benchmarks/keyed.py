"""Keyed records and a handler, through one Python client on a fresh node.

Each write is answered only once it is synced. Records are made before the clock starts; encoding
them and decoding the replies is on it. Every answer is checked.
"""

import gc
import logging
import random
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.errors import BenchmarkError
from benchmarks.systems.droonga import Droonga
from droonga_py import Client
from droonga_py.client import requests
from droonga_py.client.requests import Request

T = TypeVar("T")

BATCH_RECORDS = 5000
PIPELINE_REQUESTS = 1000

_MOST_UPSERTS = 1_000_000
_WRITES_A_KEY = 2
_CALLS_A_KEY = 5
_LONE_FINDS = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Keyed:
    keys: int
    upserts_per_second: float
    finds_per_second: float
    lone_find_seconds: float
    calls_per_second: float


def measure_keyed(folder: Path, count: int, seed: int) -> Keyed:
    log.info("%s: keyed records and handlers", Droonga.name)
    rng = random.Random(seed)
    keys = [f"u{n}" for n in range(min(count, _MOST_UPSERTS) // _WRITES_A_KEY)]
    records = [
        {"id": key, "name": f"user {key}", "plan": rng.choice(("free", "pro")), "version": version}
        for version in range(_WRITES_A_KEY)
        for key in rng.sample(keys, len(keys))
    ]
    latest = {record["id"]: record for record in records}
    wanted = rng.choices(keys, k=len(keys) // 10)
    gc.freeze()  # keeps the collector off this input
    node = Droonga(folder)
    node.configure(plugin=True, users={"key": "id"}, visits={"key": "id"})
    with node.running(), node.client() as client:
        upserts = _upserts(client, records)
        node.wait_until(node.idle, "idle", pause=0.1)
        found, finds = _pipelined(client, [requests.find("users", [key]) for key in wanted])
        _check("find", found, [[latest[key]] for key in wanted])
        lone = [_lone_find(client, latest[key]) for key in wanted[:_LONE_FINDS]]
        calls = _calls(client, rng.choices(keys[: len(wanted) // _CALLS_A_KEY], k=len(wanted)))
    return Keyed(len(keys), upserts, finds, statistics.median(lone), calls)


def _upserts(client: Client, records: list[dict[str, Any]]) -> float:
    batches = _slices(records, BATCH_RECORDS)
    added, rate = _pipelined(client, [requests.add("users", batch) for batch in batches], 10)
    _check("add", added, list(map(len, batches)))
    stored = client.search("users", f"version:{_WRITES_A_KEY - 1}", limit=0, count=True).count
    _check("the count of keys", stored, len(records) // _WRITES_A_KEY)
    return rate * len(records) / len(batches)


def _lone_find(client: Client, record: dict[str, Any]) -> float:
    began = time.perf_counter()
    found = client.find("users", [record["id"]])
    seconds = time.perf_counter() - began
    _check("find", found, [record])
    return seconds


def _calls(client: Client, visitors: list[str]) -> float:
    client.call("visit.add", {"key": "first"}, dataset="visits")  # starts a worker
    calls = [requests.call("visit.add", {"key": key}, dataset="visits") for key in visitors]
    replies, rate = _pipelined(client, calls)
    visits: Counter[str] = Counter()
    for key, reply in zip(visitors, replies, strict=True):
        visits[key] += 1
        _check("visit.add", reply, visits[key])
    totals = [{"id": key, "visits": total} for key, total in visits.items()]
    _check("the visits stored", client.find("visits", list(visits)), totals)
    return rate


def _pipelined(
    client: Client, batch: list[Request[T]], depth: int = PIPELINE_REQUESTS
) -> tuple[list[T], float]:
    """The results, and requests a second."""
    began = time.perf_counter()
    results = [result for some in _slices(batch, depth) for result in client.pipeline(some)]
    return results, len(batch) / (time.perf_counter() - began)


def _slices(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _check(what: str, answer: object, expected: object) -> None:
    if answer != expected:
        raise BenchmarkError(
            f"wrong answer to {what}\n  expected {expected!s:.1000}\n  got {answer!s:.1000}"
        )
