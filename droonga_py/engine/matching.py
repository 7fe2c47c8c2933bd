"""Evaluates a query on a frame. This is the meaning of the query language."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import PACKED_NULL, Column, Kind, Mask, Numbers
from droonga_py.columns.frame import Frame, to_mask
from droonga_py.columns.text import folded, searched_text
from droonga_py.columns.text_index import TextIndex
from droonga_py.engine.scalars import NUMERIC_KINDS, Positions, numbers_in, texts_of
from droonga_py.model.errors import InvalidQuery
from droonga_py.model.fields import as_number
from droonga_py.model.limits import MIB
from droonga_py.query import tree
from droonga_py.query.words import clue_pattern, folded_pattern

_NOT_TEXT = frozenset(Kind) - {Kind.TEXT}
_SCALARS = frozenset(Kind) - {Kind.PACKED}
_IN_NUMBERS = frozenset("0123456789+-.e" + "inf" + "nan")
_FOLDED_AT_ONCE = 2 * MIB  # folding makes two copies


@dataclass(frozen=True)
class Matcher:
    frame: Frame
    text_fields: tuple[str, ...]
    index: TextIndex | None = None
    first_row: int = 0  # of the frame, in the index

    def mask(self, query: tree.Query, among: Mask | None = None) -> Mask:
        """The matching rows. Outside `among`, rows may be marked either way."""
        if (indexed := self._from_index(query)) is not None:
            return indexed
        match query:
            case tree.And(operands):
                for operand in sorted(operands, key=_cost):
                    mask = self.mask(operand, among)
                    among = mask if among is None else among & mask
                    if not among.any():
                        break
                return np.ones(self.frame.count, np.bool_) if among is None else among
            case tree.Or(operands):
                return self._union(self.mask(operand, among) for operand in operands)
            case tree.Not(operand):
                return ~self.mask(operand, among)
            case tree.Present(name):
                leaves = [column for _, column in self.frame.leaves(name)]
                return self._union(map(self.frame.mask, [*leaves, *self.frame.nested_under(name)]))
            case tree.Text(test):
                texts = searched_text(self.frame, self.text_fields)
                return self._union(self._test(test, Kind.TEXT, text, among) for _, text in texts)
            case tree.Field(name, test):
                return self._union(self._field(name, test, among))

    def _field(self, name: str | None, test: tree.Test, among: Mask | None) -> Iterator[Mask]:
        kinds = _kinds(test)
        if isinstance(test, tree.Words) and (whole := test.whole):
            yield self.mask(tree.Field(name, tree.Words(test.words)), among)
            test, kinds = whole, _kinds(whole) & _NOT_TEXT
        for kind, column in self.frame.leaves(name, kinds):
            yield self._test(test, kind, column, among)

    def _test(self, test: tree.Test, kind: Kind, column: Column, among: Mask | None) -> Mask:
        if isinstance(column.values, pa.DictionaryArray):
            passed = _passes(test, kind, column.values.dictionary)
            codes, wanted = column.values.indices.to_numpy(), np.flatnonzero(passed).tolist()
            return self.frame.mask(
                column, codes == wanted[0] if len(wanted) == 1 else passed[codes]
            )
        if among is not None and kind is Kind.TEXT and not isinstance(test, tree.Equals):
            column = column.where(among[column.row_numbers()])
        return self.frame.mask(column, _passes(test, kind, column.values))

    def _from_index(self, query: tree.Query) -> Mask | None:
        if self.index is None or (translated := self.index.translate(query)) is None:
            return None
        mask = np.zeros(self.frame.count, np.bool_)
        rows = self.index.rows(translated, self.first_row, self.first_row + self.frame.count)
        mask[rows - self.first_row] = True
        return mask

    def _union(self, masks: Iterable[Mask]) -> Mask:
        union = None
        for mask in masks:
            union = mask if union is None else union | mask
        return np.zeros(self.frame.count, np.bool_) if union is None else union


def _cost(query: tree.Query) -> int:
    if isinstance(query, tree.Field) and query.name is not None:
        return 0 if isinstance(query.test, tree.Equals | tree.Range) else 1
    return 2


def _kinds(test: tree.Test) -> frozenset[Kind]:
    """The kinds of value that can pass, so that no other column is read."""
    match test:
        case tree.Words():
            return frozenset({Kind.TEXT})
        case tree.Range():
            return frozenset(NUMERIC_KINDS)
        case tree.Equals(text) if as_number(text) is not None:
            return frozenset(NUMERIC_KINDS)
        case tree.Equals(text):
            other = {"true": Kind.BOOL, "false": Kind.BOOL, "null": Kind.PACKED}
            return frozenset({Kind.TEXT, other.get(text, Kind.TEXT)})
        case tree.Wildcard(parts) if not _IN_NUMBERS.issuperset("".join(parts)):
            return frozenset({Kind.TEXT, Kind.BOOL})
    return _SCALARS


def _passes(test: tree.Test, kind: Kind, values: pa.Array) -> Mask:
    match test:
        case tree.Words(words):
            return _holds_words(values, words)
        case tree.Wildcard(parts):
            return _search(texts_of(kind, values), f"(?s)^{'.*'.join(map(_literal, parts))}$")
        case tree.Regex(pattern):
            return _search(texts_of(kind, values), pattern)
        case tree.Range():
            passed = np.zeros(len(values), np.bool_)
            for positions, numbers in numbers_in(kind, values):
                passed[positions] = _in_range(numbers, test)
            return passed
        case tree.Equals(text) if kind in (Kind.TEXT, Kind.BOOL):
            return to_mask(pc.equal(texts_of(kind, values), pa.scalar(text, pa.string())))
        case tree.Equals() if kind is Kind.PACKED:
            return to_mask(pc.equal(values, PACKED_NULL))
        case tree.Equals(text):
            return _passes(tree.Range(as_number(text), as_number(text)), kind, values)


def _holds_words(strings: pa.Array, words: tuple[str, ...]) -> Mask:
    passed = np.zeros(len(strings), np.bool_)
    step = max(1, _FOLDED_AT_ONCE * len(strings) // max(strings.nbytes, 1))
    for start in range(0, len(strings), step):
        some = strings[start : start + step]
        positions: Positions = slice(start, start + step)
        if not to_mask(pc.string_is_ascii(some)).all():  # slow to fold, so first look for a clue
            candidates = np.flatnonzero(_search(some, clue_pattern(words)))
            some, positions = some.take(candidates), candidates + start
        elif not all(map(str.isascii, words)):
            continue
        passed[positions] = _search(folded(some), folded_pattern(words))
    return passed


def _search(strings: pa.Array, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(strings, pattern))


def _literal(text: str) -> str:
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]", lambda sign: f"\\x{ord(sign[0]):02x}", text)


def _in_range(numbers: Numbers, test: tree.Range) -> Mask:
    above = None if test.low is None else _above(numbers, test.low, test.with_low)
    below = None if test.high is None else ~_above(numbers, test.high, not test.with_high)
    if above is None or below is None:
        either = below if above is None else above
        return np.ones(len(numbers), np.bool_) if either is None else either
    return above & below


def _above(numbers: Numbers, bound: tree.Number, inclusive: bool) -> Mask:
    """Exact: numpy alone would compare an integer with a float as two floats."""
    nearest = float(bound) if numbers.dtype.kind == "f" else math.floor(bound)
    if nearest != bound:
        inclusive = nearest > bound
    return numbers >= nearest if inclusive else numbers > nearest


def check_patterns(query: tree.Query) -> None:
    """Refuse a faulty regular expression, whether or not any event would meet it."""
    match query:
        case tree.And(operands) | tree.Or(operands):
            for operand in operands:
                check_patterns(operand)
        case tree.Not(operand):
            check_patterns(operand)
        case tree.Field(_, tree.Regex(pattern, position)):
            try:
                _search(pa.array([""], pa.string()), pattern)
            except pa.ArrowInvalid as error:
                problem = f"{error}, at character {position + 1} of the query"
                raise InvalidQuery(problem, position) from None
