"""A run's figures as Markdown."""

import os
import platform
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from benchmarks.answers import QUERIES
from benchmarks.extras import Extras
from benchmarks.keyed import BATCH_RECORDS, PIPELINE_REQUESTS, Keyed
from benchmarks.mapping import MAP_RUNS
from benchmarks.measure import WARM_RUNS, Ingest, Result, Timing

_INGEST: dict[str, Callable[[Ingest], str]] = {
    "events/s": lambda i: f"{i.events_per_second:,.0f}",
    "events/s until idle": lambda i: f"{i.events_per_second_until_idle:,.0f}",
    "CPU µs an event": lambda i: f"{i.cpu_microseconds_per_event:.1f}",
    "disk bytes an event": lambda i: f"{i.disk_bytes_per_event:.1f}",
    "peak PSS in ingest, MB": lambda i: _megabytes(i.peak_pss_bytes),
}


@dataclass
class Run:
    events: int
    seed: int
    machine: str
    systems: list[Result]
    extras: Extras | None = None
    adapters: dict[str, Ingest] = field(default_factory=dict)
    keyed: Keyed | None = None
    maps: dict[str, Timing] = field(default_factory=dict)


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def markdown(run: Run) -> str:
    tolerances = [f"{r.name} {r.p95_tolerance:.0%}" for r in run.systems if "p95" in r.queries]
    notes = f"Queries: the median of {WARM_RUNS} warm runs, and in brackets the first run."
    notes += " Every answer was checked."
    if tolerances:
        notes += f" Tolerance on p95: {', '.join(tolerances)}."
    parts = [
        f"{run.events:,} events (seed {run.seed}) on {run.machine}, sender included.",
        _comparison(run.systems),
        notes,
    ]
    if run.extras:
        parts += _extras(run.extras)
    if run.adapters:
        parts.append(_ingests("droonga-py, the Python client", run.adapters))
    if run.keyed:
        parts.append(_keyed(run.keyed))
    if run.maps:
        header = ["total latency by service, in the user's code", "ms"]
        parts.append(_table(header, ([name, _timing(t)] for name, t in run.maps.items())))
        parts.append(f"The stores: the median of {MAP_RUNS} warm runs, and in brackets the first.")
    return "\n\n".join(parts)


def _comparison(results: Sequence[Result]) -> str:
    rows = [[label, *(cell(r.ingest) for r in results)] for label, cell in _INGEST.items()]
    rows += [
        ["peak PSS in queries, MB", *(_megabytes(r.query_peak_pss_bytes) for r in results)],
        ["start to ready, s", *(f"{r.ready_seconds:.2f}" for r in results)],
    ]
    rows += [[f"{name}, ms", *(_timing(r.queries.get(name)) for r in results)] for name in QUERIES]
    return _table(["", *(f"{r.name} {r.version}" for r in results)], rows)


def _extras(extras: Extras) -> list[str]:
    filled = [["restart to ready", f"{extras.restart_seconds:.2f}"]]
    if extras.shell_search_seconds is not None:
        filled.append(["`droonga search` from a shell", f"{extras.shell_search_seconds:.2f}"])
    tables = [_table(["droonga-py, filled", "seconds"], filled)]
    if extras.ingest:
        tables.append(_ingests("droonga-py, other ways in", extras.ingest))
    return tables


def _ingests(title: str, ingests: dict[str, Ingest]) -> str:
    rows = (
        [name, f"{ingest.events:,}", *(cell(ingest) for cell in _INGEST.values())]
        for name, ingest in ingests.items()
    )
    return _table([title, "events", *_INGEST], rows)


def _keyed(keyed: Keyed) -> str:
    pipelined = f"in pipelines of {PIPELINE_REQUESTS:,}"
    rows = [
        [f"upserts/s, in batches of {BATCH_RECORDS:,}", f"{keyed.upserts_per_second:,.0f}"],
        [f"`find` requests/s, {pipelined}", f"{keyed.finds_per_second:,.0f}"],
        ["`find` alone, median ms", f"{keyed.lone_find_seconds * 1e3:.2f}"],
        [f"handler calls/s, {pipelined}", f"{keyed.calls_per_second:,.0f}"],
    ]
    return _table([f"droonga-py, {keyed.keys:,} keys", "one client"], rows)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _timing(timing: Timing | None) -> str:
    if timing is None:
        return "n/a"
    return f"{timing.warm_seconds * 1e3:,.1f} ({timing.first_seconds * 1e3:,.1f})"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}"
