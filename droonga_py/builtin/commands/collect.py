"""`collect`: groups of events, and values for each group."""

from collections import Counter
from typing import Annotated, Literal

import msgspec

from droonga_py.builtin.commands.selecting import SelectingBody, scan
from droonga_py.model.errors import InvalidRequest, suggestion
from droonga_py.model.values import Record
from droonga_py.plugin import Command, Request, Role, Strict, hookimpl
from droonga_py.query.plans import Aggregate, CollectPlan, GroupKey, SortKey


class Grouping(Strict, frozen=True):
    by: Annotated[tuple[str, ...], msgspec.Meta(max_length=16)] = ()
    values: Annotated[dict[str, str], msgspec.Meta(max_length=64)] | None = None


class Finalize(Strict, frozen=True):
    sort: str | Annotated[tuple[str, ...], msgspec.Meta(max_length=80)] = ()
    limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class CollectBody(SelectingBody, frozen=True):
    collect: Grouping
    finalize: Finalize = Finalize()
    out: Literal["reply"] = "reply"


async def collect(request: Request[CollectBody]) -> Record:
    plan = _plan(request.body.collect, request.body.finalize)
    rows, answer = await scan(request, "droonga_py.engine.collect:collect", plan)
    return {"rows": rows, **answer}


def _plan(grouping: Grouping, finalize: Finalize) -> CollectPlan:
    by = tuple(map(GroupKey.parse, grouping.by))
    asked = {"count": "count()"} if grouping.values is None else grouping.values
    values = {name: Aggregate.parse(text) for name, text in asked.items()}
    columns = Counter([*(key.field for key in by), *values])
    if repeated := [name for name, times in columns.items() if times > 1]:
        raise InvalidRequest(f"two columns would be named {repeated[0]!r}")
    sort = []
    for text in (finalize.sort,) if isinstance(finalize.sort, str) else finalize.sort:
        descending = text.startswith("-") and text not in columns
        name = text[descending:]
        if name.startswith("_time:") and name in grouping.by:
            name = "_time"
        if name not in columns:
            raise InvalidRequest(f"sort: there is no column {name!r}{suggestion(name, columns)}")
        sort.append(SortKey(name, descending))
    return CollectPlan(by, values, tuple(sort), finalize.limit)


@hookimpl
def droonga_commands() -> list[Command[CollectBody]]:
    return [Command("collect", CollectBody, Role.READ, collect)]
