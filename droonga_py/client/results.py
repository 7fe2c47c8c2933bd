"""What `search` and `collect` give: plain Python values, and Arrow on request."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from droonga_py.model.values import Record

if TYPE_CHECKING:
    import pyarrow as pa


class Rows(list[Record]):
    """A list of dicts."""

    reply: Record  # the rest of the reply's body, such as what is `missing`

    @classmethod
    def read(cls, body: Record) -> Self:
        rows = cls(body.pop("rows", ()))
        rows.reply = body
        return rows

    def to_arrow(self) -> "pa.Table":
        return _table(self)


@dataclass(frozen=True)
class Page:
    events: list[Record]  # each with its id, time, tag and record; by relevance, score and snippets
    cursor: str | None  # given while more remain
    count: int | None  # of all matches, if it was asked for
    missing: list[Any]  # what a partial answer lacks

    @classmethod
    def read(cls, body: Record) -> Self:
        return cls(body["events"], body.get("cursor"), body.get("count"), body.get("missing", []))

    @property
    def records(self) -> list[Record]:
        return [event["record"] for event in self.events]

    def to_arrow(self) -> "pa.Table":
        """The records' fields, and `_id`, `_time` and `_tag`."""
        return _table(
            [
                event["record"] | {f"_{key}": event[key] for key in event if key != "record"}
                for event in self.events
            ]
        )


def _table(rows: Sequence[Record]) -> "pa.Table":
    """Left to itself, Arrow would keep only the first row's fields."""
    import pyarrow as pa  # slow to import, and most programs never ask

    flat = [dict(_flattened(row)) for row in rows]
    names = dict.fromkeys(name for row in flat for name in row)
    return pa.table({name: _column(name, [row.get(name) for row in flat]) for name in names})


def _flattened(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _column(name: str, values: list[Any]) -> "pa.Array":
    """Values that share no Arrow type become JSON text: Arrow would turn True into 1.0."""
    import pyarrow as pa

    types = set(map(type, values)) - {type(None)}
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if name == "_time" and types == {str}:
            return pa.array(values).cast(pa.timestamp("ns", "UTC"))
        if len(types) <= 1 or types == {int, float}:
            return pa.array(values)
    encode = json.JSONEncoder(ensure_ascii=False, default=repr).encode
    return pa.array([None if value is None else encode(value) for value in values])
