"""Loads plugins, and holds what they add."""

import importlib.util
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pluggy
import xxhash

from droonga_py.model.errors import PluginError
from droonga_py.plugin import hooks
from droonga_py.plugin.api import Command, Input, Output
from droonga_py.plugin.blame import blamed_on

T = TypeVar("T", Command[Any], Input[Any], Output[Any])


class Registry:
    """Raises a PluginError, naming the plugin, if one cannot be loaded.

    A plugin that is unchanged since the `previous` registry is not run again, so it keeps its
    state, and its inputs keep their connections.
    """

    def __init__(
        self,
        builtins: Iterable[ModuleType],
        paths: Iterable[Path] = (),
        previous: "Registry | None" = None,
    ) -> None:
        self._modules: dict[tuple[Path, bytes], ModuleType] = {}
        self._added: dict[tuple[str, object], list[Any]] = {}
        modules, added = (previous._modules, previous._added) if previous else ({}, {})
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        for module in builtins:
            manager.register(module)
        for point in entry_points(group=hooks.PROJECT):
            with blamed_on(f"the plugin {point.value}"):
                manager.register(point.load(), point.value)
                manager.check_pending()
        for file in dict.fromkeys(file for path in paths for file in _python_files(path)):
            with blamed_on(f"the plugin {file}"):
                version = file, file.read_bytes()
                self._modules[version] = modules.get(version) or _import(*version)
                manager.register(self._modules[version], str(file))
                manager.check_pending()
        self.commands = self._gather(manager.hook.droonga_commands, Command, added)
        self.inputs = self._gather(manager.hook.droonga_inputs, Input, added)
        self.outputs = self._gather(manager.hook.droonga_outputs, Output, added)

    def _gather(
        self, hook: pluggy.HookCaller, kind: type[T], earlier: dict[tuple[str, object], list[Any]]
    ) -> dict[str, T]:
        found: dict[str, T] = {}
        for implementation in hook.get_hookimpls():
            with blamed_on(f"the plugin {implementation.plugin_name}"):
                function: Any = implementation.function
                key = hook.name, function
                self._added[key] = earlier[key] if key in earlier else list(function())
                for added in self._added[key]:
                    if not isinstance(added, kind):
                        raise TypeError(f"{hook.name} must give {kind.__name__} objects")
                    if found.setdefault(added.type, added) is not added:
                        raise ValueError(f"another plugin already has the type {added.type!r}")
        return found


def _python_files(path: Path) -> list[Path]:
    if path.is_dir():
        # Tests can sit beside their plugins, and editors leave hidden files.
        skipped = ("_", ".", "test_", "conftest.")
        return sorted(file for file in path.glob("*.py") if not file.name.startswith(skipped))
    if path.suffix != ".py" or not path.exists():
        raise PluginError(f"{path} is neither a folder nor a Python file")
    return [path]


def _import(file: Path, source: bytes) -> ModuleType:
    name = f"droonga_plugin_{xxhash.xxh32_hexdigest(bytes(file))}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    # Compiled here, so that no __pycache__ appears in the users' folder.
    exec(compile(importlib.util.decode_source(source), file, "exec"), vars(module))
    return module
