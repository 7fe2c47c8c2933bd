"""`collect`: groups of events and values for each, by built-in aggregates or by functions."""

from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, Literal

import msgspec

from droonga_py.builtin.commands import collect_out
from droonga_py.builtin.commands.collect_functions import check_functions, in_worker, map_reduce
from droonga_py.builtin.commands.selecting import SelectingBody, scan
from droonga_py.model.errors import InvalidRequest, suggestion
from droonga_py.model.values import Record
from droonga_py.plugin import Command, Request, Role, Strict, hookimpl
from droonga_py.query.plans import Aggregate, CollectPlan, GroupKey, SortKey
from droonga_py.runtime.map_reduce_job import Job


class Grouping(Strict, frozen=True):
    by: Annotated[tuple[str, ...], msgspec.Meta(max_length=16)] = ()
    values: Annotated[dict[str, str], msgspec.Meta(max_length=64)] | None = None


class Finalize(Strict, frozen=True):
    sort: str | Annotated[tuple[str, ...], msgspec.Meta(max_length=80)] = ()
    limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class CollectBody(SelectingBody, frozen=True):
    collect: Grouping | str | None = None
    map: str | None = None
    reduce: str | None = None
    finalize: Finalize | str = Finalize()
    out: Literal["reply"] | collect_out.Out = "reply"
    params: dict[str, Any] | None = None
    fields: Annotated[tuple[str, ...], msgspec.Meta(max_length=256)] | None = None


async def collect(request: Request[CollectBody]) -> Record:
    body = request.body
    _check_combination(body)
    order = body.finalize if isinstance(body.finalize, Finalize) else Finalize()
    plan = _plan(body.collect, order) if isinstance(body.collect, Grouping) else None
    out = body.out if isinstance(body.out, collect_out.Out) else None
    key_columns = tuple(key.field for key in plan.by) if plan else ("key",)
    job = Job(
        map=body.map,
        collect=body.collect if isinstance(body.collect, str) else None,
        fields=body.fields,
        reduce=body.reduce,
        finalize=body.finalize if isinstance(body.finalize, str) else None,
        sort=() if plan else _sort(order, _pair_columns(order)),
        limit=order.limit,
        params=body.params or {},
        out_key=key_columns if out else None,
    )
    check_functions(request, job)
    if out:
        collect_out.check(request, out)
    if plan is None:
        result, answer = await map_reduce(request, job)
    else:
        result, answer = await scan(request, "droonga_py.engine.collect:collect", plan)
        if job.finalize or out:
            result = await in_worker(request, "finalize", job, result)
    return (await collect_out.write(request, out, *result) if out else {"rows": result}) | answer


def _check_combination(body: CollectBody) -> None:
    if (body.collect is None) == (body.map is None):
        raise InvalidRequest("give either `collect` or `map`, and not both")
    if isinstance(body.collect, Grouping) and body.reduce is not None:
        raise InvalidRequest("`reduce` goes with a function; built-in values reduce themselves")
    if not isinstance(body.collect, Grouping) and body.reduce is None:
        raise InvalidRequest("a function needs `reduce`: sum, min, max or a function's name")
    if body.fields is not None and body.map is None and not isinstance(body.collect, str):
        raise InvalidRequest("`fields` names what a `map` or a `collect` function reads")


def _plan(grouping: Grouping, finalize: Finalize) -> CollectPlan:
    by = tuple(map(GroupKey.parse, grouping.by))
    asked = {"count": "count()"} if grouping.values is None else grouping.values
    values = {name: Aggregate.parse(text) for name, text in asked.items()}
    columns = Counter([*(key.field for key in by), *values])
    if repeated := [name for name, times in columns.items() if times > 1]:
        raise InvalidRequest(f"two columns would be named {repeated[0]!r}")
    return CollectPlan(by, values, _sort(finalize, columns, grouping.by), finalize.limit)


def _sort_texts(finalize: Finalize) -> tuple[str, ...]:
    return (finalize.sort,) if isinstance(finalize.sort, str) else finalize.sort


def _pair_columns(finalize: Finalize) -> set[str]:
    """A value may be a map, whose fields are not known beforehand."""
    names = (text.removeprefix("-") for text in _sort_texts(finalize))
    return {"key", "value", *(name for name in names if name.startswith("value."))}


def _sort(
    finalize: Finalize, columns: Collection[str], by: Collection[str] = ()
) -> tuple[SortKey, ...]:
    sort = []
    for text in _sort_texts(finalize):
        descending = text.startswith("-") and text not in columns
        name = text[descending:]
        if name.startswith("_time:") and name in by:
            name = "_time"
        if name not in columns:
            raise InvalidRequest(f"sort: there is no column {name!r}{suggestion(name, columns)}")
        sort.append(SortKey(name, descending))
    return tuple(sort)


@hookimpl
def droonga_commands() -> list[Command[CollectBody]]:
    return [Command("collect", CollectBody, Role.READ, collect)]
