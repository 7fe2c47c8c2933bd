"""`search`: events that match a query, a page at a time."""

import base64
import math
import struct
from typing import Annotated, Literal, get_args

import msgspec

from droonga_py.builtin.commands.selecting import SelectingBody, scan
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import parse_event_id
from droonga_py.model.values import Record
from droonga_py.plugin import Command, Request, Role, Strict, hookimpl
from droonga_py.query.plans import Around, Found, Place, RankPlan, SearchPlan, Statistics

Amount = Annotated[int, msgspec.Meta(ge=0, le=100_000)]

Order = Literal["newest", "oldest", "relevance"]

_ORDERS = get_args(Order)
_CURSOR = struct.Struct(">Bqqq")  # the order, and the place of the last event; then any floats


class Neighbours(Strict, frozen=True):
    id: str
    before: Amount = 10
    after: Amount = 10


class SearchBody(SelectingBody, frozen=True):
    limit: Amount = 20
    order: Order | None = None
    cursor: str | None = None
    count: bool = False
    around: Neighbours | None = None


async def search(request: Request[SearchBody]) -> Record:
    body = request.body
    keyed = request.node.dataset(request.dataset).key is not None
    order = body.order or ("relevance" if keyed and not body.around else "newest")
    if body.around and (body.cursor or order == "relevance"):
        raise InvalidRequest("around goes with neither a cursor nor the order relevance")
    place, scoring = _read_cursor(body.cursor, order) if body.cursor else (None, ())
    found: Found
    if order == "relevance":
        ranking = RankPlan(body.limit, body.count, place)
        if scoring:
            statistics = Statistics(scoring[1], scoring[2:])
            ranking = RankPlan(body.limit, body.count, place, scoring[0], statistics)
        found, answer = await scan(request, "droonga_py.engine.relevance:rank", ranking)
    else:
        plan = SearchPlan(body.limit, order == "newest", body.count, place, _around(body.around))
        found, answer = await scan(request, "droonga_py.engine.search:search", plan)
    if found.resume_after:
        answer["cursor"] = _cursor(order, found.resume_after, found)
    if found.count is not None:
        answer["count"] = found.count
    return {"events": found.events, **answer}


def _cursor(order: Order, place: Place, found: Found) -> str:
    cursor = _CURSOR.pack(_ORDERS.index(order), *place)
    if statistics := found.statistics:
        scoring = found.events[-1]["score"], statistics.average_length, *statistics.weights
        cursor += struct.pack(f">{len(scoring)}d", *scoring)
    return base64.urlsafe_b64encode(cursor).decode().rstrip("=")


def _read_cursor(cursor: str, order: Order) -> tuple[Place, tuple[float, ...]]:
    try:
        data = base64.urlsafe_b64decode(f"{cursor}==")
        given, time, log, offset = _CURSOR.unpack_from(data)
        scoring = tuple(number for (number,) in struct.iter_unpack(">d", data[_CURSOR.size :]))
        if scoring and not (all(map(math.isfinite, scoring)) and min(scoring[1:]) > 0):
            raise ValueError
    except (ValueError, struct.error):
        raise InvalidRequest("the cursor is not one that search gave") from None
    if given != _ORDERS.index(order):
        raise InvalidRequest("the cursor is from a search in another order")
    return (time, log, offset), scoring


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
