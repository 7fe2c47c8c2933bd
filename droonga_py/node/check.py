"""Turns a catalog and its plugins' code into a Setup, which proves that a node can run them."""

import functools
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec
import trio

from droonga_py.builtin import PLUGINS
from droonga_py.catalog.checking import Checker
from droonga_py.catalog.file import CatalogFile, read_bytes
from droonga_py.catalog.schema import Catalog
from droonga_py.model.errors import CatalogError, PluginError, WorkerLost, suggestion
from droonga_py.plugin.blame import first_cause
from droonga_py.plugin.bundle import Bundle, Offer
from droonga_py.plugin.code import Code, read_code
from droonga_py.plugin.hooks import PROJECT
from droonga_py.plugin.registry import Registry
from droonga_py.plugin.setup import Setup
from droonga_py.proxy.adapting import death_of
from droonga_py.proxy.plugins import MODULES, RUNTIME
from droonga_py.runtime.loaded import load_builtins
from droonga_py.workers.pool import Pool

_RUN_IN_THE_NODE = ("command", "input", "output")


class BrokenPlugin(CatalogError):
    def __init__(self, message: str, plugin: str) -> None:
        super().__init__(message)
        self.plugin = plugin


def read_file(path: Path, content: bytes) -> CatalogFile:
    file = CatalogFile(path, content)
    try:
        # Absolute, so that the stored catalog means the same from any working directory.
        plugins = [str((path.parent / entry).resolve()) for entry in file.catalog.plugins]
    except (OSError, ValueError, RuntimeError) as error:  # the last is a loop of symlinks
        file.refuse(("plugins",), f"a path cannot be followed: {error}")
    file.catalog = msgspec.structs.replace(file.catalog, plugins=plugins)
    return file


def code_of(catalog: Catalog, checker: Checker) -> Code:
    try:
        return read_code(catalog.plugins)
    except PluginError as error:
        checker.refuse(("plugins",), str(error))


async def prepare(
    pool: Pool, catalog: Catalog, code: Code, checker: Checker, previous: Setup | None = None
) -> Setup:
    """Plugins are tried in a worker. The node imports only those that must run in its process."""
    checker.references(catalog)
    installed = previous.bundle.installed if previous else tuple(entry_points(group=PROJECT))
    bundle = Bundle(tuple(module.__name__ for module in PLUGINS), installed, code, catalog)
    earlier = previous.registry if previous else None
    if not code and not installed:
        loaded = load_builtins(bundle, checker, earlier)
        return Setup.of(bundle, loaded.offers(), loaded.registry, checker)
    offers = await _inspect(pool, bundle, checker)
    _check_adapted_types(offers, checker)
    own = {offer.plugin for offer in offers if offer.kind in _RUN_IN_THE_NODE}
    load = functools.partial(
        Registry,
        PLUGINS,
        [point for point in installed if point.value in own],
        {file: source for file, source in code.items() if file in own},
        previous=earlier,
    )
    try:
        registry = await trio.to_thread.run_sync(load, abandon_on_cancel=True)
    except PluginError as error:
        checker.refuse(("plugins",), str(error))
    return Setup.of(bundle, offers, registry, checker)


async def _inspect(pool: Pool, bundle: Bundle, checker: Checker) -> list[Offer]:
    loading: list[str | None] = [None]

    async def answer(_: str, plugin: str | None) -> Any:
        loading.append(plugin)

    try:
        return list(
            await pool.call(f"{RUNTIME}.loaded:inspect_bundle", bundle, checker, answer=answer)
        )
    except (PluginError, WorkerLost) as error:
        if (plugin := loading[-1]) is None:
            raise
        cause = death_of(f"the plugin {plugin}", error) if isinstance(error, WorkerLost) else error
        raise BrokenPlugin(str(checker.fault(("plugins",), str(cause))), plugin) from None


def _check_adapted_types(offers: list[Offer], checker: Checker) -> None:
    """An adapter for a misspelt type would never run, and nothing would say so."""
    types = {offer.name for offer in offers if offer.kind in ("command", "handler")}
    for offer in offers:
        if offer.adapts is not None and offer.adapts not in types:
            cause = f"{offer} has an unknown type {offer.adapts!r}{suggestion(offer.adapts, types)}"
            raise BrokenPlugin(str(checker.fault(("plugins",), cause)), offer.plugin)


def check_catalog(path: Path) -> Catalog:
    """Raises a CatalogError with the line and the cause of the first fault."""
    file = read_file(path, read_bytes(path))

    async def check() -> None:
        async with Pool(1, MODULES, niceness=0, kept=0).running() as pool:
            await prepare(pool, file.catalog, code_of(file.catalog, file), file)

    try:
        trio.run(check)
    except* CatalogError as group:
        raise first_cause(group) from None
    return file.catalog
