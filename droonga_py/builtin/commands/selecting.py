"""What the commands that read events have in common."""

import time
from typing import Any

from droonga_py.model import times
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.values import Record
from droonga_py.plugin import Body, Request
from droonga_py.query.parser import parse_query
from droonga_py.query.plans import Selection


class FilteringBody(Body, frozen=True, kw_only=True):
    query: str | None = None
    since: str | int | float | None = None
    until: str | int | float | None = None


class SelectingBody(FilteringBody, frozen=True, kw_only=True):
    partial: bool = False


def selection_of(request: Request[Any]) -> Selection:
    body: FilteringBody = request.body
    text_fields, now = request.node.dataset(request.dataset).text, time.time_ns()
    return Selection(
        parse_query(body.query or "", text_fields),
        text_fields,
        _bound("since", body.since, now, times.EARLIEST),
        _bound("until", body.until, now, times.LATEST),
    )


async def scan(request: Request[Any], function: str, plan: object) -> tuple[Any, Record]:
    """The engine's result, and what the reply must say about shards that are missing from it."""
    body: SelectingBody = request.body
    selection = selection_of(request)
    result, missing = await request.node.data.scan(
        request.dataset, selection, function, plan, partial=body.partial, shard=request.shard
    )
    return result, {"missing": missing} if body.partial else {}


def _bound(name: str, value: str | float | None, now: int, default: int) -> int:
    try:
        moment = default if value is None else times.parse_moment(value, now)
    except ValueError as error:
        raise InvalidRequest(f"{name}: {error}") from None
    return min(max(moment, times.EARLIEST), times.LATEST)
