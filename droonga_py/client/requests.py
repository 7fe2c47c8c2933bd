"""Each type of message. A client has a method for each, and `pipeline` takes many."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from droonga_py.client.results import Page, Rows
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.values import Record

T = TypeVar("T")
Key = str | int
Bound = str | float | datetime  # RFC 3339, an age such as "15m", or epoch seconds

_PAGE_EVENTS = 10_000


@dataclass(slots=True)
class Request(Generic[T]):
    type: str
    dataset: str | None
    body: Any
    read: Callable[[Any], T]  # from the reply's body to the result
    writes: bool = True
    idempotency_key: str | None = None  # by default a new one each time that it is run

    @property
    def work_s(self) -> float:
        timeout = self.body.get("timeout") if isinstance(self.body, dict) else None
        return timeout if isinstance(timeout, int | float) and 0 < timeout <= 3600 else 0


class Selection(TypedDict, total=False):
    since: Bound | None
    until: Bound | None
    timeout: float | None


class SearchOptions(Selection, total=False):
    limit: int | None
    order: Literal["newest", "oldest", "relevance"] | None
    cursor: str | None
    count: bool
    around: Mapping[str, Any] | None
    partial: bool


class DeleteOptions(Selection, total=False):
    query: str
    dry_run: bool


class CollectOptions(Selection, total=False):
    collect: str | Mapping[str, Any]
    map: str
    reduce: str
    finalize: str | Mapping[str, Any]
    params: Mapping[str, Any]
    fields: Sequence[str]
    out: str | Mapping[str, Any]
    partial: bool


def call(
    type: str, body: Any = None, *, dataset: str | None = None, idempotency_key: str | None = None
) -> Request[Any]:
    """Send a message of any type, and give the body of its reply."""
    return Request(type, dataset, body, lambda reply: reply, True, idempotency_key)


def add(
    dataset: str,
    records: Iterable[Record | str],
    *,
    tag: str | None = None,
    idempotency_key: str | None = None,
) -> Request[int]:
    """Store records, replacing those with the same keys in a keyed dataset. Gives their number."""
    body = _body({"records": _listed("records", records), "tag": tag})
    return Request("add", dataset, body, itemgetter("added"), True, idempotency_key)


def update(
    dataset: str,
    key: Key,
    *,
    set: Mapping[str, Any] | None = None,
    unset: Sequence[str] | None = None,
    increment: Mapping[str, float] | None = None,
    idempotency_key: str | None = None,
) -> Request[Record]:
    """Change a key's record, or create it. Gives the record as changed."""
    body = _body({"key": key, "set": set, "unset": unset, "increment": increment})
    return Request("update", dataset, body, _updated, True, idempotency_key)


def _updated(reply: Record | None) -> Record:
    """A purge forgets the reply that was kept for a repeat."""
    return {} if reply is None else dict(reply["record"])


def delete(
    dataset: str,
    keys: Iterable[Key] | None = None,
    *,
    idempotency_key: str | None = None,
    **options: Unpack[DeleteOptions],
) -> Request[int]:
    """Delete by keys or by `query`. Gives the number deleted."""
    body = _body({"keys": None if keys is None else _listed("keys", keys), **options})
    return Request("delete", dataset, body, itemgetter("deleted"), True, idempotency_key)


def find(dataset: str, keys: Iterable[Key]) -> Request[list[Record | None]]:
    """Each key's record, or None."""
    return Request("find", dataset, {"keys": _listed("keys", keys)}, itemgetter("records"), False)


def search(
    dataset: str, query: str | None = None, **options: Unpack[SearchOptions]
) -> Request[Page]:
    """One page of the events that match."""
    return Request("search", dataset, _body({"query": query, **options}), Page.read, False)


def collect(
    dataset: str,
    query: str | None = None,
    *,
    by: Sequence[str] | None = None,
    values: Mapping[str, str] | None = None,
    **options: Unpack[CollectOptions],
) -> Request[Rows]:
    """Aggregate the events that match. `by` and `values` are short for `collect={...}`."""
    body = _body({"query": query, **options})
    grouping = _body({"by": by, "values": values})
    if not body.keys() & {"collect", "map"}:
        body["collect"] = grouping
    elif grouping:
        raise InvalidRequest("by and values exclude collect and map")
    return Request("collect", dataset, body, Rows.read, "out" in body)


def first_page(dataset: str, query: str | None, options: SearchOptions) -> Request[Page]:
    request = search(dataset, query, **options)
    request.body.setdefault("limit", _PAGE_EVENTS)
    return request


def next_page(request: Request[Page], page: Page) -> Request[Page] | None:
    """A short page is not the last: the node also limits a page's bytes."""
    if page.cursor is None:
        return None
    return replace(request, body={**request.body, "cursor": page.cursor, "count": False})


def _body(given: Mapping[str, Any]) -> Record:
    return {
        name: value.astimezone().isoformat() if isinstance(value, datetime) else value
        for name, value in given.items()
        if value is not None
    }


def _listed(name: str, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str | bytes | dict):  # these iterate too, to letters and keys
        raise InvalidRequest(f"{name} must be a list, even of one")
    return list(items)
