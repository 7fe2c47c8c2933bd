"""Changes the fields of a record by their dotted names, which mean what they mean in a query."""

from collections.abc import Iterator
from typing import Any

from droonga_py.model.values import Record


def places(value: Any, name: str, *, in_lists: bool = True) -> Iterator[tuple[Record, str]]:
    """Each map that holds the field, with its key there. Nested spellings come first."""
    if isinstance(value, list) and in_lists:
        for item in value:
            yield from places(item, name)
    elif isinstance(value, dict):
        dot = -1
        while (dot := name.find(".", dot + 1)) >= 0:
            yield from places(value.get(name[:dot]), name[dot + 1 :], in_lists=in_lists)
        if name in value:
            yield value, name


def assign(record: Record, name: str, value: Any) -> None:
    """Set the field where it is, or else nested. A value that is in the way is not replaced."""
    if "." not in name:
        record[name] = value
        return
    found = list(places(record, name, in_lists=False))
    if found:
        holder, key = next((place for place in found if place[0][place[1]] is not None), found[0])
        holder[key] = value
        return
    parent, _, rest = name.partition(".")
    if isinstance(inner := record.setdefault(parent, {}), dict):
        assign(inner, rest, value)
    else:
        record[name] = value


def remove(record: Record, name: str, *, in_lists: bool = True) -> None:
    """Remove every spelling of the field."""
    if "." not in name:
        record.pop(name, None)
        return
    for holder, key in list(places(record, name, in_lists=in_lists)):
        holder.pop(key, None)
