"""An average. Averages of averages are wrong, so pairs of (sum, count) travel instead.

{"map": "sum_and_count", "reduce": "add_pairs", "finalize": "divide",
 "params": {"by": "service", "of": "latency_ms"}}
"""

from collections.abc import Iterator
from typing import Any

import droonga_py as droonga

Pair = tuple[float, int]


@droonga.function
def sum_and_count(event: droonga.Event, params: dict[str, str]) -> Iterator[tuple[Any, Pair]]:
    """The number in the field `of`, under the value of the field `by`."""
    if type(number := event.record.get(params["of"])) in (int, float):
        yield event.record.get(params["by"]), (number, 1)


@droonga.function
def add_pairs(key: Any, pairs: list[Pair]) -> Pair:
    """Gives what it takes, so it can be applied to its own results."""
    sums, counts = zip(*pairs, strict=True)
    return sum(sums), sum(counts)


@droonga.function
def divide(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Turns each (sum, count) into an average."""
    return [{"key": row["key"], "value": row["value"][0] / row["value"][1]} for row in rows]
