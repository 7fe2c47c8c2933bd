"""What the node tells a worker about a `collect` with functions. The node imports only this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from droonga_py.model.limits import MIB
from droonga_py.query.plans import Selection, SortKey
from droonga_py.store.sources import ShardView

REDUCERS = {"sum": sum, "min": min, "max": max}

MAX_KEYS = 2_000_000
MAX_STATE_BYTES = 128 * MIB

# A task should outweigh the cost of a call, and leave enough of them to keep every worker busy.
_TASK_EVENTS = range(20_000, 500_000)
_TASKS_A_WORKER = 6
_LOGGED_EVENT_BYTES = 256  # a guess, since a range of the log does not say how many it holds


@dataclass(frozen=True)
class Job:
    """The functions go by name."""

    map: str | None = None
    collect: str | None = None
    fields: tuple[str, ...] | None = None  # the only ones that `map` or `collect` gets
    reduce: str | None = None
    finalize: str | None = None
    sort: tuple[SortKey, ...] = ()
    limit: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    out_key: tuple[str, ...] | None = None  # the columns that key a row; None for a reply

    @property
    def functions(self) -> list[str]:
        """The names of those that plugins provide."""
        reduce = None if self.reduce in REDUCERS else self.reduce
        names = (self.map, self.collect, reduce, self.finalize)
        return [name for name in names if name is not None]


@dataclass
class Task:
    views: list[ShardView] = field(default_factory=list)
    events: int = 0


def tasks_of(views: list[ShardView], selection: Selection, workers: int) -> list[Task]:
    """Largest first, so that the workers finish at about the same time."""
    pieces = sorted(_pieces(views, selection), key=lambda piece: piece[0], reverse=True)
    even = sum(events for events, _ in pieces) // (workers * _TASKS_A_WORKER)
    size = min(max(even, _TASK_EVENTS.start), _TASK_EVENTS.stop)
    tasks: list[Task] = []
    for events, view in pieces:
        if not tasks or tasks[-1].events + events > size:
            tasks.append(Task())
        tasks[-1].views.append(view)
        tasks[-1].events += events
    return tasks


def _pieces(views: Iterable[ShardView], selection: Selection) -> Iterator[tuple[int, ShardView]]:
    for view in views:
        for segment in view.segments:
            if segment.last_time >= selection.since and segment.first_time < selection.until:
                yield segment.events, replace(view, segments=[segment], tail=[])
        for piece in view.tail:
            events = (piece.end - piece.start) // _LOGGED_EVENT_BYTES + 1
            yield events, replace(view, segments=[], tail=[piece])
