"""Checks parts of a catalog against their shapes, and says where a fault is."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import msgspec

from droonga_py.catalog.schema import UNSUPPORTED_KEYS, Catalog, Dataset
from droonga_py.model.errors import CatalogError, suggestion
from droonga_py.model.messages import field_shapes

T = TypeVar("T")
Place = tuple[str | int, ...]

_DATASET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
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
        raise self.fault(place, problem) from None

    def fault(self, place: Place, problem: str) -> CatalogError:
        line = next(filter(None, map(self.lines.get, _prefixes(place))), None)
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        cause = f"{where[1:]}: {problem}" if where else problem
        return CatalogError(
            f"{self.origin}, line {line}: {cause}" if line else f"{self.origin}: {cause}"
        )

    def dataset(self, name: str, entry: Any) -> Dataset:
        """A dataset's entry as a user wrote it. A bare name takes every default."""
        self.dataset_name(name)
        if isinstance(entry, dict) and "derived" in entry:
            self.refuse(("datasets", name, "derived"), "only the out of a collect sets this")
        return self.convert({} if entry is None else entry, Dataset, ("datasets", name))

    def dataset_name(self, name: str) -> None:
        if not _DATASET_NAME.fullmatch(name):
            problem = "a name starts with a letter or digit, and may also hold _ . and -"
            self.refuse(("datasets", name[:200]), problem)

    def references(self, catalog: Catalog) -> None:
        """Every dataset that a route names must be there."""
        for number, route in enumerate(catalog.routes):
            named: dict[Place, str] = {("dataset",): route.dataset}
            if route.handle:
                named["handle", "dataset"] = route.handle.dataset
            for key, name in named.items():
                if name not in catalog.datasets:
                    problem = f"there is no dataset {name!r}{suggestion(name, catalog.datasets)}"
                    self.refuse(("routes", number, *key), problem)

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
            return self.fault((*place, keyed[1]), keyed[2])
        for theirs, ours in _YAML_TERMS.items():
            problem = problem.replace(theirs, ours)
        return self.fault(place, problem[:1].lower() + problem[1:])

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
