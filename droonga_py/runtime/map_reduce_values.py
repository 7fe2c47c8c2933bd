"""The keys and values that functions yield: when two keys are one, and how they are ordered."""

import enum
import math
from collections.abc import Hashable, Mapping
from datetime import date
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.msgpack import Ext

from droonga_py.model.fields import as_text
from droonga_py.model.times import format_time
from droonga_py.model.values import to_json
from droonga_py.runtime.arrow_columns import TIME_TYPE

_OWN_IDENTITY = frozenset({str, int, NoneType})
_STORABLE = frozenset({str, int, float, bool, bytes, NoneType, Ext})


class _Truth(enum.Enum):
    """Stands for a boolean in a key, where Python would take True for 1."""

    FALSE = False
    TRUE = True


def identity_of(key: Any) -> Hashable:
    """Keys are one if they are equal as JSON: 1 and 1.0 are, while 1, True and "1" are not."""
    if type(key) in _OWN_IDENTITY:
        return key  # type: ignore[no-any-return]
    if isinstance(key, tuple | list):
        return tuple(key if _OWN_IDENTITY.issuperset(map(type, key)) else map(identity_of, key))
    if type(key) is bool:
        return _Truth.TRUE if key else _Truth.FALSE
    if type(key) is float:
        return int(key) if key.is_integer() else key if math.isfinite(key) else None
    if type(key) is bytes:
        return key
    if isinstance(key, Mapping | set | frozenset | Ext):
        raise TypeError(f"a key cannot be a {type(key).__name__}; use a scalar or a tuple")
    return identity_of(storable(key))


def key_of(identity: Any) -> Any:
    if type(identity) is tuple and not _OWN_IDENTITY.issuperset(map(type, identity)):
        return tuple(map(key_of, identity))
    return identity.value if type(identity) is _Truth else identity


def in_python(value: Any) -> Any:
    """Arrow's and numpy's scalars as Python's, which add up without overflowing."""
    if type(value) is tuple:
        return value if _STORABLE.issuperset(map(type, value)) else tuple(map(in_python, value))
    if isinstance(value, pa.TimestampScalar) and value.is_valid:
        return format_time(value.cast(TIME_TYPE).value)
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.item() if isinstance(value, np.generic) else value


def storable(value: Any) -> Any:
    """As a value of a record. Raises TypeError for what has no such form."""
    if type(value) in _STORABLE:
        return value
    if isinstance(value, Mapping):
        return {text_of(storable(key)): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pa.Array):
        return list(map(storable, value))
    if isinstance(value, set | frozenset):
        return sorted(map(storable, value), key=rank_of)
    if isinstance(value, pa.Scalar | np.generic):
        return storable(in_python(value))
    if isinstance(value, enum.Enum):
        return storable(value.value)
    if isinstance(value, date | Decimal):
        return value.isoformat() if isinstance(value, date) else float(value)
    raise TypeError(f"a result cannot hold a {type(value).__name__}")


def text_of(key: Any) -> str:
    """A key as a dataset or a map spells it."""
    return as_text(key) if isinstance(key, str | int | float) else to_json(key).decode()


def rank_of(value: Any) -> tuple[int, Any]:
    """Numbers, text, lists item by item, the rest by its JSON, and then null."""
    if type(value) is str:
        return 1, value
    if is_null(value):
        return 4, 0
    if type(value) in (int, float):
        return 0, value
    if isinstance(value, list | tuple):
        return 2, list(map(rank_of, value))
    return 3, to_json(storable(value))


def is_null(value: Any) -> bool:
    return value is None or (type(value) is float and math.isnan(value))
