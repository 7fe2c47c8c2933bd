"""The plugin that the measured node loads, written as a user would write it."""

from collections.abc import Iterator
from typing import Any

import droonga_py as droonga


@droonga.adapter
def slow_events(event: droonga.Event) -> None:
    event.record["slow"] = event.record["latency_ms"] > 100


@droonga.adapter(batch=True, fields=["latency_ms"])
def slow_batches(batch: Any) -> Any:
    import pyarrow.compute as pc

    return batch.append_column("slow", pc.greater(batch["latency_ms"], 100))


@droonga.handler("visit.add", route="key")
def add_visit(message: droonga.Call, context: droonga.Context) -> int:
    user = context.find(message.body["key"]) or {"id": message.body["key"], "visits": 0}
    user["visits"] += 1
    context.add(user)
    return int(user["visits"])


@droonga.function
def latency_by_service(event: droonga.Event) -> Iterator[tuple[str, float]]:
    yield event.record["service"], event.record["latency_ms"]
