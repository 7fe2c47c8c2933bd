"""Cuts text into the pieces that become events: lines, or the objects of a JSON document.

A document is an array of objects, or indented objects one after another, as `jq` writes them.
It is cut without being parsed, so one of any size streams. From the first thing in it that is
not an object, the rest goes as lines: nothing is dropped but the punctuation between objects.
"""

import itertools
import re
from collections.abc import Generator, Iterator

from droonga_py.cli.exits import BadInput
from droonga_py.model.limits import EVENT_BYTES, MIB

# Well above an event's limit, so that the node can keep an oversized one in `_errors`.
MAX_LINE_CHARS = 3 * EVENT_BYTES

_UNDECIDED = re.compile(r"\s*+\[?\s*+\{?\s*+")
_DOCUMENT = re.compile(r'\s*+(?:\[\s*+(?:\{\s*+["}]|\]\s*+\Z)|\{[ \t]*\n\s*+")')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*+")
_UP_TO_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\\n]++|\\.)*+")*+')


def split(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    """Yield the pieces that each block completes. Some may be blank."""
    head = ""
    for block in blocks:
        head += block
        if not _UNDECIDED.fullmatch(head) or len(head) > MAX_LINE_CHARS:
            break
    if _DOCUMENT.match(head):
        head = yield from _objects(itertools.chain([head], blocks))
    yield from _lines(itertools.chain([head], blocks), name)


def _lines(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    unfinished, finished = "", 0
    for block in blocks:
        lines = block.split("\n")
        lines[0] = unfinished + lines[0]
        if len(lines[0]) > MAX_LINE_CHARS:
            limit = f"{MAX_LINE_CHARS // MIB} MiB"
            raise BadInput(f"line {finished + 1} of {name} is longer than {limit}")
        unfinished = lines.pop()
        finished += len(lines)
        yield lines
    yield [unfinished]


def _objects(blocks: Iterator[str]) -> Generator[list[str], None, str]:
    """Yield objects for as long as there are any, and return the text that is left over."""
    text = ""
    for block in blocks:
        text += block
        objects, done = [], 0
        while True:
            start = _skip(_BETWEEN_OBJECTS, text, done)
            stop, closed = _scan_object(text, start)
            if not closed:
                break
            objects.append(text[start:stop])
            done = stop
        yield objects
        # No JSON string spans lines, so more text cannot help a scan that stopped before one.
        hopeless = text.find("\n", stop) >= 0
        text = text[done:]
        if hopeless or len(text) > MAX_LINE_CHARS:
            return text
    return "" if _BETWEEN_OBJECTS.fullmatch(text) else text


def _scan_object(text: str, position: int) -> tuple[int, bool]:
    """How far the object at `position` reaches, and whether it closes there."""
    depth = 0
    while (brace := text[position : position + 1]) == "{" or (brace == "}" and depth):
        depth += 1 if brace == "{" else -1
        if depth == 0:
            return position + 1, True
        position = _skip(_UP_TO_BRACE, text, position + 1)
    return position, False


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
