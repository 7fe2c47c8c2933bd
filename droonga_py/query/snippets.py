"""The part of a record's text that shows why it matched: plain text, and where to mark it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from droonga_py.model.fields import scalars
from droonga_py.model.values import Record
from droonga_py.query.tree import Term
from droonga_py.query.words import fold_with_origins

_LENGTH = 200
_LEAD = 40  # characters before the first mark
_SEARCHED = 50_000  # characters of a record

Span = tuple[int, int]


def snippets_of(record: Record, terms: Sequence[Term], text_fields: Sequence[str]) -> list[Record]:
    """One for each field in which a term is found. Offsets count code points."""
    snippets: dict[str, Record] = {}
    budget = _SEARCHED
    for name, text in _texts(record, text_fields):
        if name in snippets or budget <= 0:
            continue
        patterns = [term.pattern for term in terms if term.field in (None, name)]
        if marks := _marks(text[:budget], patterns):
            snippets[name] = {"field": name, **_excerpt(text, marks)}
        budget -= len(text)
    return list(snippets.values())


def _texts(record: Record, text_fields: Sequence[str]) -> list[tuple[str, str]]:
    texts = [(n, v) for n in text_fields for v in scalars(record, n) if isinstance(v, str)]
    return texts or list(_strings(record, ()))


def _strings(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield ".".join(path), value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, (*path, key))


def _marks(text: str, patterns: list[str]) -> list[Span]:
    """Ascending, and joined where they touch."""
    folded, origins = fold_with_origins(text)
    spans = [m.span() for p in patterns for m in re.finditer(f"(?<![^ ]){p}(?![^ ])", folded)]
    marks: list[Span] = []
    for start, end in sorted((origins[first], origins[last - 1] + 1) for first, last in spans):
        if marks and start <= marks[-1][1]:
            marks[-1] = marks[-1][0], max(end, marks[-1][1])
        else:
            marks.append((start, end))
    return marks


def _excerpt(text: str, marks: list[Span]) -> Record:
    start = max(min(marks[0][0] - _LEAD, len(text) - _LENGTH), 0)
    if start:  # begin with a whole word, if one is near
        start = text.find(" ", start - 1, marks[0][0]) + 1 or start
    end = start + _LENGTH
    return {
        "text": text[start:end],
        "start": start,
        "marks": [[first - start, min(last, end) - start] for first, last in marks if first < end],
    }
