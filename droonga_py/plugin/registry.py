"""Loads plugins, and holds what they add."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from importlib.metadata import EntryPoint
from types import ModuleType, SimpleNamespace
from typing import Any

import pluggy

from droonga_py.plugin import hooks
from droonga_py.plugin.api import Command, Input, Output
from droonga_py.plugin.blame import blamed_on
from droonga_py.plugin.code import Code, run_module
from droonga_py.plugin.work import MARK, Adapter, Function, Handler, Work

_DECORATED = "@"  # starts the name under which a module's decorated functions are registered
_HOOKS = {
    Adapter: "droonga_adapters",
    Handler: "droonga_handlers",
    Function: "droonga_functions",
    Command: "droonga_commands",
    Input: "droonga_inputs",
    Output: "droonga_outputs",
}


class Registry:
    """Raises a PluginError, naming the plugin, if one cannot be loaded.

    A plugin that is unchanged since the `previous` registry is not run again, so it keeps its
    state, and its inputs keep their connections. `entering` hears of each plugin before it runs.
    """

    def __init__(
        self,
        builtins: Iterable[ModuleType],
        installed: Iterable[EntryPoint] = (),
        code: Code | None = None,
        *,
        previous: "Registry | None" = None,
        entering: Callable[[str], object] = str,
    ) -> None:
        self._entering = entering
        self._modules: dict[tuple[str, bytes], ModuleType] = {}
        self._added: dict[object, list[Any]] = {}
        self._origins: dict[tuple[type, str], str] = {}
        self._found: dict[type, dict[str, Any]] = {kind: {} for kind in _HOOKS}
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self.builtin = {module.__name__: module for module in builtins}
        for name, module in self.builtin.items():
            self._register(module, name)
        for point in installed:
            with self._running(point.value):
                self._register(point.load(), point.value)
        for version in (code or {}).items():
            with self._running(version[0]):
                known = previous and previous._modules.get(version)
                self._modules[version] = known or run_module(*version)
                self._register(self._modules[version], version[0])
        for kind in _HOOKS:
            self._gather(kind, previous._added if previous else {})
        self.adapters: dict[str, Adapter] = self._found[Adapter]
        self.handlers: dict[str, Handler] = self._found[Handler]
        self.functions: dict[str, Function] = self._found[Function]
        self.commands: dict[str, Command[Any]] = self._found[Command]
        self.inputs: dict[str, Input[Any]] = self._found[Input]
        self.outputs: dict[str, Output[Any]] = self._found[Output]

    def __iter__(self) -> Iterator[tuple[str, str, Any]]:
        """Everything that was added, after its plugin and its name."""
        for (kind, name), plugin in self._origins.items():
            yield plugin, name, self._found[kind][name]

    def _running(self, plugin: str) -> AbstractContextManager[None]:
        if plugin not in self.builtin:
            self._entering(plugin)
        return blamed_on(f"the plugin {plugin}")

    def _register(self, plugin: object, name: str) -> None:
        self._manager.register(plugin, name)
        self._manager.check_pending()
        members = (value for value in vars(plugin).values() if hasattr(value, "__code__"))
        if marked := [work for member in members for work in getattr(member, MARK, ())]:
            self._manager.register(_hooks_giving(marked), _DECORATED + name)

    def _gather(self, kind: type, earlier: dict[object, list[Any]]) -> None:
        hook = getattr(self._manager.hook, _HOOKS[kind])
        for implementation in hook.get_hookimpls():
            plugin, give = (
                implementation.plugin_name.removeprefix(_DECORATED),
                implementation.function,
            )
            with self._running(plugin):
                self._added[give] = earlier[give] if give in earlier else list(give())
                for added in self._added[give]:
                    if not isinstance(added, kind):
                        raise TypeError(f"{hook.name} must give {kind.__name__} objects")
                    self._add(kind, added, plugin)

    def _add(self, kind: type, added: Any, plugin: str) -> None:
        name = added.name if isinstance(added, Work) else added.type
        owner = self._origins.get((kind, name))
        if kind is Command:  # handlers and commands are both types of message
            owner = owner or self._origins.get((Handler, name))
            if owner and plugin in self.builtin:
                with self._running(owner):
                    raise ValueError(f"the type {name!r} is built in")
        overrides = kind is Adapter and owner in self.builtin
        if owner and not overrides and self._found[kind].get(name) is not added:
            what = kind.__name__.lower() if kind in (Adapter, Function) else "type"
            raise ValueError(f"another plugin already has the {what} {name!r}: {owner}")
        self._found[kind][name], self._origins[kind, name] = added, plugin


def _hooks_giving(marked: list[Work]) -> object:
    def giving(kind: type) -> Callable[[], list[Work]]:
        return hooks.hookimpl(lambda: [work for work in marked if type(work) is kind])

    return SimpleNamespace(**{_HOOKS[kind]: giving(kind) for kind in map(type, marked)})
