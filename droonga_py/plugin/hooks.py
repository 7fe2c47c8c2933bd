"""The pluggy hooks. Each runs once, when plugins are loaded."""

from collections.abc import Iterable
from typing import Any

import pluggy

from droonga_py.plugin.api import Command, Input, Output
from droonga_py.plugin.work import Adapter, Function, Handler

PROJECT = "droonga"  # also the entry point group

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def droonga_adapters() -> Iterable[Adapter]:  # type: ignore[empty-body]
    """The plugin's adapters. `@adapter` is shorthand for this."""


@hookspec
def droonga_handlers() -> Iterable[Handler]:  # type: ignore[empty-body]
    """The plugin's handlers. `@handler` is shorthand for this."""


@hookspec
def droonga_functions() -> Iterable[Function]:  # type: ignore[empty-body]
    """The plugin's functions for `collect`. `@function` is shorthand for this."""


@hookspec
def droonga_commands() -> Iterable[Command[Any]]:  # type: ignore[empty-body]
    """The types of message that the plugin handles."""


@hookspec
def droonga_inputs() -> Iterable[Input[Any]]:  # type: ignore[empty-body]
    """The types that the catalog's `inputs` can name."""


@hookspec
def droonga_outputs() -> Iterable[Output[Any]]:  # type: ignore[empty-body]
    """The types that the catalog's `outputs` can name."""
