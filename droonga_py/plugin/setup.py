"""A catalog together with its plugins, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from droonga_py.catalog.checking import Checker
from droonga_py.catalog.schema import Catalog
from droonga_py.model.errors import CatalogError, suggestion
from droonga_py.plugin.api import Input, Output
from droonga_py.plugin.blame import blame
from droonga_py.plugin.registry import Registry

T = TypeVar("T", Input[Any], Output[Any])


@dataclass(frozen=True)
class Setup:
    catalog: Catalog
    registry: Registry
    inputs: dict[str, tuple[Input[Any], Any]]  # by name, each with its settings
    outputs: dict[str, tuple[Output[Any], Any]]

    @classmethod
    def of(cls, catalog: Catalog, registry: Registry, checker: Checker) -> Self:
        inputs = _configure("inputs", catalog.inputs, registry.inputs, checker)
        outputs = _configure("outputs", catalog.outputs, registry.outputs, checker)
        return cls(catalog, registry, inputs, outputs)


def _configure(
    section: str, entries: dict[str, dict[str, Any]], types: Mapping[str, T], checker: Checker
) -> dict[str, tuple[T, Any]]:
    configured = {}
    for name, entry in entries.items():
        settings = dict(entry)
        if (named := str(settings.pop("type", None) or "")) not in types:
            problem = f"unknown type {named!r}" if named else "missing the key `type`"
            checker.refuse((section, name, "type"), problem + suggestion(named, types))
        kind = types[named]
        try:
            configured[name] = kind, checker.convert(settings, kind.settings, (section, name))
        except CatalogError:
            raise
        except Exception as error:  # from the plugin's own checks
            checker.refuse((section, name), str(blame(f"checking the settings of {named}", error)))
    return configured
