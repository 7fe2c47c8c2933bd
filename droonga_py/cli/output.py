"""Output that needs no terminal: JSON lines, notes on standard error, and figures as text."""

import json
import re
import sys
from collections.abc import Iterable

# Control characters, line separators, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape whatever would let a log line move the cursor or pass for two lines."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_people(json_asked: bool) -> bool:
    return sys.stdout.isatty() and not json_asked


def write_json(values: Iterable[object]) -> None:
    # JSON leaves some control characters bare, so a terminal gets ASCII only.
    encoder = json.JSONEncoder(ensure_ascii=sys.stdout.isatty(), separators=(",", ":"))
    sys.stdout.writelines(f"{encoder.encode(value)}\n" for value in values)
    sys.stdout.flush()


def note(*lines: str) -> None:
    """Tell the user something that is not part of the result."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size_bytes: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:.1f} {unit}"
    return f"{size_bytes:.0f} B"


def duration_text(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour}h"
    if hours:
        return f"{hour}h {minute}m"
    return f"{minute}m {second}s" if minutes else f"{second}s"
