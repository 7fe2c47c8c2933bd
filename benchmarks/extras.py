"""Figures taken of droonga-py alone: a restart, the command line, and its other ways in.

Each way in is measured as `measure` describes, on a fresh node. Those without acks use one
connection, as one application would. With fluent-logger the sender's own encoding is on the clock,
since that is what an application pays.
"""

import gc
import json
import logging
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fluent.sender import FluentSender  # type: ignore[import-untyped]

from benchmarks import payloads
from benchmarks.answers import WORD, Answers
from benchmarks.cache import Prepared
from benchmarks.errors import BenchmarkError
from benchmarks.measure import WARM_RUNS, Ingest, holds_all, ingest
from benchmarks.systems.droonga import BY_DAY, COMMAND, Droonga, environment
from benchmarks.wire import HOST, JSON, JSON_LINES, TIMEOUT, post_chunks
from benchmarks.workload import Event, events

_SMALL_RUN = 1_000_000
_LOGGER_RUN = 200_000
_HASHED = BY_DAY | {"hash": "user_id", "shards": 4}
_ADAPTERS = {
    "`Client.emit`": None,
    "`Client.emit`, through a one-line Python adapter": "slow_events",
    "`Client.emit`, through a batch adapter": "slow_batches",
}

log = logging.getLogger(__name__)


@dataclass
class Extras:
    restart_seconds: float
    shell_search_seconds: float | None = None
    ingest: dict[str, Ingest] = field(default_factory=dict)


def restart(node: Droonga, answers: Answers, *, shell_search: bool) -> Extras:
    """Start a filled node again, and see that it still holds every event."""
    with node.running() as ready_seconds:
        if not holds_all(node, answers):
            raise BenchmarkError("events are missing after a restart")
        extras = Extras(ready_seconds)
        if shell_search:
            runs = [_shell_search(node, answers) for _ in range(WARM_RUNS)]
            extras.shell_search_seconds = statistics.median(runs)
        return extras


def other_ways_in(
    new_folder: Callable[[], AbstractContextManager[Path]], cache: Path, count: int, seed: int
) -> dict[str, Ingest]:
    results = {}

    def run(
        name: str,
        prepared: Prepared,
        send: Callable[[Droonga], None],
        partition: Mapping[str, object] = BY_DAY,
    ) -> None:
        log.info("%s: %s", Droonga.name, name)
        with new_folder() as folder:
            node = Droonga(folder, partition)
            with node.running():
                results[name] = ingest(node, prepared.answers, partial(send, node))

    ways = {
        "one event a message, no acks": (payloads.single_messages, _send_unacked),
        "`POST /events`, JSON lines": (payloads.json_lines, _post_events),
        "`add` messages over HTTP": (payloads.add_message, _post_messages),
    }
    small = Prepared(cache, min(count, _SMALL_RUN), seed, [encode for encode, _ in ways.values()])
    for name, (encode, send) in ways.items():
        run(name, small, partial(send, chunks=small.chunks(encode)))

    few = Prepared(cache, min(count, _LOGGER_RUN), seed, [])
    emit = partial(_emit, stream=list(events(few.answers.events, seed)))
    run("fluent-logger's `FluentSender`", few, emit)

    full = Prepared(cache, count, seed, [payloads.packed_forward])
    forward = partial(Droonga.send, chunks=full.chunks(payloads.packed_forward))
    run("acked chunks, hashed on `user_id` to 4 shards", full, forward, _HASHED)
    return results


def through_adapters(
    new_folder: Callable[[], AbstractContextManager[Path]], cache: Path, count: int, seed: int
) -> dict[str, Ingest]:
    """`Client.emit` of each event, from memory. The client's encoding is on the clock."""
    prepared = Prepared(cache, min(count, _SMALL_RUN), seed, [payloads.packed_forward])
    stream = _in_memory(prepared)
    results = {}
    for name, adapter in _ADAPTERS.items():
        log.info("%s: %s", Droonga.name, name)
        with new_folder() as folder:
            node = Droonga(folder)
            node.configure(plugin=bool(adapter), adapter=adapter)
            with node.running():
                send = partial(_emit_acked, node, stream)
                results[name] = ingest(node, prepared.answers, send)
                right = node.count("(slow:true latency_ms:>100) OR (slow:false latency_ms:<=100)")
                if adapter and right != prepared.answers.events:
                    raise BenchmarkError(f"{adapter} gave only {right} events the right field")
    return results


def _in_memory(prepared: Prepared) -> list[Event]:
    stream = []
    for chunk in prepared.chunks(payloads.packed_forward):
        stream += payloads.unpack_forward(chunk)
        gc.freeze()  # or the collector would walk this input again and again, on the clock too
    return stream


def _emit_acked(node: Droonga, stream: list[Event]) -> None:
    with node.client() as client:
        for nanoseconds, record in stream:
            client.emit(payloads.TAG, record, nanoseconds)


def _send_unacked(node: Droonga, chunks: Iterator[bytes]) -> None:
    with socket.create_connection((HOST, node.forward_port), TIMEOUT) as connection:
        for chunk in chunks:
            connection.sendall(chunk)


def _post_events(node: Droonga, chunks: Iterator[bytes]) -> None:
    post_chunks(node.port, f"/events/{payloads.TAG}", JSON_LINES, chunks)


def _post_messages(node: Droonga, chunks: Iterator[bytes]) -> None:
    post_chunks(node.port, "/messages", JSON, chunks)


def _emit(node: Droonga, stream: list[Event]) -> None:
    sender = FluentSender(payloads.TAG, HOST, node.forward_port, nanosecond_precision=True)
    with closing(sender):
        for nanoseconds, record in stream:
            if not sender.emit_with_time(None, nanoseconds / 1e9, record):
                raise BenchmarkError(f"fluent-logger could not send: {sender.last_error}")


def _shell_search(node: Droonga, answers: Answers) -> float:
    command = [*COMMAND, "search", WORD, "--http", f"{HOST}:{node.port}"]
    began = time.perf_counter()
    done = subprocess.run(
        command, env=environment(), capture_output=True, text=True, timeout=TIMEOUT
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        raise BenchmarkError(f"droonga search exited with {done.returncode}: {done.stderr}")
    found = [json.loads(line)["record"]["trace_id"] for line in done.stdout.splitlines()]
    _count, newest = answers.word
    if sorted(found) != sorted(newest):
        raise BenchmarkError(f"droonga search printed the wrong events:\n{done.stdout:.1000}")
    return seconds
