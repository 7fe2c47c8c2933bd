"""How a field's name finds values in a record, and how values compare as text and numbers."""

import math
import re
from collections.abc import Iterator
from typing import Any

from droonga_py.model.values import Record

TAG = "_tag"
TIME = "_time"

# Written for both Python's engine and RE2, which evaluates them on whole columns.
INTEGER_PATTERN = r"-?[0-9]{1,20}"
NUMBER_PATTERN = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"

Scalar = str | int | float | bool


def as_number(text: str) -> int | float | None:
    """The finite number that `text` spells, if any."""
    if re.fullmatch(INTEGER_PATTERN, text):
        return int(text)
    if re.fullmatch(NUMBER_PATTERN, text) and math.isfinite(number := float(text)):
        return number
    return None


def as_text(value: Scalar) -> str:
    """The text by which values hash and group, so that 200, 200.0 and "200" are one."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e20:
        return str(int(value))
    return str(value)


def key_text(value: Any) -> str | None:
    """The key that a value stands for; None unless it is one scalar."""
    return as_text(value) if isinstance(value, Scalar) else None


def lookup(record: Record, name: str) -> Any:
    """The value of a field, or None. Where `a.b` is both nested and a dotted key, nested wins."""
    return next((value for value in _candidates(record, name) if value is not None), None)


def _candidates(record: Record, name: str) -> Iterator[Any]:
    for dot in re.finditer(r"\.", name):
        if isinstance(inner := record.get(name[: dot.start()]), dict):
            yield from _candidates(inner, name[dot.end() :])
    yield record.get(name)


def scalars(value: Any, name: str | None) -> Iterator[Scalar]:
    """Every scalar that `name:...` in a query tests: lists are searched, at any depth."""
    if isinstance(value, list):
        for item in value:
            yield from scalars(item, name)
    elif name is None:
        if isinstance(value, Scalar):
            yield value
    elif isinstance(value, dict):
        yield from scalars(value.get(name), None)
        for dot in re.finditer(r"\.", name):
            yield from scalars(value.get(name[: dot.start()]), name[dot.end() :])
