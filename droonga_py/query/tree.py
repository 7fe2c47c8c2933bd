"""The parsed form of a query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from droonga_py.model.fields import as_number, as_text
from droonga_py.query.words import phrase_pattern

Number = int | float


@dataclass(frozen=True, slots=True)
class Words:
    """Neighbouring words in one string. See `words.phrase_pattern` for their stars."""

    words: tuple[str, ...]
    whole: Equals | Wildcard | None = None  # the test for values that are not strings


@dataclass(frozen=True, slots=True)
class Equals:
    text: str


@dataclass(frozen=True, slots=True)
class Wildcard:
    """A whole value made of these parts, with anything between them."""

    parts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Regex:
    pattern: str
    position: int


@dataclass(frozen=True, slots=True)
class Range:
    low: Number | None = None
    high: Number | None = None
    with_low: bool = True
    with_high: bool = True


Test = Words | Equals | Wildcard | Regex | Range


@dataclass(frozen=True, slots=True)
class Field:
    """Some value of the field passes the test. A name of None stands for every field."""

    name: str | None
    test: Test


@dataclass(frozen=True, slots=True)
class Text:
    """The words are in a text field or, for an event without any, in one of its strings."""

    test: Words


@dataclass(frozen=True, slots=True)
class Present:
    name: str


@dataclass(frozen=True, slots=True)
class Not:
    operand: Query


@dataclass(frozen=True, slots=True)
class And:
    operands: tuple[Query, ...]


@dataclass(frozen=True, slots=True)
class Or:
    operands: tuple[Query, ...]


Query = Field | Text | Present | Not | And | Or

EVERYTHING = And(())


@dataclass(frozen=True, slots=True)
class Term:
    """Words that add to a score, from one text field or from all the searched text."""

    field: str | None
    words: tuple[str, ...]

    @property
    def query(self) -> Query:
        test = Words(self.words)
        return Text(test) if self.field is None else Field(self.field, test)

    @property
    def pattern(self) -> str:
        return phrase_pattern(self.words)


def scored_terms(query: Query, text_fields: Sequence[str]) -> list[Term]:
    """Whatever else a query holds only filters."""

    def within(part: Query) -> Iterator[Term]:
        match part:
            case And(operands) | Or(operands):
                for operand in operands:
                    yield from within(operand)
            case Text(Words(words)) if words:
                yield Term(None, words)
            case Field(name, Words(words)) if words and (name is None or name in text_fields):
                yield Term(name, words)

    return list(dict.fromkeys(within(query)))


def having_key(name: str, key: str) -> Query:
    """Unlike `name:01` and `name:null`, it does not take other values for the same."""
    number = as_number(key)
    exact = key != "null" and (number is None or as_text(number) == key)
    return Field(name, Equals(key) if exact else Wildcard((key,)))


def required_values(query: Query, name: str) -> set[str] | None:
    """Texts of which every match holds one in the field `name`; None if there is no such set."""
    match query:
        case Field(field, Equals(text)) if field == name and text != "null":
            number = as_number(text)
            return {text} if number is None else {text, as_text(number)}
        case And(operands):
            each = (required_values(operand, name) for operand in operands)
            return min((values for values in each if values is not None), key=len, default=None)
        case Or(operands):
            union: set[str] = set()
            for operand in operands:
                if (values := required_values(operand, name)) is None:
                    return None
                union |= values
            return union
    return None
