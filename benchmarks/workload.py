"""Seeded, synthetic service logs. They span three days and arrive slightly out of order."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

Event = tuple[int, dict[str, Any]]  # nanoseconds since the epoch, record

START = 1_796_083_200  # 2026-12-01T00:00:00Z
DAYS = 3
SERVICES = (
    "gateway", "checkout", "search", "cart", "auth",
    "billing", "media", "mailer", "stock", "reviews",
)  # fmt: skip
RESOURCES = ("orders", "items", "users", "carts", "invoices", "images", "sessions", "coupons")
MESSAGES = {
    "info": [
        "request completed for {resource} {number} in {ms} ms",
        "cache hit for key {resource}:{word}",
        "user searched for {word} {word2} and got {count} results",
        "published event {resource}.{word} to partition {count}",
        "session refreshed from {ip} using {word} token",
    ],
    "debug": ["query plan for {resource} uses index {word} with cost {ms}"],
    "warn": [
        "slow query on {resource} took {ms} ms near {word}",
        "retrying upstream {word} after connection reset by peer, attempt {count}",
    ],
    "error": [
        "connection timeout while calling {word} at {ip}",
        "payment declined for {resource} {number}: {word} {word2}",
        "unhandled exception in {word}: KeyError {word2} at line {count}",
    ],
}


def events(count: int, seed: int = 1) -> Iterator[Event]:
    """Yield `count` events; the same count and seed give the same events."""
    # The order of the draws is part of the workload: changing it changes every event.
    rng = random.Random(seed)
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(20_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    step = DAYS * 86_400 * 10**9 // max(count, 1)
    for index in range(count):
        level = rng.choices(("info", "debug", "warn", "error"), (82, 10, 6, 2))[0]
        service = SERVICES[int(rng.random() ** 2 * len(SERVICES))]
        resource = rng.choice(RESOURCES)
        user = int(rng.random() ** 3 * 200_000)
        ip = f"198.18.{user % 251}.{user % 241}"
        latency = round(rng.lognormvariate(3, 1), 2)
        word, word2 = rng.choices(words, cum_weights=zipf, k=2)
        number = rng.randrange(100_000)
        message = rng.choice(MESSAGES[level]).format(
            resource=resource,
            number=number,
            ms=int(latency),
            word=word,
            word2=word2,
            count=rng.randrange(200),
            ip=ip,
        )
        record: dict[str, Any] = {
            "level": level,
            "service": service,
            "host": f"node-{rng.randrange(40):02d}",
            "method": rng.choices(("GET", "POST", "PUT", "DELETE"), (70, 20, 7, 3))[0],
            "path": f"/api/v1/{resource}/{number}",
            "status": _status(rng, level),
            "latency_ms": latency,
            "bytes": int(rng.lognormvariate(7, 1.5)),
            "user_id": f"u{user}",
            "client_ip": ip,
            "trace_id": f"{rng.getrandbits(64):016x}",
            "message": message,
            "k8s": {"namespace": "shop", "pod": f"{service}-{rng.randrange(8)}"},
        }
        if level == "error":
            record["error"] = {"kind": word, "retryable": rng.random() < 0.5}
        yield START * 10**9 + index * step + rng.randrange(2 * 10**9), record


def _status(rng: random.Random, level: str) -> int:
    if level == "error":
        return rng.choice((500, 502, 504))
    return rng.choices((200, 201, 304, 404), (80, 8, 7, 5))[0]
