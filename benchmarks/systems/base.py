"""The interface that every store is measured through."""

import http.client
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.errors import BenchmarkError
from benchmarks.process import Server
from benchmarks.wire import Http

_WAIT_TIMEOUT = 900


@dataclass(frozen=True)
class Query:
    path: str
    body: bytes | None
    read: Callable[[Any], Any]  # from the reply's JSON to the form that `answers` describes


class System(ABC):
    """A store that keeps all its files in `folder` and answers HTTP on `port`."""

    name: str
    health_path: str
    p95_tolerance = 0.01
    server: Server

    def __init__(self, folder: Path, port: int) -> None:
        self.folder = folder
        self.data = folder / "data"
        self.port = port
        self.http = Http(port)

    @abstractmethod
    def launch(self) -> Server: ...

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def send(self, chunks: Iterator[bytes]) -> None:
        """Return once every chunk is acknowledged."""

    @abstractmethod
    def count(self, word: str | None) -> int:
        """How many events a search for `word` finds; None finds all."""

    @abstractmethod
    def queries(self, needle: str) -> dict[str, Query]:
        """By the names in `answers.QUERIES`, less those that the store cannot express."""

    def create_schema(self) -> None:  # noqa: B027
        """Declare the fields, if the store needs that."""

    def idle(self) -> bool:
        """Whether background work has ended."""
        return True

    def flush(self) -> None:  # noqa: B027
        """Bring the files to their size at rest, without merging them."""

    @contextmanager
    def latency_by_service(self) -> Iterator[Mapping[str, Callable[[], dict[str, float]]]]:
        """Give the store's ways to sum these with a user's own code, by name."""
        yield {}

    @contextmanager
    def running(self) -> Iterator[float]:
        """Run the server for a `with` block; give the seconds from its start to ready."""
        began = time.perf_counter()
        self.server = self.launch()
        try:
            with closing(self.http):
                self.wait_until(self._ready, "ready", pause=0.01)
                yield time.perf_counter() - began
        finally:
            self.server.stop()

    def wait_until(self, reached: Callable[[], bool], what: str, pause: float) -> None:
        deadline = time.monotonic() + _WAIT_TIMEOUT
        while not reached():
            self.server.check_alive()
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{self.name} was not {what} after {_WAIT_TIMEOUT} s")
            time.sleep(pause)

    def _ready(self) -> bool:
        try:
            self.http.fetch(self.health_path)
        except (OSError, http.client.HTTPException, BenchmarkError):
            self.http.close()
            return False
        return True
