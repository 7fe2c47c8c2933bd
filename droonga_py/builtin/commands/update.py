"""`update`: change one record of a keyed dataset. It is a handler like any plugin's."""

from typing import Any

from droonga_py.model.errors import InvalidRequest
from droonga_py.model.fields import as_number, key_text, lookup
from droonga_py.model.limits import NESTING
from droonga_py.model.messages import Strict
from droonga_py.model.values import Record, nests_too_deep, pack
from droonga_py.plugin.context import Context
from droonga_py.plugin.work import Call, handler


class Update(Strict, frozen=True):
    key: str | int | float | bool
    set: dict[str, Any] = {}  # noqa: RUF012  # msgspec copies these defaults
    unset: list[str] = []  # noqa: RUF012
    increment: dict[str, int | float] = {}  # noqa: RUF012


@handler("update", route="key", body=Update)
def update(message: Call, context: Context) -> Record:
    """Sets, unsets and increments fields of one record, which it creates if need be."""
    body: Update = message.body
    if (field := context.dataset.key) is None:
        raise InvalidRequest(f"{message.dataset} has no key, so its events cannot be updated")
    if (record := context.find(body.key)) is None:
        _put(record := {}, field, body.key)
    for name, value in body.set.items():
        _put(record, name, value)
    for name in body.unset:
        holder, last = _holder(record, name, create=False)
        holder.pop(last, None)
    for name, step in body.increment.items():
        _put(record, name, _incremented(name, lookup(record, name), step))
    if key_text(lookup(record, field)) != key_text(body.key):
        raise InvalidRequest(f"an update cannot change the key {field!r}")
    context.add(record)
    return {"record": context.find(body.key)}  # as the dataset's adapters left it


def _incremented(name: str, value: Any, step: float) -> float:
    number = 0 if value is None else as_number(value) if isinstance(value, str) else value
    if type(number) not in (int, float):
        raise InvalidRequest(f"{name!r} holds {value!r:.100}, which cannot be incremented")
    total: float = number + step  # type: ignore[operator]
    if isinstance(total, int) and not -(2**63) <= total < 2**64:
        raise InvalidRequest(f"{name!r} would no longer fit 64 bits")
    return total


def _put(record: Record, name: str, value: Any) -> None:
    if (dots := name.count(".")) >= NESTING or (
        dots and nests_too_deep(pack(value), wrappers=-dots - 1)
    ):
        raise InvalidRequest(f"{name[:100]!r} would nest deeper than {NESTING} levels")
    holder, last = _holder(record, name, create=True)
    holder[last] = value


def _holder(record: Record, name: str, *, create: bool) -> tuple[Record, str]:
    """The map that holds the field, and its key there. A dot nests, unless that key exists."""
    while name not in record and "." in name:
        first, _, name = name.partition(".")
        inner = record.setdefault(first, {}) if create else record.get(first)
        if not isinstance(inner, dict):
            if create:
                raise InvalidRequest(f"{first!r} is not a map, so it cannot hold {name!r}")
            return {}, name
        record = inner
    return record, name
