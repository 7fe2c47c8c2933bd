"""What the adapters' settings have in common."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from droonga_py.catalog.schema import Fault
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.fields import Scalar, as_number, as_text
from droonga_py.model.json_input import from_json

Name = Annotated[str, msgspec.Meta(min_length=1)]
TypeName = Literal["text", "int", "float", "bool", "json"]

_FEW_CONTAINERS = 100  # so few cannot nest too deep
_decode = msgspec.json.Decoder().decode
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "off", "0"), False)
# Fluentd's patterns name a group as (?<name>...), where Python wants (?P<name>...).
_RUBY_GROUP = re.compile(r"(\\.|\[(?:\\.|[^\]\\])*\])|\(\?<(?![=!])", re.DOTALL)


def compiled(key: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(_RUBY_GROUP.sub(lambda match: match[1] or "(?P<", pattern))
    except (re.error, OverflowError) as error:
        raise Fault(key, f"{pattern!r} is not a regular expression: {error}") from None


def converted(value: Any, type: TypeName) -> Any:
    """None if the value does not spell one of that type."""
    return _CONVERSIONS[type](as_text(value)) if isinstance(value, Scalar) else None


def _int(text: str) -> int | None:
    number = as_number(text)
    whole = number is not None and number % 1 == 0 and -(2**63) <= number < 2**64
    return int(number or 0) if whole else None


def _float(text: str) -> float | None:
    return None if (number := as_number(text)) is None else float(number)


def json_value(text: str) -> Any:
    """None if it is not JSON."""
    if text.count("{") + text.count("[") < _FEW_CONTAINERS:
        try:
            return _decode(text)
        except ValueError:
            pass  # the slower reader also takes what loggers get wrong, such as NaN
    try:
        return from_json(text.encode())
    except InvalidRequest:
        return None


_CONVERSIONS: dict[TypeName, Callable[[str], Any]] = {
    "text": str,
    "int": _int,
    "float": _float,
    "bool": lambda text: _TRUTHS.get(text.lower()),
    "json": json_value,
}
