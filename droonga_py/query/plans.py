"""What a command asks of the engine, checked and ready to run."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from droonga_py.model import times
from droonga_py.model.errors import InvalidRequest, suggestion
from droonga_py.model.fields import TIME, as_number
from droonga_py.model.limits import MIB
from droonga_py.query.tree import EVERYTHING, Query

FUNCTIONS = ("count", "sum", "min", "max", "avg", "stddev", "distinct", "quantile")

PAGE_BYTES = 64 * MIB  # a page of large events ends here, with a cursor

Place = tuple[int, int, int]  # time, log, offset: the one order of a dataset's events


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a dataset's events a command is about."""

    query: Query = EVERYTHING
    text_fields: tuple[str, ...] = ()
    since: int = times.EARLIEST
    until: int = times.LATEST  # exclusive


@dataclass(frozen=True, slots=True)
class Around:
    log: int
    offset: int
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class SearchPlan:
    limit: int
    newest_first: bool = True
    count: bool = False
    resume_after: Place | None = None
    around: Around | None = None

    @property
    def needs_every_shard(self) -> bool:
        """An event's id can lead to any shard, whatever the query says."""
        return self.around is not None


@dataclass(frozen=True, slots=True)
class Statistics:
    """What BM25 needs to know about a dataset."""

    average_length: float
    weights: tuple[float, ...]  # of the query's terms


@dataclass(frozen=True, slots=True)
class RankPlan:
    """A later page keeps the first one's statistics, so that writes do not shift its scores."""

    limit: int
    count: bool = False
    resume_after: Place | None = None
    below: float = 0.0  # the score at `resume_after`
    statistics: Statistics | None = None
    needs_every_shard: ClassVar[bool] = True


@dataclass(frozen=True, slots=True)
class Found:
    """The answer to a SearchPlan or a RankPlan."""

    events: list[dict[str, Any]]
    resume_after: Place | None  # set while more remain
    count: int | None
    statistics: Statistics | None = None


@dataclass(frozen=True, slots=True)
class GroupKey:
    field: str
    bucket: int | None = None  # set for `_time`

    @classmethod
    def parse(cls, text: str) -> Self:
        field, _, span = text.partition(":")
        if field != TIME:
            return cls(text)
        try:
            return cls(TIME, times.parse_duration(span))
        except ValueError:
            raise InvalidRequest(f"{text!r} is not a time bucket such as _time:1h") from None


@dataclass(frozen=True, slots=True)
class Aggregate:
    function: str
    field: str | None = None
    fraction: float = 0.0  # of a quantile

    @classmethod
    def parse(cls, text: str) -> Self:
        call = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text, re.DOTALL)
        if not call:
            raise InvalidRequest(f"{text!r} is not a value such as count() or avg(latency_ms)")
        function, field, fraction = call[1].lower(), call[2].strip(), 0.0
        if function not in FUNCTIONS:
            raise InvalidRequest(f"unknown function {function!r}{suggestion(function, FUNCTIONS)}")
        if function == "quantile":
            field, _, last = (part.strip() for part in field.rpartition(","))
            number = as_number(f"0{last}") if last else None
            if number is None or not 0 <= number <= 1 or not field:
                raise InvalidRequest(f"{text!r} needs a field and a fraction from 0 to 1")
            fraction = float(number)
        if function == "count" and field in ("", "*"):
            return cls(function)
        if not field or field == TIME:
            raise InvalidRequest(f"{text!r} needs a field of the records")
        quoted = len(field) > 1 and field[0] == field[-1] == '"'
        return cls(function, field[1:-1] if quoted else field, fraction)


@dataclass(frozen=True, slots=True)
class SortKey:
    column: str
    descending: bool = False


@dataclass(frozen=True, slots=True)
class CollectPlan:
    by: tuple[GroupKey, ...]
    values: dict[str, Aggregate]
    sort: tuple[SortKey, ...] = ()
    limit: int | None = None
