"""A funnel: how many users took each step, after taking all those before it.

{"map": "funnel_steps", "reduce": "funnel_join", "finalize": "funnel_counts",
 "params": {"user": "user_id", "step": "action", "steps": ["view", "cart", "pay"]}}
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import droonga_py as droonga

Visits = list[tuple[int, int]]  # a time, and the number of a step


@droonga.function
def funnel_steps(event: droonga.Event, params: dict[str, Any]) -> Iterator[tuple[Any, Visits]]:
    """The step that the event is, under its user."""
    user, step = event.record.get(params["user"]), event.record.get(params["step"])
    if user is not None and step in params["steps"]:
        yield user, [(event.time, params["steps"].index(step))]


@droonga.function
def funnel_join(user: Any, visits: list[Visits]) -> Visits:
    """Keeps every visit: another shard may hold the step that makes one count."""
    return list(chain.from_iterable(visits))


@droonga.function
def funnel_counts(rows: list[dict[str, Any]], params: dict[str, Any]) -> list[dict[str, Any]]:
    """For each step, the users who reached it in order."""
    counts = [0] * len(params["steps"])
    for row in rows:
        wanted = 0
        for _, step in sorted(row["value"]):
            if step == wanted:
                counts[step] += 1
                wanted += 1
    return [{"key": step, "value": n} for step, n in zip(params["steps"], counts, strict=True)]
