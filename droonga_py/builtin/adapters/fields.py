"""`set`, `rename` and `remove`."""

import copy
from functools import cached_property
from typing import Annotated, Any

import msgspec

from droonga_py import Event, Strict, adapter
from droonga_py.builtin.adapters.settings import Name, TypeName, converted
from droonga_py.catalog.schema import Fault
from droonga_py.model import editing
from droonga_py.model.errors import suggestion
from droonga_py.model.fields import TAG, TIME

_SOME = msgspec.Meta(min_length=1)


def _check_names(*names: str) -> None:
    for name in {TAG, TIME}.intersection(names):
        raise Fault("fields", f"{name} is not a field of the record")


class Setting(Strict, frozen=True, dict=True):
    fields: Annotated[dict[Name, Any], _SOME]
    types: dict[str, TypeName] = {}  # noqa: RUF012  # msgspec copies this default
    overwrite: bool = True

    def __post_init__(self) -> None:
        _check_names(*self.fields)
        for name, type in self.types.items():
            if name not in self.fields:
                raise Fault("types", f"{name!r} is not set{suggestion(name, self.fields)}")
            if self.values[name] is None:
                raise Fault("types", f"{name} is {self.fields[name]!r}, which is not {type}")

    @cached_property
    def values(self) -> dict[str, Any]:
        return {
            name: converted(value, self.types[name]) if name in self.types else value
            for name, value in self.fields.items()
        }


class Renaming(Strict, frozen=True):
    fields: Annotated[dict[Name, Name], _SOME]

    def __post_init__(self) -> None:
        _check_names(*self.fields, *self.fields.values())


class Removal(Strict, frozen=True):
    fields: Annotated[tuple[Name, ...], _SOME]

    def __post_init__(self) -> None:
        _check_names(*self.fields)


@adapter(name="set")
def set_fields(event: Event, settings: Setting) -> None:
    for name, value in settings.values.items():
        if settings.overwrite or not any(editing.places(event.record, name, in_lists=False)):
            # A later adapter may change a map in place, which must not reach other events.
            own = copy.deepcopy(value) if isinstance(value, dict | list) else value
            editing.assign(event.record, name, own)


@adapter
def rename(event: Event, settings: Renaming) -> None:
    moved = []  # all are taken before any is put down, so that two names can swap
    for old, new in settings.fields.items():
        if place := next(editing.places(event.record, old, in_lists=False), None):
            holder, key = place
            moved.append((new, holder.pop(key)))
    for new, value in moved:
        editing.assign(event.record, new, value)


@adapter
def remove(event: Event, settings: Removal) -> None:
    for name in settings.fields:
        editing.remove(event.record, name)
