"""A user's own code over every event: the total latency of each service.

droonga-py runs a Python `map`, OpenSearch a scripted metric, and a plain loop reads JSON lines
from the page cache. The stores are the filled ones, after their queries.
"""

import json
import logging
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.answers import Answers
from benchmarks.errors import BenchmarkError
from benchmarks.measure import Timing
from benchmarks.systems.base import System

MAP_RUNS = 3

log = logging.getLogger(__name__)


def in_store(system: System, answers: Answers, timings: dict[str, Timing]) -> None:
    """Add the running system's timing, if it can run a user's code."""
    with system.latency_by_service() as ways:
        for way, run in ways.items():
            first, *warm = (_timed(run, answers) for _ in range(1 + MAP_RUNS))
            timings[f"{system.name}: {way}"] = Timing(first, statistics.median(warm))


def in_plain_python(file: Path, answers: Answers) -> Timing:
    """It has nothing to warm up, so it runs once."""

    def latency_by_service() -> Mapping[str, float]:
        totals: defaultdict[str, float] = defaultdict(float)
        with file.open(encoding="utf-8") as lines:
            for line in lines:
                record = json.loads(line)
                totals[record["service"]] += record["latency_ms"]
        return totals

    log.info("a plain Python loop")
    with file.open("rb") as warming:
        while warming.read(1 << 20):
            pass
    seconds = _timed(latency_by_service, answers)
    return Timing(seconds, seconds)


def _timed(run: Callable[[], Mapping[str, float]], answers: Answers) -> float:
    began = time.perf_counter()
    totals = run()
    seconds = time.perf_counter() - began
    expected = {service: count * average for service, (count, average) in answers.group.items()}
    if totals.keys() != expected.keys() or not all(
        math.isclose(totals[service], total) for service, total in expected.items()
    ):
        raise BenchmarkError(f"wrong totals\n  expected {expected}\n  got {totals!s:.1000}")
    log.info("  map: %.2f s", seconds)
    return seconds
