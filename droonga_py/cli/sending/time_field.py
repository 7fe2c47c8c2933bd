"""Finds the time in a JSON record."""

import functools
import re
from datetime import tzinfo
from typing import Any

from droonga_py.model.log_times import Moment, from_epoch, from_text

# Best first. Letter case and punctuation do not count, so `@timestamp` and `event_time` are here.
_USUAL_NAMES = (
    *("timestamp", "time", "ts", "datetime", "eventtime", "logtime", "loggedat"),
    *("timeunixnano", "realtimetimestamp", "timemillis", "timeiso8601", "timelocal"),
    *("asctime", "created", "createdat", "date", "t"),
)
_RANKS = {name: rank for rank, name in enumerate(_USUAL_NAMES)}
_PUNCTUATION = re.compile(r"[\W_]")
_CLOCK_ALONE = re.compile(r"\d\d?:\d\d")


def find_time(record: dict[str, Any], line: str, field: str | None, zone: tzinfo) -> Moment | None:
    """The time in `field`, or else in the best usual field that has one.

    `line` is the JSON text that `record` was read from.
    """
    if field is not None:
        return _read(*_look_up(record, field), line, zone)
    clock = ""
    for key in _usual_keys(tuple(record)):
        value = record[key]
        if clock and isinstance(value, str) and (joined := from_text(f"{value} {clock}", zone)):
            return joined  # the day and the time of day are in two fields
        if moment := _read(key, value, line, zone):
            return moment
        if isinstance(value, str) and _CLOCK_ALONE.match(value):
            clock = value
    return None


@functools.lru_cache(maxsize=256)  # a file has few shapes of record
def _usual_keys(keys: tuple[str, ...]) -> list[str]:
    ranks = {key: _RANKS.get(_PUNCTUATION.sub("", key).lower()) for key in keys}
    return [key for _, key in sorted((r, key) for key, r in ranks.items() if r is not None)]


def _look_up(record: object, path: str) -> tuple[str, object]:
    """The innermost key and the value of a dotted name. The exact letter case wins."""
    if not isinstance(record, dict):
        return path, None
    if path in record:
        return path, record[path]
    wanted = path.lower()
    for key, value in record.items():
        if wanted == key.lower():
            return key, value
        if wanted.startswith(f"{key.lower()}.") and isinstance(value, dict):
            return _look_up(value, path[len(key) + 1 :])
    return path, None


def _read(key: str, value: object, line: str, zone: tzinfo) -> Moment | None:
    if isinstance(value, str):
        return from_text(value, zone)
    if isinstance(value, float):
        # A float has lost the nanoseconds of 1796083200.123456789, but the line still has them.
        written = _number_after(key).search(line)
        if written and float(written[1]) == value:
            return from_epoch(written[2], written[3])
        return from_text(f"{value:f}", zone)
    return from_epoch(str(value), "") if isinstance(value, int) else None


@functools.lru_cache(maxsize=256)
def _number_after(key: str) -> re.Pattern[str]:
    return re.compile(rf'"{re.escape(key)}"\s*:\s*((\d+)\.(\d+))')
