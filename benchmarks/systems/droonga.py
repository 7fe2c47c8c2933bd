"""droonga-py: one node with one dataset, partitioned by day, and nothing tuned.

Events come over the forward protocol; an ack means synced to disk and searchable.
"""

import importlib.metadata
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from benchmarks.answers import NEWEST, PHRASE, TOP, WORD
from benchmarks.payloads import DATASET
from benchmarks.process import Server
from benchmarks.systems.base import Query, System
from benchmarks.wire import HOST, TIMEOUT, forward_chunks, free_ports
from droonga_py import Client

COMMAND = (sys.executable, "-m", "droonga_py")
BY_DAY = {"time": "1d"}

_PLUGIN = Path(__file__).resolve().parents[1] / "plugin.py"


def environment() -> dict[str, str]:
    """The caller's, less the settings meant for some other node."""
    return {name: value for name, value in os.environ.items() if not name.startswith("DROONGA_")}


class Droonga(System):
    name = "droonga-py"
    health_path = "/health"

    def __init__(self, folder: Path, partition: Mapping[str, object] = BY_DAY) -> None:
        port, self.forward_port = free_ports(2)
        super().__init__(folder, port)
        self._partition = dict(partition)
        self._catalog = folder / "catalog.yaml"
        self.configure(plugin=False)

    def configure(self, *, plugin: bool, adapter: str | None = None, **datasets: object) -> None:
        """Write the catalog."""
        logs = {"partition": self._partition, "adapters": [adapter] if adapter else []}
        catalog = {
            "plugins": [str(_PLUGIN)] if plugin else [],
            "datasets": {DATASET: logs, **datasets},
            "routes": [{"match": "**", "dataset": DATASET}],
        }
        self._catalog.write_text(yaml.safe_dump(catalog))

    def client(self) -> Client:
        return Client(f"{HOST}:{self.forward_port}", token="", timeout=TIMEOUT)

    @contextmanager
    def latency_by_service(self) -> Iterator[Mapping[str, Callable[[], dict[str, float]]]]:
        """The plugin is loaded for this alone, so that the other figures are of a plain node."""

        def run(**more: Any) -> dict[str, float]:
            rows = client.collect(
                DATASET, map="latency_by_service", reduce="sum", timeout=TIMEOUT, **more
            )
            return {row["key"]: row["value"] for row in rows}

        self.configure(plugin=True)
        with self.client() as client:
            self.wait_until(lambda: client.call("catalog.fetch").get("plugins"), "reloaded", 0.1)
            yield {
                "`map` on whole records": run,
                "`map` with `fields`": lambda: run(fields=["service", "latency_ms"]),
            }
        self.configure(plugin=False)

    def launch(self) -> Server:
        command: list[str | Path] = [
            *COMMAND, "serve", self._catalog,
            "--data", self.data,
            "--forward", f"{HOST}:{self.forward_port}",
            "--http", f"{HOST}:{self.port}",
        ]  # fmt: skip
        return Server(command, environment(), self.folder / "server.log")

    def version(self) -> str:
        return importlib.metadata.version("droonga-py")

    def send(self, chunks: Iterator[bytes]) -> None:
        forward_chunks(self.forward_port, chunks)

    def count(self, word: str | None) -> int:
        message = _message("search", {"query": word or "*", "count": True, "limit": 1})
        return int(self.http.call("/messages", message)["body"]["count"])

    def idle(self) -> bool:
        return bool(self.http.call("/messages", {"type": "system.status"})["body"]["idle"])

    def queries(self, needle: str) -> dict[str, Query]:
        count = {"n": "count()"}
        return {
            "needle": _query("search", {"query": f"trace_id:{needle}"}, _trace_ids),
            "word": _text_search(WORD),
            "phrase": _text_search(f'"{PHRASE}"'),
            "group": _collect(
                ["service"],
                count | {"average": "avg(latency_ms)"},
                lambda rows: {row["service"]: [row["n"], row["average"]] for row in rows},
            ),
            "histogram": _collect(
                ["_time:1h", "service"],
                count,
                lambda rows: [[_seconds(row["_time"]), row["service"], row["n"]] for row in rows],
                query="status:>=500",
            ),
            "top_users": _collect(
                ["user_id"],
                count,
                lambda rows: [[row["user_id"], row["n"]] for row in rows],
                finalize={"sort": ["-n"], "limit": TOP},
            ),
            "p95": _collect(
                ["service"],
                {"p95": "quantile(latency_ms, 0.95)"},
                lambda rows: {row["service"]: row["p95"] for row in rows},
            ),
        }


def _message(kind: str, body: dict[str, Any]) -> dict[str, Any]:
    return {"type": kind, "dataset": DATASET, "body": body}


def _query(kind: str, body: dict[str, Any], read: Callable[[Any], Any]) -> Query:
    encoded = json.dumps(_message(kind, body)).encode()
    return Query("/messages", encoded, lambda reply: read(reply["body"]))


def _text_search(query: str) -> Query:
    body = {"query": query, "count": True, "limit": NEWEST}
    return _query("search", body, lambda found: [found["count"], _trace_ids(found)])


def _collect(
    by: list[str], values: dict[str, str], read: Callable[[Any], Any], **more: object
) -> Query:
    body = {"collect": {"by": by, "values": values}, **more}
    return _query("collect", body, lambda result: read(result["rows"]))


def _trace_ids(found: Any) -> list[str]:
    return [event["record"]["trace_id"] for event in found["events"]]


def _seconds(rfc3339: str) -> int:
    return int(datetime.fromisoformat(rfc3339).timestamp())
