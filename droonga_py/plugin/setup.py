"""A catalog together with its plugins, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from droonga_py.catalog.checking import Checker, Place
from droonga_py.catalog.schema import Catalog
from droonga_py.model.errors import CatalogError, suggestion
from droonga_py.model.events import Follow
from droonga_py.plugin.api import Input, Output
from droonga_py.plugin.blame import blame
from droonga_py.plugin.bundle import Bundle, Offer
from droonga_py.plugin.registry import Registry
from droonga_py.plugin.work import Form

T = TypeVar("T", Input[Any], Output[Any])


@dataclass(frozen=True)
class Setup:
    catalog: Catalog
    bundle: Bundle
    offers: list[Offer]
    registry: Registry  # of the plugins that run in the node's own process
    inputs: dict[str, tuple[Input[Any], Any]]  # by name, each with its settings
    outputs: dict[str, tuple[Output[Any], Any]]

    @classmethod
    def of(cls, bundle: Bundle, offers: list[Offer], registry: Registry, checker: Checker) -> Self:
        catalog = bundle.catalog
        inputs = _configure("inputs", catalog.inputs, registry.inputs, checker)
        outputs = _configure("outputs", catalog.outputs, registry.outputs, checker)
        setup = cls(catalog, bundle, offers, registry, inputs, outputs)
        for number, route in enumerate(catalog.routes):
            if route.handle:
                setup._check_handle(route.handle, ("routes", number, "handle"), checker)
        return setup

    def _check_handle(self, handle: Follow, place: Place, checker: Checker) -> None:
        if (handler := self.handlers.get(handle.type)) is None:
            hint = suggestion(handle.type, self.handlers)
            checker.refuse((*place, "type"), f"no plugin handles {handle.type!r}{hint}")
        if handler.route == "key" and handle.key is None:
            checker.refuse(place, f"missing the key `key`, by which {handle.type} is routed")

    def _named(self, kind: str) -> dict[str, Offer]:
        return {offer.name: offer for offer in self.offers if offer.kind == kind}

    @cached_property
    def adapters(self) -> dict[str, Offer]:
        return self._named("adapter")

    @cached_property
    def handlers(self) -> dict[str, Offer]:
        return self._named("handler")

    @cached_property
    def functions(self) -> dict[str, Offer]:
        return self._named("function")

    @cached_property
    def adapted(self) -> set[tuple[Form | None, str | None]]:
        """The types of message whose requests or replies have adapters."""
        return {(offer.form, offer.adapts) for offer in self.adapters.values()}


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
