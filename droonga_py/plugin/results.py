"""What plugin workers send back to the node."""

from typing import Any

import msgspec

from droonga_py.model.errors import DroongaError
from droonga_py.model.events import Batch, Emit

STORE = "_store"  # the type of an emit whose body is a batch that has been through its adapters
ADAPTED = ("*",)  # in place of the names of the adapters that events have passed: all of them


class Rejected(msgspec.Struct, frozen=True):
    """An event on which an adapter failed, as that adapter was given it."""

    passed: tuple[str, ...]  # the names of the adapters that it has been through
    error: DroongaError
    tag: str
    entry: bytes


class Adapted(msgspec.Struct, frozen=True):
    batch: Batch
    rejected: list[Rejected]
    passed: tuple[str, ...] = ()


class Effects(msgspec.Struct, array_like=True):
    """What one call of a handler read, and what it wants done."""

    reads: dict[str, bytes | None]  # by key, the packed record that it saw
    writes: list[tuple[Any, str, bytes]]  # key (None in an event dataset), tag and entry
    emits: list[Emit]
    reply: bytes = b""
