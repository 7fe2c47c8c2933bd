"""Finds the rows of a source that a selection matches, reading as little as it can."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from droonga_py.columns.column import Column, Key, Kind, Mask, Rows
from droonga_py.columns.frame import Directory, Frame
from droonga_py.engine.matching import Matcher
from droonga_py.engine.sources import Source
from droonga_py.query import tree
from droonga_py.query.plans import Selection


@dataclass(frozen=True)
class Matches:
    frame: Frame
    first_row: int  # of the frame, in its source
    mask: Mask | None  # None when every row matches

    @property
    def count(self) -> int:
        return self.frame.count if self.mask is None else int(np.count_nonzero(self.mask))

    def rows(self) -> Rows:
        return np.arange(self.frame.count) if self.mask is None else np.flatnonzero(self.mask)

    def subset(self) -> Frame:
        return self.frame if self.mask is None else _Subset(self.frame, self.rows())


class _Subset(Frame):
    def __init__(self, frame: Frame, rows: Rows) -> None:
        self._frame = frame
        self._rows = rows
        self.count = len(rows)

    @property
    def directory(self) -> Directory:
        return self._frame.directory

    def column(self, key: Key) -> Column:
        return self._frame.column(key).take(self._rows, self._frame.count)


def scan(source: Source, selection: Selection, start: int, stop: int) -> Iterator[Matches]:
    """The matches among the rows from `start` to `stop`, in order."""
    if start >= stop:
        return
    query, text_fields = selection.query, selection.text_fields
    index = source.text_index(text_fields) if _has_words(query) else None
    for blocks in _runs(source.blocks_of(start, stop), _possible_blocks(source, query)):
        frame, first_row = source.frame(blocks), source.blocks[0][blocks.start]
        mask = None
        if start > first_row or stop < first_row + frame.count:
            mask = np.zeros(frame.count, np.bool_)
            mask[max(start - first_row, 0) : stop - first_row] = True
        if source.live is not None:
            live = source.live[first_row : first_row + frame.count]
            mask = live if mask is None else mask & live
        if query != tree.EVERYTHING:
            matched = Matcher(frame, text_fields, index, first_row).mask(query, mask)
            mask = matched if mask is None else mask & matched
        if mask is None or mask.any():
            yield Matches(frame, first_row, mask)


def may_match(source: Source, query: tree.Query) -> bool:
    possible = _possible_blocks(source, query)
    return possible is None or bool(possible.any())


def count_matches(source: Source, selection: Selection) -> int:
    start, stop = source.rows_between(selection.since, selection.until)
    if start >= stop:
        return 0
    if selection.query == tree.EVERYTHING:
        return stop - start if source.live is None else int(source.live[start:stop].sum())
    index = source.text_index(selection.text_fields) if _has_words(selection.query) else None
    if index and source.live is None and (indexed := index.translate(selection.query)) is not None:
        return index.count(indexed, start, stop)
    return sum(matches.count for matches in scan(source, selection, start, stop))


def _has_words(query: tree.Query) -> bool:
    match query:
        case tree.And(operands) | tree.Or(operands):
            return any(map(_has_words, operands))
        case tree.Not(operand):
            return _has_words(operand)
    return isinstance(getattr(query, "test", None), tree.Words)


def _possible_blocks(source: Source, query: tree.Query) -> Mask | None:
    """The blocks that Bloom filters do not rule out; None for all."""
    match query:
        case tree.Field(str(name), tree.Equals(text)):
            frame = source.all_blocks
            keys = frame.keys_named(name)
            if len(keys) != 1 or keys[0].kind is not Kind.TEXT:
                return None
            possible = source.may_hold(keys[0], text)
            return None if possible is None or frame.has_spilled(name) else possible
        case tree.And(operands) | tree.Or(operands):
            each = (_possible_blocks(source, operand) for operand in operands)
            known = [possible for possible in each if possible is not None]
            if isinstance(query, tree.And):
                return np.logical_and.reduce(known) if known else None
            return np.logical_or.reduce(known) if len(known) == len(operands) else None
    return None


def _runs(blocks: range, possible: Mask | None) -> Iterable[range]:
    if possible is None:
        return [blocks]
    return [
        range(block, block + 1) for block in np.flatnonzero(possible).tolist() if block in blocks
    ]
