"""Times and durations. Inside the node both are integer nanoseconds."""

import re
import struct
from datetime import UTC, datetime, timedelta
from decimal import Decimal

SECOND = 10**9
EARLIEST, LATEST = -(2**63) + 1, 2**63 - 1
UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
UNITS |= {"d": 24 * UNITS["h"], "w": 7 * 24 * UNITS["h"]}

_MILLISECONDS_FROM = 10**11  # as seconds, this would be the year 5138
_EVENT_TIME = struct.Struct(">II").unpack
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([smhdw])", re.ASCII)
_EPOCH_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?", re.ASCII)
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")


def parse_duration(text: str) -> int:
    # A capital M could be read as months, so it alone is not folded.
    match = "M" not in text and _DURATION.fullmatch(text.strip().lower())
    duration = int(Decimal(match[1]) * UNITS[match[2]]) if match else 0
    if not 0 < duration <= LATEST:
        raise ValueError(f"{text!r} is not a duration such as 30s, 15m, 12h, 1d or 2w")
    return duration


def from_epoch(number: float | Decimal) -> int:
    """Epoch seconds or milliseconds, as nanoseconds. A float counts as the digits it prints."""
    scale = SECOND // 1000 if number >= _MILLISECONDS_FROM else SECOND
    return number * scale if isinstance(number, int) else int(Decimal(str(number)) * scale)


def from_extension(code: int, data: bytes) -> int | None:
    """The time in an EventTime or a msgpack timestamp; None for any other extension value."""
    seconds: int
    nanoseconds: int
    match code, len(data):
        case 0, 8:
            seconds, nanoseconds = _EVENT_TIME(data)
        case -1, 4:
            seconds, nanoseconds = int.from_bytes(data), 0
        case -1, 8:
            nanoseconds, seconds = divmod(int.from_bytes(data), 1 << 34)
        case -1, 12:
            nanoseconds, seconds = struct.unpack(">Iq", data)
        case _:
            return None
    return seconds * SECOND + nanoseconds


def parse_moment(value: str | float, now: int) -> int:
    """A bound of a query: RFC 3339 (UTC unless it says otherwise), epoch seconds, or an age."""
    text = value.strip() if isinstance(value, str) else format(Decimal(str(value)), "f")
    if _EPOCH_NUMBER.fullmatch(text):
        return from_epoch(Decimal(text))
    if age := _DURATION.fullmatch(text.lower()):
        return now - parse_duration(text) if Decimal(age[1]) else now
    fraction = _FRACTION.search(text)  # datetime would round it to microseconds
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", text).upper())
    except ValueError:
        raise ValueError(
            f"{value!r} is not a time such as 2026-12-01T06:00:00Z, 1796104800 or 15m"
        ) from None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return seconds * SECOND + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def format_time(time: int) -> str:
    """RFC 3339 in UTC with nine decimals. Raises OverflowError outside the years 1 to 9999."""
    seconds, nanoseconds = divmod(time, SECOND)
    return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]}.{nanoseconds:09d}Z"
