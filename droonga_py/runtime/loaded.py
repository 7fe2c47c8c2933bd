"""A worker's copy of the plugins, with their settings from the catalog bound to them."""

import functools
import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from droonga_py.catalog.checking import Checker, Place
from droonga_py.catalog.schema import AdapterEntry, Dataset
from droonga_py.model.errors import CatalogError, suggestion
from droonga_py.model.messages import field_shapes
from droonga_py.plugin.blame import blame
from droonga_py.plugin.bundle import Bundle, Offer
from droonga_py.plugin.registry import Registry
from droonga_py.plugin.work import Adapter, Form, Work
from droonga_py.runtime.guard import watched
from droonga_py.workers.channel import ask

IMPORT_SECONDS = 20


@dataclass(frozen=True)
class Bound:
    work: Any
    call: Callable[..., Any]


class Loaded:
    """Constructing it raises a CatalogError for a name or a setting that the plugins refuse."""

    def __init__(self, bundle: Bundle, registry: Registry, checker: Checker) -> None:
        self.version = bundle.version
        self.catalog = catalog = bundle.catalog
        self.registry = registry
        self._checker = checker
        known = [*registry.adapters, *registry.handlers, *registry.functions]
        for name in catalog.settings.keys() - set(known):
            checker.refuse(("settings", name), f"no plugin has {name!r}{suggestion(name, known)}")
        self.handlers = {name: self._bind(work) for name, work in registry.handlers.items()}
        self.functions = {name: self._bind(work) for name, work in registry.functions.items()}
        self.message_adapters: defaultdict[tuple[Form, str], list[Bound]] = defaultdict(list)
        for adapter in registry.adapters.values():
            if adapter.type is not None:
                self.message_adapters[adapter.form, adapter.type].append(self._bind(adapter))
        self.dataset_adapters = {
            name: self._chain(dataset.adapters, dataset, ("datasets", name))
            for name, dataset in catalog.datasets.items()
        }
        self.route_adapters = [
            self._chain(route.adapters, catalog.datasets[route.dataset], ("routes", number))
            for number, route in enumerate(catalog.routes)
        ]

    def _chain(self, entries: tuple[AdapterEntry, ...], dataset: Dataset, at: Place) -> list[Bound]:
        adapters = {name: one for name, one in self.registry.adapters.items() if one.type is None}
        chain = []
        for number, entry in enumerate(entries):
            place = (*at, "adapters", number)
            name, settings = (entry, None) if isinstance(entry, str) else next(iter(entry.items()))
            if name not in adapters:
                problem = f"there is no adapter of events {name!r}{suggestion(name, adapters)}"
                self._checker.refuse(place, problem)
            chain.append(self._bind(adapters[name], settings, (*place, name), dataset))
        return chain

    def _bind(
        self, work: Work, settings: Any = None, place: Place = (), dataset: Dataset | None = None
    ) -> Bound:
        if settings is None and (work.name in self.catalog.settings or not place):
            settings, place = self.catalog.settings.get(work.name), ("settings", work.name)
        given: dict[str, Any] = (
            {"dataset": dataset} if dataset and "dataset" in work.parameters else {}
        )
        try:
            if (shape := work.settings_type) is not None:
                given["settings"] = self._checker.convert(
                    {} if settings is None else settings, shape, place
                )
            elif settings is not None:
                self._checker.refuse(place, f"{work.name} takes no settings")
        except CatalogError:
            raise
        except Exception as error:  # from the plugin's own checks
            self._checker.refuse(place, str(blame(f"checking the settings of {work.name}", error)))
        return Bound(work, functools.partial(work.run, **given) if given else work.run)

    def offers(self) -> list[Offer]:
        return [self._offer(*added) for added in self.registry]

    def _offer(self, plugin: str, name: str, added: Any) -> Offer:
        run = inspect.unwrap(added.send if hasattr(added, "send") else added.run)
        try:
            shape = (
                added.settings_type if isinstance(added, Work) else getattr(added, "settings", None)
            )
        except NameError:  # reported when the catalog uses the adapter
            shape = None
        return Offer(
            kind=type(added).__name__.lower(),
            name=name,
            plugin=plugin,
            builtin=plugin in self.registry.builtin,
            line=run.__code__.co_firstlineno if hasattr(run, "__code__") else None,
            about=(inspect.getdoc(run) or "").partition("\n")[0],
            settings=tuple(field_shapes(shape) or ()),
            form=getattr(added, "form", None),
            adapts=added.type if isinstance(added, Adapter) else None,
            route=getattr(added, "route", None),
            role=getattr(added, "role", None),
        )


def load_builtins(bundle: Bundle, checker: Checker, previous: Registry | None) -> Loaded:
    """For a bundle without users' code, which any process can load."""
    registry = Registry(map(importlib.import_module, bundle.builtins), previous=previous)
    return Loaded(bundle, registry, checker)


_current: list[Loaded] = []


def _load(bundle: Bundle, checker: Checker) -> Loaded:
    with watched(IMPORT_SECONDS) as watchdog:

        def entering(plugin: str | None) -> None:
            watchdog.step = None
            ask("loading", plugin)  # so that the node knows whom to blame if this process dies
            watchdog.step = object()

        registry = Registry(
            map(importlib.import_module, bundle.builtins),
            bundle.installed,
            bundle.code,
            previous=_current[0].registry if _current else None,
            entering=entering,
        )
        entering(None)
        _current[:] = [Loaded(bundle, registry, checker)]
    return _current[0]


def inspect_bundle(bundle: Bundle, checker: Checker) -> list[Offer]:
    return _load(bundle, checker).offers()


_resolve = functools.cache(pkgutil.resolve_name)


def enter(version: str, function: str, *arguments: Any) -> Any:
    """Run `module:function(loaded, *arguments)` with that version of the plugins."""
    if not _current or _current[0].version != version:
        _load(ask("bundle"), Checker("the catalog"))
    return _resolve(function)(_current[0], *arguments)
