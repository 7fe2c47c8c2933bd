"""Turns reduced values into the rows of a reply, or the records of a dataset."""

import heapq
from typing import Any

from droonga_py.engine.collect import MAX_ROWS
from droonga_py.model.errors import InvalidRequest, TooLarge
from droonga_py.model.fields import lookup
from droonga_py.model.limits import EVENT_BYTES, MIB
from droonga_py.model.values import Record, nests_too_deep, pack
from droonga_py.query.plans import SortKey
from droonga_py.runtime.map_reduce_job import MAX_KEYS, MAX_STATE_BYTES
from droonga_py.runtime.map_reduce_values import is_null, key_of, rank_of, text_of

Keyed = tuple[list[str], list[bytes]]  # keys, and their packed records


def rows_of(reduced: dict[Any, Any], sort: tuple[SortKey, ...], limit: int | None) -> list[Record]:
    """Ties fall in the order of the keys, so the answer does not depend on the partitioning."""
    if limit and sort and sort[0].column == "value":
        reduced = _contenders(reduced, sort[0].descending, limit)
    rows = [{"key": key_of(identity), "value": value} for identity, value in reduced.items()]
    for key in reversed([*sort, SortKey("key")]):
        rows = _sorted(rows, key)
    return rows[:limit]


def _contenders(reduced: dict[Any, Any], descending: bool, limit: int) -> dict[Any, Any]:
    """Those that can be among the first `limit`, so that the rest are never sorted."""
    values = reduced.values()
    if (
        len(values) <= limit
        or not {int, float} >= set(map(type, values))
        or any(map(is_null, values))
    ):
        return reduced
    last = (heapq.nlargest if descending else heapq.nsmallest)(limit, values)[-1]
    return {k: v for k, v in reduced.items() if (v >= last if descending else v <= last)}


def _sorted(rows: list[Record], key: SortKey) -> list[Record]:
    name = key.column
    values = [lookup(row, name) if "." in name else row[name] for row in rows]
    ranks = values if set(map(type, values)) in ({str}, {int}) else list(map(rank_of, values))
    order = sorted(range(len(rows)), key=ranks.__getitem__, reverse=key.descending)
    if key.descending and ranks is not values:
        order.sort(key=lambda row: is_null(values[row]))  # null is last either way
    return list(map(rows.__getitem__, order))


def check_count(rows: int, *, for_reply: bool) -> None:
    if rows > (most := MAX_ROWS if for_reply else MAX_KEYS):
        raise TooLarge(f"the result has more than {most} rows; give finalize a lower limit")


def check_size(packed: bytes, most: int = MAX_STATE_BYTES) -> bytes:
    if len(packed) > most or nests_too_deep(packed):
        raise TooLarge(f"the result takes more than {most // MIB} MiB, or is nested too deep")
    return packed


def keyed(rows: list[Any], columns: tuple[str, ...]) -> Keyed:
    """Each row gets a field `key`: its own, or else its values of `columns`."""
    records: dict[str, bytes] = {}
    for row in rows:
        if not isinstance(row, dict) or not ("key" in row or row.keys() >= set(columns)):
            raise InvalidRequest("out: each row must be a map with a field `key`")
        parts = (
            [row["key"]] if "key" in row and "key" not in columns else [row.get(c) for c in columns]
        )
        key = parts[0] if len(parts) == 1 else parts
        text = text_of(key)
        if text in records:
            raise InvalidRequest(f"out: two rows have the key {text[:200]}, as a dataset spells it")
        shown = key if isinstance(key, str | int | float) else text
        records[text] = check_size(pack(row | {"key": shown}), EVENT_BYTES)
    return list(records), list(records.values())
