"""Loads plugins, and holds what they add."""

import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pluggy
import xxhash

from droonga_py.model.errors import PluginError
from droonga_py.plugin import hooks
from droonga_py.plugin.api import Command, Input, Output

T = TypeVar("T", Command[Any], Input[Any], Output[Any])

_PACKAGE = Path(__file__).parent.parent


class Registry:
    """Raises a PluginError, naming the plugin, if one cannot be loaded."""

    def __init__(self, builtins: Iterable[ModuleType], paths: Iterable[Path] = ()) -> None:
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        for module in builtins:
            manager.register(module)
        for point in entry_points(group=hooks.PROJECT):
            with _blamed_on(point.value):
                manager.register(point.load(), point.value)
                manager.check_pending()
        for file in dict.fromkeys(file for path in paths for file in _python_files(path)):
            with _blamed_on(str(file)):
                manager.register(_import(file), str(file))
                manager.check_pending()
        self.commands = _gather(manager.hook.droonga_commands, Command)
        self.inputs = _gather(manager.hook.droonga_inputs, Input)
        self.outputs = _gather(manager.hook.droonga_outputs, Output)


def _python_files(path: Path) -> list[Path]:
    if path.is_dir():
        # Tests can sit beside their plugins, and editors leave hidden files.
        skipped = ("_", ".", "test_", "conftest.")
        return sorted(file for file in path.glob("*.py") if not file.name.startswith(skipped))
    if path.suffix != ".py" or not path.exists():
        raise PluginError(f"{path} is neither a folder nor a Python file")
    return [path]


def _import(file: Path) -> ModuleType:
    name = f"droonga_plugin_{xxhash.xxh32_hexdigest(bytes(file))}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    # Compiled here, so that no __pycache__ appears in the users' folder.
    exec(compile(importlib.util.decode_source(file.read_bytes()), file, "exec"), vars(module))
    return module


def _gather(hook: pluggy.HookCaller, kind: type[T]) -> dict[str, T]:
    found: dict[str, T] = {}
    for implementation in hook.get_hookimpls():
        with _blamed_on(implementation.plugin_name):
            for added in implementation.function():  # type: ignore[attr-defined]
                if not isinstance(added, kind):
                    raise TypeError(f"{hook.name} must give {kind.__name__} objects")
                if found.setdefault(added.type, added) is not added:
                    raise ValueError(f"another plugin already has the type {added.type!r}")
    return found


@contextmanager
def _blamed_on(plugin: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise blame(f"the plugin {plugin}", error) from error


def blame(culprit: str, error: BaseException) -> PluginError:
    """An error that says where in the plugin's code `error` arose."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    own = [frame for frame in own if not frame.filename.endswith("contextlib.py")]
    place = f" at {Path(own[0].filename).name}, line {own[0].lineno}" if own else ""
    return PluginError(f"{culprit} failed{place}: {type(error).__name__}: {error}")
