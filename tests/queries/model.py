"""What the manual says that queries mean, in plain Python, sharing no code with the product."""

import json
import math
import re
import statistics
from dataclasses import dataclass
from fractions import Fraction

TEXT_FIELDS = ("message", "msg", "log")


@dataclass(frozen=True)
class Event:
    time: int
    tag: str
    record: dict


def leaves(value, name=None):
    """(name, value) for everything in a record, containers too. Lists add nothing to a name."""
    if name is not None:
        yield name, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, key if name is None else f"{name}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)


def values_of(event, name):
    if name == "_tag":
        return [event.tag]
    return [value for found, value in leaves(event.record) if name in ("*", found)]


def number(value):
    if isinstance(value, str):
        if re.fullmatch(r"-?[0-9]{1,20}", value):
            return int(value)
        if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?", value):
            return None
        value = float(value)
    return value if type(value) in (int, float) and math.isfinite(value) else None


def text(value):
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e20:
        return str(int(value))
    if isinstance(value, bool):
        return json.dumps(value)
    return str(value) if isinstance(value, str | int | float) else None


def words(string, stars=False):
    unspaced = r"[\u3041-\u30ff\u4e00-\u9fff]"
    string = re.sub(rf"(?<={unspaced})[^\w*]+(?={unspaced})", " 0gap0 ", string)
    spaced = re.sub(unspaced, r" \g<0> ", string)
    return re.findall(r"(?:[^\W_]|\*)+" if stars else r"[^\W_]+", spaced.casefold())


def glob(pattern, string):
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), string, re.DOTALL)


def has_words(value, term):
    if not isinstance(value, str):
        return False
    wanted, found = words(term, stars=True), words(value)
    return any(
        all(map(glob, wanted, found[start:])) for start in range(len(found) - len(wanted) + 1)
    )


def is_whole(value, term):
    if "*" in term:
        return text(value) is not None and glob(term, text(value))
    if value is None:
        return term == "null"
    if type(value) in (int, float):
        return number(term) is not None and value == number(term)
    return text(value) == term


def matches(query, event):
    match query:
        case ("and", left, right):
            return matches(left, event) and matches(right, event)
        case ("or", left, right):
            return matches(left, event) or matches(right, event)
        case ("not", inner):
            return not matches(inner, event)
        case ("all",):
            return True
        case ("words", term):
            own = [v for name in TEXT_FIELDS for v in values_of(event, name) if isinstance(v, str)]
            return any(has_words(value, term) for value in own or values_of(event, "*"))
        case ("present", name):
            return bool(values_of(event, name))
        case ("regex", name, pattern):
            texts = map(text, values_of(event, name))
            return any(one is not None and re.search(pattern, one) for one in texts)
        case ("range", name, low, high, with_low, with_high):
            return any(
                (low is None or low < n or (with_low and low == n))
                and (high is None or n < high or (with_high and n == high))
                for n in map(number, values_of(event, name))
                if n is not None
            )
        case ("value", name, term):
            by_word = name in (*TEXT_FIELDS, "*") and words(term)
            return any(
                has_words(value, term) or (name == "*" and is_whole(value, term))
                if by_word and isinstance(value, str)
                else is_whole(value, term)
                for value in values_of(event, name)
            )
    raise AssertionError(query)


def spell(query):
    def term(value):
        return value if re.fullmatch(r"[\w*][\w*.-]*", value) else f'"{value}"'

    match query:
        case ("and", left, right):
            return f"({spell(left)} {spell(right)})"
        case ("or", left, right):
            return f"({spell(left)} OR {spell(right)})"
        case ("not", inner):
            return f"NOT {spell(inner)}"
        case ("all",):
            return "*"
        case ("words", value):
            return term(value)
        case ("present", name):
            return f"{name}:*"
        case ("regex", name, pattern):
            return f"{name}:/{pattern}/"
        case ("range", name, low, high, with_low, with_high):
            low, high = ("*" if end is None else repr(end) for end in (low, high))
            return f"{name}:{'[' if with_low else '{'}{low} TO {high}{']' if with_high else '}'}"
        case ("value", name, value):
            return f"{name}:{term(value)}"


def field(event, name):
    """The one value that groups and aggregates see."""
    if name == "_tag":
        return event.tag

    def paths(value, path):
        yield path, value
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield from paths(inner, (*path, key))

    found = {p: v for p, v in paths(event.record, ()) if ".".join(p) == name and v is not None}
    value = found[min(found)] if found else None
    return None if isinstance(value, float) and not math.isfinite(value) else value


def identity(value):
    """Equal for values that share a group."""
    return (
        (text(value), None)
        if text(value) is not None
        else (None, json.dumps(value, sort_keys=True))
    )


def aggregate(function, name, events):
    values = [value for event in events if (value := field(event, name)) is not None]
    numbers = sorted(n for n in map(number, values) if n is not None)
    if function in ("count", "distinct"):
        return len(values if function == "count" else set(map(identity, values)))
    if len(numbers) < (2 if function == "stddev" else 1):
        return None
    total = sum(map(Fraction, numbers))
    return {
        "sum": lambda: int(total) if all(isinstance(n, int) for n in numbers) else float(total),
        "avg": lambda: float(total / len(numbers)),
        "min": lambda: numbers[0],
        "max": lambda: numbers[-1],
        "stddev": lambda: statistics.stdev(map(float, numbers)),
        "quantile": lambda: numbers[math.ceil(0.75 * len(numbers)) - 1],
    }[function]()
