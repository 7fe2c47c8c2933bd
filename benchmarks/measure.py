"""The figures taken of every system, and how.

Ingest      Chunks of 5,000 events, each acknowledged before its connection sends the next. The
            clock stops when a word search and a count of all events both give the exact number.
Until idle  The same clock, stopped when background work has ended as well. Nothing is
            force-merged. CPU time is that of all the server's processes, up to this point.
Disk        Blocks allocated in the data folder once idle, so holes in sparse files are free.
Queries     HTTP round trips on one connection: the first run, then the median of seven more. The
            first run finds the server's own caches cold, but its files in the page cache. Each run
            of the needle looks up another event. Every answer is checked, off the clock.
Memory      The peak of sampled PSS over all the server's processes. Sampling is sparse during
            ingest; queries are sampled densely in a pass of their own, which is not timed.
"""

import json
import logging
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.answers import PROBE, Answers
from benchmarks.cache import Prepared
from benchmarks.errors import BenchmarkError
from benchmarks.payloads import Format
from benchmarks.process import PeakMemory
from benchmarks.systems.base import System

WARM_RUNS = 7

_QUIET = 1.0  # seconds that idleness must last, lest the gap between two merges pass for it
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingest:
    events: int
    events_per_second: float
    events_per_second_until_idle: float
    cpu_microseconds_per_event: float
    peak_pss_bytes: int
    disk_bytes_per_event: float


@dataclass(frozen=True)
class Timing:
    first_seconds: float
    warm_seconds: float


@dataclass(frozen=True)
class Result:
    name: str
    version: str
    ready_seconds: float
    ingest: Ingest
    queries: dict[str, Timing]
    query_peak_pss_bytes: int
    p95_tolerance: float


def measure(
    system: System, prepared: Prepared, encode: Format, then: Callable[[], None] | None
) -> Result:
    """Start the system empty, fill it, query it, call `then`, and stop it."""
    answers = prepared.answers
    with system.running() as ready_seconds:
        system.create_schema()
        chunks = prepared.chunks(encode)
        filled = ingest(system, answers, lambda: system.send(chunks))
        names = list(system.queries(""))
        timings = {name: _time_query(system, name, answers) for name in names}
        with PeakMemory(system.server, share=0.5) as memory:
            for name in names:
                _ask(system, name, answers, answers.needles[-1])
        if then:
            then()
        return Result(
            name=system.name,
            version=system.version(),
            ready_seconds=ready_seconds,
            ingest=filled,
            queries=timings,
            query_peak_pss_bytes=memory.bytes,
            p95_tolerance=system.p95_tolerance,
        )


def ingest(system: System, answers: Answers, send: Callable[[], None]) -> Ingest:
    """Measure `send` filling a running, empty system."""
    os.sync()  # so that what an earlier step wrote does not slow this one's syncs
    with PeakMemory(system.server, share=0.02) as memory:
        cpu_before = system.server.cpu_seconds()
        began = time.perf_counter()
        send()
        system.wait_until(lambda: holds_all(system, answers), "searchable", pause=0.02)
        searchable = time.perf_counter()
        idle, cpu_after = _wait_until_idle(system)
    system.flush()
    result = Ingest(
        events=answers.events,
        events_per_second=answers.events / (searchable - began),
        events_per_second_until_idle=answers.events / (idle - began),
        cpu_microseconds_per_event=(cpu_after - cpu_before) / answers.events * 1e6,
        peak_pss_bytes=memory.bytes,
        disk_bytes_per_event=_disk_bytes(system.data) / answers.events,
    )
    log.info("  searchable after %.1f s, idle after %.1f s", searchable - began, idle - began)
    return result


def holds_all(system: System, answers: Answers) -> bool:
    """Whether searches find every event. Finding too many is an error: waiting cannot cure it."""
    for word, expected in ((PROBE, answers.probe), (None, answers.events)):
        found = system.count(word)
        if found > expected:
            raise BenchmarkError(f"{found} events match {word or '*'}; only {expected} were sent")
        if found < expected:
            return False
    return True


def _wait_until_idle(system: System) -> tuple[float, float]:
    """The clock and the server's CPU seconds at the start of its first lasting quiet."""
    since: list[tuple[float, float]] = []

    def quiet() -> bool:
        if not system.idle():
            since.clear()
        elif not since:
            since.append((time.perf_counter(), system.server.cpu_seconds()))
        return bool(since) and time.perf_counter() - since[0][0] >= _QUIET

    system.wait_until(quiet, "idle", pause=0.1)
    return since[0]


def _disk_bytes(folder: Path) -> int:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def _time_query(system: System, name: str, answers: Answers) -> Timing:
    # Every other needle, so that the runs cover the whole time span.
    needles = answers.needles[::2][: 1 + WARM_RUNS]
    first, *warm = (_ask(system, name, answers, needle) for needle in needles)
    timing = Timing(first, statistics.median(warm))
    log.info("  %s: first %.1f ms, warm %.1f ms", name, first * 1e3, timing.warm_seconds * 1e3)
    return timing


def _ask(system: System, name: str, answers: Answers, needle: str) -> float:
    """Run one query, check its answer and return the seconds that it took."""
    query = system.queries(needle)[name]
    began = time.perf_counter()
    reply = system.http.fetch(query.path, query.body)
    seconds = time.perf_counter() - began
    answers.check(name, query.read(json.loads(reply)), needle, system.p95_tolerance)
    return seconds
