"""Learns the shape that a log's records share, so that the decoder can check their types.

Records that fit are decoded into structs, which takes a third less time than dicts and type
checks. A shape only ever saves time: whatever does not fit is decoded as if there were none.
"""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from droonga_py.model.values import Record

_MAX_KEYS = 64
_MAX_DEPTH = 4
_UNFIT_KEY = re.compile(r'["\\\x00-\x1f]|.{61}')  # msgspec cannot name the first kind
# Not float: msgspec would let an integer into such a field, and change it.
_CHECKED = (str, int, bool)


@dataclass(frozen=True)
class Member:
    type: "type | Shape | None"  # None: anything
    required: bool


Shape = dict[str, Member]


def learn(maps: list[Record], depth: int = 0) -> Shape | None:
    """The shape of these maps, unless they have too many keys or odd ones."""
    keys = set().union(*maps)
    if depth == _MAX_DEPTH or len(keys) > _MAX_KEYS or any(map(_UNFIT_KEY.search, keys)):
        return None
    shape = {}
    for key in dict.fromkeys([*maps[0], *sorted(keys)]):
        values = [one[key] for one in maps if key in one]
        types = set(map(type, values))
        only = types.pop() if len(types) == 1 else None
        inner = _nested(learn(values, depth + 1)) if only is dict else None
        shape[key] = Member(only if only in _CHECKED else inner, len(values) == len(maps))
    return shape


def widened(old: Shape, new: Shape) -> Shape:
    """A shape that fits what either did; or the new one, if that would be too wide."""
    shape = {key: Member(member.type, False) for key, member in (old | new).items()}
    for key in old.keys() & new.keys():
        one, other = old[key].type, new[key].type
        both: type | Shape | None = one if one == other else None
        if isinstance(one, dict) and isinstance(other, dict):
            both = _nested(widened(one, other))
        shape[key] = Member(both, old[key].required and new[key].required)
    return shape if len(shape) <= _MAX_KEYS else new


def _nested(shape: Shape | None) -> Shape | None:
    """Without a required key, an empty map would fit and leave no trace in the columns."""
    return shape if shape and any(member.required for member in shape.values()) else None


def attribute(position: int) -> str:
    return f"member{position}"


def struct_type(shape: Shape) -> type[msgspec.Struct]:
    """An absent member is UNSET."""
    fields: list[Any] = []
    for position, member in enumerate(shape.values()):
        inner = struct_type(member.type) if isinstance(member.type, dict) else member.type or Any
        fields.append((attribute(position), inner, *(() if member.required else (msgspec.UNSET,))))
    names = {attribute(position): key for position, key in enumerate(shape)}
    return msgspec.defstruct(
        "Shaped", fields, rename=names, kw_only=True, forbid_unknown_fields=True, gc=False
    )
