"""Turns a catalog into a Setup, which proves that a node can run it."""

from pathlib import Path

import msgspec

from droonga_py.builtin import PLUGINS
from droonga_py.catalog.checking import Checker
from droonga_py.catalog.file import CatalogFile, read_bytes
from droonga_py.catalog.schema import Catalog
from droonga_py.model.errors import PluginError
from droonga_py.plugin.registry import Registry
from droonga_py.plugin.setup import Setup


def setup_from_file(path: Path, content: bytes, previous: Registry | None = None) -> Setup:
    file = CatalogFile(path, content)
    try:
        # Absolute, so that the stored catalog means the same from any working directory.
        plugins = [str((path.parent / entry).resolve()) for entry in file.catalog.plugins]
    except (OSError, ValueError, RuntimeError) as error:  # the last is a loop of symlinks
        file.refuse(("plugins",), f"a path cannot be followed: {error}")
    return setup_for(msgspec.structs.replace(file.catalog, plugins=plugins), file, previous)


def setup_for(catalog: Catalog, checker: Checker, previous: Registry | None = None) -> Setup:
    try:
        registry = Registry(PLUGINS, map(Path, catalog.plugins), previous)
    except (PluginError, OSError) as error:
        checker.refuse(("plugins",), str(error))
    return Setup.of(catalog, registry, checker)


def check_catalog(path: Path) -> Catalog:
    """Raises a CatalogError with the line and the cause of the first fault."""
    return setup_from_file(path, read_bytes(path)).catalog
