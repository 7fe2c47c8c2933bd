"""`search`: events that match a query, a page at a time."""

import base64
import struct
from typing import Annotated, Literal

import msgspec

from droonga_py.builtin.commands.selecting import SelectingBody, scan
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import parse_event_id
from droonga_py.model.values import Record
from droonga_py.plugin import Command, Request, Role, Strict, hookimpl
from droonga_py.query.plans import Around, Found, Place, SearchPlan

Amount = Annotated[int, msgspec.Meta(ge=0, le=100_000)]

_CURSOR = struct.Struct(">?qqq")  # the order, and the place of the last event given


class Neighbours(Strict, frozen=True):
    id: str
    before: Amount = 10
    after: Amount = 10


class SearchBody(SelectingBody, frozen=True):
    limit: Amount = 20
    order: Literal["newest", "oldest", "relevance"] = "newest"
    cursor: str | None = None
    count: bool = False
    around: Neighbours | None = None


async def search(request: Request[SearchBody]) -> Record:
    body = request.body
    if body.order == "relevance":
        raise InvalidRequest("events are ordered by time: order is newest or oldest")
    if body.around and body.cursor:
        raise InvalidRequest("around and cursor exclude each other")
    newest_first = body.order == "newest"
    place = _read_cursor(body.cursor, newest_first) if body.cursor else None
    plan = SearchPlan(body.limit, newest_first, body.count, place, _around(body.around))
    found: Found
    found, answer = await scan(request, "droonga_py.engine.search:search", plan)
    if found.resume_after:
        cursor = _CURSOR.pack(newest_first, *found.resume_after)
        answer["cursor"] = base64.urlsafe_b64encode(cursor).decode().rstrip("=")
    if found.count is not None:
        answer["count"] = found.count
    return {"events": found.events, **answer}


def _read_cursor(cursor: str, newest_first: bool) -> Place:
    try:
        order, time, log, offset = _CURSOR.unpack(base64.urlsafe_b64decode(f"{cursor}=="))
    except (ValueError, struct.error):
        raise InvalidRequest("the cursor is not one that search gave") from None
    if order != newest_first:
        raise InvalidRequest("the cursor is from a search in the other order")
    return time, log, offset


def _around(neighbours: Neighbours | None) -> Around | None:
    if neighbours is None:
        return None
    try:
        return Around(*parse_event_id(neighbours.id), neighbours.before, neighbours.after)
    except ValueError as error:
        raise InvalidRequest(f"around: {error}") from None


@hookimpl
def droonga_commands() -> list[Command[SearchBody]]:
    return [Command("search", SearchBody, Role.READ, search)]
