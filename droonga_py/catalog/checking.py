"""Checks parts of a catalog against their shapes, and says where a fault is."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import msgspec

from droonga_py.catalog.schema import UNSUPPORTED_KEYS
from droonga_py.model.errors import CatalogError, suggestion
from droonga_py.model.messages import field_shapes

T = TypeVar("T")
Place = tuple[str | int, ...]

_YAML_TERMS = {
    "Object missing required field": "missing the key",
    "`object`": "keys and values",
    "`array`": "a list",
    "`str | null`": "text",
    "`str`": "text",
    "`int`": "a whole number",
    "`null`": "nothing",
    "`bool`": "true or false",
    "`float`": "a number",
}


class Checker:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Place, int] = {}

    def refuse(self, place: Place, problem: str) -> NoReturn:
        raise self._fault(place, problem) from None

    def _fault(self, place: Place, problem: str) -> CatalogError:
        line = next(filter(None, map(self.lines.get, _prefixes(place))), None)
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        cause = f"{where[1:]}: {problem}" if where else problem
        return CatalogError(
            f"{self.origin}, line {line}: {cause}" if line else f"{self.origin}: {cause}"
        )

    def convert(self, value: Any, shape: type[T], place: Place) -> T:
        """Check the part at `place` against `shape`."""
        value = self._known_keys(value, shape, place)
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            raise self._explained(error, place) from None

    def _explained(self, error: msgspec.ValidationError, place: Place) -> CatalogError:
        problem, _, inner = str(error).partition(" - at `$")
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", inner):
            place += (key or int(index),)
        if keyed := re.fullmatch(r"([a-z_]+): (.*)", problem, re.DOTALL):  # a schema.Fault
            return self._fault((*place, keyed[1]), keyed[2])
        for theirs, ours in _YAML_TERMS.items():
            problem = problem.replace(theirs, ours)
        return self._fault(place, problem[:1].lower() + problem[1:])

    def _known_keys(self, value: Any, shape: Any, place: Place) -> Any:
        """Refuses an unknown choice or key, even a blank one. A known blank takes its default."""
        if get_origin(shape) is Literal and isinstance(value, str):
            choices = list(map(str, get_args(shape)))
            if value not in choices:
                self.refuse(place, f"unknown choice {value!r}{suggestion(value.lower(), choices)}")
        if not isinstance(value, dict) or (fields := field_shapes(shape)) is None:
            return value
        for key in value:
            if key in UNSUPPORTED_KEYS.get(shape, ()):
                self.refuse((*place, key), "this release does not support this key")
            if key not in fields:
                self.refuse((*place, key), f"unknown key{suggestion(key.lower(), fields)}")
        return {
            key: self._known_keys(item, fields[key], (*place, key))
            for key, item in value.items()
            if item is not None
        }


def _prefixes(place: Place) -> Iterator[Place]:
    return (place[:length] for length in range(len(place), -1, -1))
