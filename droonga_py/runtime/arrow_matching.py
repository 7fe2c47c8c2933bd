"""Evaluates a query on events that are not stored yet, with the engine's own matcher."""

import numpy as np
import pyarrow as pa

from droonga_py.columns.builder import TableBuilder
from droonga_py.columns.column import LOG, OFFSET, TAG, TIME, Column
from droonga_py.columns.shred import IrregularError, shred
from droonga_py.engine.matching import Matcher
from droonga_py.model.events import Event, event_record
from droonga_py.model.values import Record, pack
from droonga_py.query import tree


def matches(events: list[Event], query: tree.Query, text_fields: tuple[str, ...]) -> list[bool]:
    if not events:
        return []
    records = _needed([event.record for event in events], _names(query))
    try:
        pieces = shred(records)
    except (IrregularError, OverflowError):  # an adapter left a value that storing would change
        pieces = shred([event_record(pack(record)) for record in records])
    builder = TableBuilder()
    order = Column(pa.array(np.arange(len(events))))  # the builder sorts by these keys
    tags = Column(pa.array([event.tag for event in events], pa.string()))
    for key, column in [(TIME, order), (LOG, order), (OFFSET, order), (TAG, tags), *pieces]:
        builder.add(key, column)
    builder.advance(len(events))
    matched: list[bool] = Matcher(builder.build(), text_fields).mask(query).tolist()
    return matched


def _names(query: tree.Query) -> set[str | None]:
    """The fields that the query tests. None stands for any."""
    match query:
        case tree.And(operands) | tree.Or(operands):
            return set().union(*map(_names, operands))
        case tree.Not(operand):
            return _names(operand)
        case tree.Field(name) | tree.Present(name):
            return {name}
    return {None}


def _needed(records: list[Record], names: set[str | None]) -> list[Record]:
    """Without the keys that cannot matter, since taking records apart is most of the cost."""
    if None in names:
        return records
    heads = {str(name).partition(".")[0] for name in names}
    seen = set().union(*records)
    keys = [key for key in seen if type(key) is not str or key.partition(".")[0] in heads]
    return [{key: record[key] for key in keys if key in record} for record in records]
