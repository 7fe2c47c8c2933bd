"""Parses the query language of docs/queries.md.

query  = all { "OR" all }
all    = unary { ["AND"] unary }
unary  = ("NOT" | "-") unary | "(" query ")" | field ":" ( "(" query ")" | value ) | value
"""

import re
from collections.abc import Collection

from droonga_py.model.errors import InvalidQuery
from droonga_py.model.fields import TIME, as_number
from droonga_py.query import tree
from droonga_py.query.tree import Query
from droonga_py.query.words import words_of

MAX_CHARACTERS = 65_536
MAX_TERMS = 1024
MAX_DEPTH = 64

_ANY_FIELD = "*"
_END = r"(?=[\s)]|\Z)"
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_SPACE = re.compile(r"\s*")
_KEYWORD = re.compile(r'(AND|OR|NOT)(?=[\s()"]|\Z)')
_PHRASE = re.compile(_QUOTED, re.DOTALL)
# Addresses, clock times and URLs hold colons too, and are not fields.
_FIELD = re.compile(rf'(?:{_QUOTED}|(?!\d[\d.]*:|\d+-\d+-\d+T)([^\s():"]++)):(?!//|:)', re.DOTALL)
_BARE = re.compile(r"(?:[^\s()\\]|\\.?|\([^\s()]*\))++", re.DOTALL)
_REGEX = re.compile(rf"/((?:[^/\\\n]|\\.)++)/{_END}")
_COMPARISON = re.compile(r"([<>])(=?)\s*([^\s()]*)")
_INTERVAL = re.compile(r"([\[{])\s*(\S+)\s+TO\s+([^\s\]}]+)\s*([\]}])", re.IGNORECASE)


def parse_query(text: str, text_fields: Collection[str]) -> Query:
    """Raises an InvalidQuery that points at the fault."""
    if len(text) > MAX_CHARACTERS:
        raise InvalidQuery(f"the query is longer than {MAX_CHARACTERS} characters")
    return _Parser(text, text_fields).whole()


class _Parser:
    def __init__(self, text: str, text_fields: Collection[str]) -> None:
        self._text = text
        self._text_fields = text_fields
        self._at = 0
        self._depth = 0
        self._terms = 0

    def whole(self) -> Query:
        if not self._peek():
            return tree.EVERYTHING
        query = self._any(None)
        if self._peek():
            raise self._fault("this ) closes nothing")
        return query

    def _any(self, field: str | None) -> Query:
        operands = [self._all(field)]
        while self._keyword("OR"):
            operands.append(self._all(field))
        return operands[0] if len(operands) == 1 else tree.Or(tuple(operands))

    def _all(self, field: str | None) -> Query:
        operands = [self._unary(field)]
        while self._peek() not in ("", ")") and self._next_keyword() != "OR":
            self._keyword("AND")
            operands.append(self._unary(field))
        return operands[0] if len(operands) == 1 else tree.And(tuple(operands))

    def _unary(self, field: str | None) -> Query:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._fault(f"the query is nested deeper than {MAX_DEPTH} levels")
        query: Query
        if self._keyword("NOT") or self._minus(field):
            query = tree.Not(self._unary(field))
        elif self._peek() in ("", ")") or self._next_keyword():
            raise self._fault("a term is missing")
        elif field is None and (named := self._take(_FIELD)):
            if not self._text[self._at : self._at + 1].strip(" \t\r\n)"):
                problem = f"a value must follow {named[0]} (quote the term to search for words)"
                raise self._fault(problem)
            query = self._operand(_unquoted(named[1]) if named[2] is None else named[2])
        else:
            query = self._operand(field)
        self._depth -= 1
        return query

    def _minus(self, field: str | None) -> bool:
        if self._peek() != "-":
            return False
        after = self._text[self._at + 1 : self._at + 2]
        if not after.strip() or (field is not None and after.isdigit()):  # a negative number
            return False
        self._at += 1
        return True

    def _operand(self, field: str | None) -> Query:
        start = self._at
        if self._peek() != "(":
            return self._term(field)
        self._at += 1
        query = self._any(field)
        if self._peek() != ")":
            raise self._fault("this ( is never closed", start)
        self._at += 1
        return query

    def _term(self, field: str | None) -> Query:
        start = self._at
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise self._fault(f"the query has more than {MAX_TERMS} terms")
        if field == TIME:
            raise self._fault("bound the time with since and until, not in the query")
        if field is not None and (test := self._operator()):
            return tree.Field(None if field == _ANY_FIELD else field, test)
        if phrase := self._take(_PHRASE):
            parts = [_unquoted(phrase[1])]
        elif self._peek() != '"' and (bare := self._take(_BARE)):
            parts = [
                re.sub(r'\\([\s*()"\\:])', r"\1", part) for part in re.split(r"(?<!\\)\*+", bare[0])
            ]
        else:
            raise self._fault("this quote is never closed")
        return self._value(field, parts, start)

    def _value(self, field: str | None, parts: list[str], start: int) -> Query:
        """The term for a value, which has been split at its wildcards."""
        if parts == ["", ""]:
            return tree.EVERYTHING if field in (None, _ANY_FIELD) else tree.Present(str(field))
        whole = tree.Equals(parts[0]) if len(parts) == 1 else tree.Wildcard(tuple(parts))
        spelled = "*".join(part.replace("*", " ") for part in parts)
        words = words_of(spelled, wildcards=len(parts) > 1)
        if field is None:
            if not words:
                problem = "this term has no letters or digits; find symbols with field:/regex/"
                raise self._fault(problem, start)
            return tree.Text(tree.Words(words))
        name = None if field == _ANY_FIELD else field
        if not words or (name is not None and name not in self._text_fields):
            return tree.Field(name, whole)
        if name is None and len(parts) > 1:  # in a whole value, a star also spans words
            return tree.Or((tree.Field(name, tree.Words(words)), tree.Field(name, whole)))
        return tree.Field(name, tree.Words(words, whole))

    def _operator(self) -> tree.Test | None:
        start = self._at
        if regex := self._take(_REGEX):
            return tree.Regex(regex[1], start)
        if interval := self._take(_INTERVAL):
            ends = interval.group(2, 3)
            low, high = (None if end == "*" else self._number(end, start) for end in ends)
            return tree.Range(low, high, interval[1] == "[", interval[4] == "]")
        if comparison := self._take(_COMPARISON):
            bound, inclusive = self._number(comparison[3], start), bool(comparison[2])
            if comparison[1] == ">":
                return tree.Range(low=bound, with_low=inclusive)
            return tree.Range(high=bound, with_high=inclusive)
        if self._peek() in "[{":
            raise self._fault("a range looks like [10 TO 20]; quote a value that starts so")
        return None

    def _number(self, text: str, start: int) -> tree.Number:
        if (number := as_number(text)) is None:
            raise self._fault(f"a range takes numbers, and {text[:40]!r} is not one", start)
        return number

    def _peek(self) -> str:
        self._take(_SPACE)
        return self._text[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _next_keyword(self) -> str | None:
        self._peek()
        keyword = _KEYWORD.match(self._text, self._at)
        return keyword[1] if keyword else None

    def _keyword(self, word: str) -> bool:
        return self._next_keyword() == word and bool(self._take(_KEYWORD))

    def _fault(self, problem: str, position: int | None = None) -> InvalidQuery:
        at = self._at if position is None else position
        return InvalidQuery(f"{problem}, at character {at + 1} of the query", at)


def _unquoted(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text)
