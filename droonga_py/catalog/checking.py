"""Checks parts of a catalog against their shapes, and says where a fault is."""

import re
from collections.abc import Iterator
from typing import Any, NoReturn, TypeVar

import msgspec

from droonga_py.catalog.schema import Partition
from droonga_py.model.errors import CatalogError, suggestion

T = TypeVar("T")
Place = tuple[str | int, ...]

_YAML_TERMS = {
    "Object missing required field": "missing the key",
    "`object`": "keys and values",
    "`array`": "a list",
    "`str | null`": "text",
    "`str`": "text",
    "`int`": "a whole number",
    "Invalid enum value": "unknown choice",
}


class Checker:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Place, int] = {}

    def refuse(self, place: Place, problem: str) -> NoReturn:
        line = next(filter(None, map(self.lines.get, _prefixes(place))), None)
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        cause = f"{where[1:]}: {problem}" if where else problem
        raise CatalogError(
            f"{self.origin}, line {line}: {cause}" if line else f"{self.origin}: {cause}"
        )

    def convert(self, value: Any, shape: type[T], place: Place) -> T:
        """Check the part at `place` against `shape`."""
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            problem, _, inner = str(error).partition(" - at `$")
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", inner):
            place += (key or int(index),)
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            owner: Any = Partition if place[-1:] == ("partition",) and inner else shape
            hint = suggestion(unknown[1].lower(), getattr(owner, "__struct_encode_fields__", ()))
            self.refuse((*place, unknown[1]), f"unknown key{hint}")
        if keyed := re.fullmatch(r"([a-z_]+): (.*)", problem, re.DOTALL):  # a schema.Fault
            self.refuse((*place, keyed[1]), keyed[2])
        for theirs, ours in _YAML_TERMS.items():
            problem = problem.replace(theirs, ours)
        self.refuse(place, problem[0].lower() + problem[1:])  # noqa: RET503  # it raises


def _prefixes(place: Place) -> Iterator[Place]:
    return (place[:length] for length in range(len(place), -1, -1))
