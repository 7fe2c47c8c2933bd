"""The pluggy hooks. Each runs once, when plugins are loaded."""

from collections.abc import Iterable
from typing import Any

import pluggy

from droonga_py.plugin.api import Command, Input, Output

PROJECT = "droonga"  # also the entry point group

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def droonga_commands() -> Iterable[Command[Any]]:  # type: ignore[empty-body]
    """The types of message that the plugin handles."""


@hookspec
def droonga_inputs() -> Iterable[Input[Any]]:  # type: ignore[empty-body]
    """The types that the catalog's `inputs` can name."""


@hookspec
def droonga_outputs() -> Iterable[Output[Any]]:  # type: ignore[empty-body]
    """The types that the catalog's `outputs` can name."""
