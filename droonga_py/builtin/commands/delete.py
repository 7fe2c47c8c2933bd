"""`delete`: by keys, by a query, or by events' ids."""

from collections import defaultdict

from droonga_py.builtin.commands.find import Keys
from droonga_py.builtin.commands.selecting import FilteringBody, selection_of
from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import Forbidden, InvalidRequest
from droonga_py.model.events import parse_event_id, receipt_for
from droonga_py.model.fields import as_text
from droonga_py.model.values import Record
from droonga_py.plugin import Command, Request, Role, hookimpl
from droonga_py.query.tree import EVERYTHING

_PART = 2**63  # which no `add` with the same idempotency key reaches


class DeleteBody(FilteringBody, frozen=True):
    keys: Keys | None = None
    ids: list[str] | None = None
    dry_run: bool = False


async def delete(request: Request[DeleteBody]) -> Record:
    body, dataset, data = request.body, request.dataset, request.node.data
    selection = selection_of(request)
    if dataset.startswith("_") and dataset != ERRORS:
        raise Forbidden(f"only the node itself writes to {dataset}")
    if sum(form is not None for form in (body.keys, body.query, body.ids)) != 1:
        raise InvalidRequest("a delete takes exactly one of keys, query and ids")
    if body.query is None and (body.since, body.until) != (None, None):
        raise InvalidRequest("since and until go with a query")
    if body.query is not None and selection.query == EVERYTHING and body.query.strip() != "*":
        raise InvalidRequest("the query is empty; to delete everything, say *")
    receipt = receipt_for(request.key, _PART)
    if body.keys is not None:
        keys = list(map(as_text, body.keys))
        count = await data.delete_keys(dataset, keys, request.write, receipt, dry_run=body.dry_run)
    else:
        ids = None if body.ids is None else _by_log(body.ids)
        count = await data.delete_matches(dataset, selection, ids, receipt, dry_run=body.dry_run)
    return {"deleted": count}


def _by_log(ids: list[str]) -> dict[int, list[int]]:
    offsets = defaultdict(list)
    try:
        for log, offset in map(parse_event_id, ids):
            offsets[log].append(offset)
    except ValueError as error:
        raise InvalidRequest(f"ids: {error}") from None
    return offsets


@hookimpl
def droonga_commands() -> list[Command[DeleteBody]]:
    return [Command("delete", DeleteBody, Role.WRITE, delete, pipelined=True)]
