"""Reads the spellings of time that logs use, into nanoseconds, with whole numbers only.

A spelling that could mean two days, such as 01/02/2026, is not read at all.
"""

import functools
import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from droonga_py.model.times import SECOND

_END_NS = 2**32 * SECOND  # the forward protocol's times run from 1970 to 2106
_DAY_S = 86_400

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, len(name))}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_FRACTION = r"(?:[.,](?P<fraction>\d+))?"
_CLOCK = (
    rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?(?:\s?(?P<half>[ap])m\b)?"
)
# After a space an offset needs its minutes, or "12:00:00 -12 degrees" would have one.
_ZONE = (
    r"(?:\s?(?P<zone>(?:utc|gmt)?(?:(?<!\s)[+-]\d\d?(?::?\d\d)?|[+-]\d\d:?\d\d)|z|utc|gmt)\b"
    r"(?: \(?(?:utc|gmt|[a-z]{1,3}t)\)?$)?)?"
)
_AT = r"(?:[t_:]|,? (?:at | |- )?)"
_SPELLINGS = [
    re.compile(rf"{spelling}(?!\d)", re.IGNORECASE)
    for spelling in (
        # 2026-12-01T06:00:00.123Z, 2026/12/01 06:00:00
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:{_AT}{_CLOCK}{_ZONE}|$)",
        # 01/Dec/2026:06:00:00 +0000, Tue, 01 Dec 2026 06:00:00 GMT
        rf"{_WEEKDAY}(?P<day>\d\d?)[-/ ]{_MONTH_NAME}[-/ ](?P<year>\d{{4}})"
        rf"(?:{_AT}{_CLOCK}{_ZONE}|$)",
        # Dec 1, 2026 6:00:00 AM
        rf"{_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?),? (?P<year>\d{{4}})(?:{_AT}{_CLOCK}{_ZONE}|$)",
        # Tue Dec  1 06:00:00 UTC 2026
        rf"(?=[a-z]+ [a-z]){_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?) {_CLOCK}{_ZONE}"
        r"(?: [a-z]{3,4})? (?P<year>\d{4})",
        # Dec  1 06:00:00, as syslog writes it
        rf"{_MONTH_NAME} +(?P<day>\d\d?) {_CLOCK}{_ZONE}(?P<year>)",
        # 20261201T060000Z
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)"
        rf"(?P<second>\d\d){_FRACTION}(?P<half>){_ZONE}",
    )
]
# The commonest spelling has a short cut, which reads only the seconds anew for each line.
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d):([0-5]\d)(?:\.(\d{1,9}))?(?P<zone>Z\b|[+-]\d\d:\d\d\b)?"
)
_MINUTE_PARTS = ("year", "month", "day", "hour", "minute", "half", "zone")
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?$")

# The digits before the point tell the unit. A smaller number is more likely a duration.
_EPOCH = re.compile(r"(\d{9,19})(?:\.(\d+))?")
_DIGITS_TO_NS = {9: 9, 10: 9, 12: 6, 13: 6, 15: 3, 16: 3, 18: 0, 19: 0}

# What may come before a line's time: a bracket, syslog's priority, or an access log's client.
_LINE_START = re.compile(r'\S+ \S+ \S+ \[(?=\d\d/[A-Z])|<\d+>(?:1 )?|time="?|\s*["\[(]?')
_HEAD_CHARS = 400  # a time that starts later than this does not lead its line

# Colours from a console logger, and the no-break spaces of locales and web pages.
_DECORATION = re.compile(r"\x1b\[[\d;]*m|[\xa0\u202f]")

# Nanoseconds, and whether the zone had to be assumed. A NamedTuple would cost a tenth of the speed.
Moment = tuple[int, bool]


def from_text(text: str, zone: tzinfo) -> Moment | None:
    """Read a field's whole value. `zone` is for a time that names none."""
    if match := _RFC_3339.fullmatch(text):
        return _from_rfc_3339(match, zone)
    text = _DECORATION.sub(_undecorated, text).strip()
    if match := _EPOCH.fullmatch(text):
        return from_epoch(*match.groups(""))
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            return _from_calendar(match, zone)
    return None


def from_line(line: str, zone: tzinfo) -> Moment | None:
    """Read the time with which a plain log line begins."""
    if (match := _RFC_3339.match(line)) and match["zone"]:
        return _from_rfc_3339(match, zone)
    line = _DECORATION.sub(_undecorated, line[:_HEAD_CHARS])
    prefix = _LINE_START.match(line)
    start = prefix.end() if prefix else 0
    for spelling in _SPELLINGS:
        if match := spelling.match(line, start):
            return _from_calendar(match, zone)
    match = _EPOCH.match(line, start)
    if match and not line[match.end() : match.end() + 1].isalnum():
        # Nothing says that this number is a time, so it must be a likely one.
        moment = from_epoch(*match.groups(""))
        if moment and 10**9 <= moment[0] // SECOND <= time.time() + _DAY_S:
            return moment
    return None


def _undecorated(match: re.Match[str]) -> str:
    return " " if match[0].isspace() else ""


def from_epoch(whole: str, fraction: str) -> Moment | None:
    """Read the digits before and after the point."""
    digits = _DIGITS_TO_NS.get(len(whole))
    if digits is None:
        return None
    ns = int(whole + fraction[:digits].ljust(digits, "0"))
    return (ns, False) if 0 < ns < _END_NS else None


def _from_rfc_3339(match: re.Match[str], zone: tzinfo) -> Moment | None:
    minute, second, fraction, named_zone = match.groups("")
    start = _minute_of(minute + named_zone, zone)
    if start is None:
        return None
    ns = start[0] + int(second + fraction.ljust(9, "0"))
    return (ns, start[1]) if ns < _END_NS else None


_minute_of = functools.lru_cache(maxsize=4096)(from_text)


def _from_calendar(match: re.Match[str], zone: tzinfo) -> Moment | None:
    minute_s = _minute_start(match.group(*_MINUTE_PARTS), zone)
    second = int(match["second"] or 0)
    if minute_s is None or second > 60:  # 60 is a leap second
        return None
    ns = (minute_s + second) * SECOND + int((match["fraction"] or "")[:9].ljust(9, "0"))
    return (ns, not match["zone"]) if 0 < ns < _END_NS else None


@functools.lru_cache(maxsize=4096)  # neighbouring lines share their minute
def _minute_start(parts: tuple[str | None, ...], zone: tzinfo) -> int | None:
    year, month, day, hour, minute, half, named_zone = (part or "" for part in parts)
    month_number = int(month) if month.isdecimal() else _MONTHS.get(month.lower(), 0)
    hours = int(hour or 0)
    if half and hours <= 12:
        hours = hours % 12 + (12 if half.lower() == "p" else 0)
    # Without a year it is the latest such day that is not well in the future.
    now = datetime.now(UTC)
    for candidate in [int(year)] if year else range(now.year + 1, now.year - 5, -1):
        try:
            start = datetime(candidate, month_number, int(day), hours, int(minute or 0))
            start = start.replace(tzinfo=UTC if named_zone else zone) - _offset(named_zone)
        except (ValueError, OverflowError):
            continue
        if year or start <= now + timedelta(days=1):
            return int(start.timestamp())
    return None


def _offset(named_zone: str) -> timedelta:
    match = _OFFSET.search(named_zone)
    if match is None:
        return timedelta()
    sign, hours, minutes = match.groups("0")
    if int(hours) > 23 or int(minutes) > 59:
        raise ValueError(named_zone)
    return timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
