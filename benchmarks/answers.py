"""What each query must return, worked out in plain Python, and the check against it.

Every system brings its replies into these forms:

    needle      the event with one trace_id                     [trace_id]
    word        `timeout`: the count and the newest 20          [count, [trace_id, ...]]
    phrase      `"connection reset"`, likewise                  [count, [trace_id, ...]]
    group       count and average latency by service            {service: [count, average]}
    histogram   `status:>=500` by hour and service              [[epoch seconds, service, count]]
    top_users   the 10 commonest user_id                        [[user_id, count]]
    p95         of latency, by service                          {service: p95}

All must be exact, but for the rounding of averages and a stated tolerance on p95.
"""

import bisect
import heapq
import itertools
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from benchmarks.errors import BenchmarkError
from benchmarks.workload import Event

QUERIES = ("needle", "word", "phrase", "group", "histogram", "top_users", "p95")
WORD = "timeout"
PHRASE = "connection reset"
PROBE = "declined"  # tells when ingest has ended; not WORD, whose first run should be cold
NEWEST = 20
TOP = 10
NEEDLES = 16

_TERMS = re.compile(rf"\b(?:{WORD}|{PHRASE}|{PROBE})\b")


@dataclass(frozen=True)
class Answers:
    """The right answers, in types that survive JSON."""

    events: int
    probe: int
    needles: list[str]  # trace ids from all over the time span
    word: list[Any]
    phrase: list[Any]
    group: dict[str, list[float]]
    histogram: list[list[Any]]
    top_users: dict[str, int]  # with all who tie for the last place
    p95: dict[str, list[float]]  # the values either side of the rank: definitions differ

    def check(self, query: str, answer: Any, needle: str, p95_tolerance: float) -> None:
        """Raise unless `answer` is right."""
        expected: Any = [needle] if query == "needle" else getattr(self, query)
        match query:
            case "group":
                right = answer.keys() == expected.keys() and all(
                    answer[service][0] == count and math.isclose(answer[service][1], average)
                    for service, (count, average) in expected.items()
                )
            case "histogram":
                right = sorted(answer) == expected
            case "top_users":
                counts = sorted(expected.values(), reverse=True)[:TOP]
                users = dict(answer)
                right = list(users.values()) == counts and users.items() <= expected.items()
            case "p95":
                right = answer.keys() == expected.keys() and all(
                    low * (1 - p95_tolerance) <= answer[service] <= high * (1 + p95_tolerance)
                    for service, (low, high) in expected.items()
                )
            case _:
                right = answer == expected
        if not right:
            raise BenchmarkError(
                f"wrong answer to {query}\n  expected {expected!s:.1000}\n  got {answer!s:.1000}"
            )


class Tally:
    """Works out the answers from one pass over `count` events."""

    def __init__(self, count: int) -> None:
        self._needle_step = max(count // NEEDLES, 1)
        self._seen = 0
        self._needles: list[str] = []
        self._matches: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._latencies: dict[str, Counter[float]] = defaultdict(Counter)
        self._failures: Counter[tuple[int, str]] = Counter()
        self._users: Counter[str] = Counter()

    def add(self, event: Event) -> None:
        time, record = event
        if self._seen % self._needle_step == self._needle_step // 2:
            self._needles.append(record["trace_id"])
        self._seen += 1
        for term in set(_TERMS.findall(record["message"].lower())):
            self._matches[term].append((time, record["trace_id"]))
        self._latencies[record["service"]][record["latency_ms"]] += 1
        if record["status"] >= 500:
            self._failures[time // 10**9 // 3600 * 3600, record["service"]] += 1
        self._users[record["user_id"]] += 1

    def answers(self) -> Answers:
        last_place = self._users.most_common(TOP)[-1][1]
        return Answers(
            events=self._seen,
            probe=len(self._matches[PROBE]),
            needles=self._needles,
            word=self._search(WORD),
            phrase=self._search(PHRASE),
            group={name: [seen.total(), _mean(seen)] for name, seen in self._latencies.items()},
            histogram=sorted([*key, count] for key, count in self._failures.items()),
            top_users={user: n for user, n in self._users.items() if n >= last_place},
            p95={name: _around(seen, 0.95) for name, seen in self._latencies.items()},
        )

    def _search(self, term: str) -> list[Any]:
        matches = self._matches[term]
        return [len(matches), [trace_id for _, trace_id in heapq.nlargest(NEWEST, matches)]]


def _mean(seen: Counter[float]) -> float:
    return math.fsum(value * count for value, count in seen.items()) / seen.total()


def _around(seen: Counter[float], quantile: float) -> list[float]:
    values = sorted(seen)
    ends = list(itertools.accumulate(seen[value] for value in values))
    rank = quantile * (seen.total() - 1)
    return [values[bisect.bisect_right(ends, r)] for r in (math.floor(rank), math.ceil(rank))]
