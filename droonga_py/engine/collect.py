"""The built-in `collect`: each source gives states, states merge, and the result is ordered."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from droonga_py.columns.column import TIME, Kind, Numbers
from droonga_py.columns.frame import Frame
from droonga_py.columns.memory import releasing_memory
from droonga_py.engine.aggregates import State, empty_state
from droonga_py.engine.field_values import Labels
from droonga_py.engine.grouping import group, renumber
from droonga_py.engine.matching import check_patterns
from droonga_py.engine.scan import scan
from droonga_py.engine.sources import Source, open_sources
from droonga_py.engine.threads import THREADS, in_parallel
from droonga_py.model.errors import TooLarge
from droonga_py.model.limits import MIB
from droonga_py.model.times import format_time
from droonga_py.model.values import to_json
from droonga_py.query.plans import CollectPlan, GroupKey, Selection
from droonga_py.store.sources import ShardView

MAX_STATE_BYTES = 256 * MIB
MAX_ROWS = 250_000
_MERGE_FROM_BYTES = 64 * MIB
_MANY_GROUPS = 100_000  # worth merging in several threads
_SORTED_AT_ONCE = 50_000  # groups; as Python values they take ten times their room

Row = dict[str, Any]
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Partial:
    """Groups and their states, over some of the events."""

    size: int
    keys: list[Labels]
    states: list[State]

    @property
    def nbytes(self) -> int:
        return sum(key.nbytes for key in self.keys) + sum(state.nbytes for state in self.states)


@releasing_memory()
def collect(views: list[ShardView], selection: Selection, plan: CollectPlan) -> list[Row]:
    check_patterns(selection.query)
    summarize = functools.partial(_summarize_source, selection, plan)
    partials: list[Partial] = []
    held, merge_at = 0, _MERGE_FROM_BYTES
    for some in in_parallel(summarize, open_sources(views, selection)):
        partials += some
        held += sum(partial.nbytes for partial in some)
        if held > merge_at:
            partials = [_merge(plan, partials)]
            held = partials[0].nbytes
            merge_at = max(min(2 * held, held + MAX_STATE_BYTES // 4), _MERGE_FROM_BYTES)
    if plan.by and not partials:
        return []
    return _finalize(plan, _merge(plan, partials))


def _summarize_source(selection: Selection, plan: CollectPlan, source: Source) -> list[Partial]:
    matched = scan(source, selection, *source.rows_between(selection.since, selection.until))
    return [_summarize(plan, matches.subset()) for matches in matched]


def _summarize(plan: CollectPlan, frame: Frame) -> Partial:
    groups, partial = _grouped(plan, frame.count, [_labels(frame, key) for key in plan.by])
    with np.errstate(over="ignore", invalid="ignore"):  # a sum past 1e308 is infinite
        for state in partial.states:
            state.add(frame, groups)
    return partial


def _labels(frame: Frame, key: GroupKey) -> Labels:
    if key.bucket is None:
        return Labels.of_field(frame, key.field)
    buckets = frame.column(TIME).numbers() // key.bucket
    codes, distinct = renumber(buckets - buckets[0], int(buckets[-1] - buckets[0]) + 1)
    labels = Labels.of(Kind.INT, pa.array(distinct + buckets[0]))
    return labels.with_codes(codes)


def _grouped(plan: CollectPlan, count: int, keys: list[Labels]) -> tuple[Numbers, Partial]:
    """The group of each of `count` rows, and those groups with empty states."""
    groups, codes = group(count, [(key.codes, len(key.labels)) for key in keys])
    size = len(codes[0]) if codes else 1
    keys = [key.with_codes(own) for key, own in zip(keys, codes, strict=True)]
    return groups, Partial(size, keys, [empty_state(value, size) for value in plan.values.values()])


def _merge(plan: CollectPlan, partials: list[Partial]) -> Partial:
    if (
        len(partials) >= 2 * THREADS > 2
        and sum(partial.size for partial in partials) > _MANY_GROUPS
    ):
        shares = [partials[first::THREADS] for first in range(THREADS)]
        partials = list(in_parallel(functools.partial(_merge_here, plan), shares))
    return _merge_here(plan, partials)


def _merge_here(plan: CollectPlan, partials: list[Partial]) -> Partial:
    keys = [Labels.joined([partial.keys[n] for partial in partials]) for n in range(len(plan.by))]
    sizes = [partial.size for partial in partials]
    groups, merged = _grouped(plan, sum(sizes), keys)
    renumbered = np.split(groups, np.cumsum(sizes[:-1], dtype=np.intp))
    with np.errstate(over="ignore", invalid="ignore"):
        for n, state in enumerate(merged.states):
            state.merge(
                [(new, old.states[n]) for new, old in zip(renumbered, partials, strict=False)]
            )
    if merged.nbytes > MAX_STATE_BYTES:
        raise TooLarge(
            f"the groups take more than {MAX_STATE_BYTES // MIB} MiB; "
            "narrow the query or the time, or use fields with fewer distinct values"
        )
    return merged


def _finalize(plan: CollectPlan, partial: Partial) -> list[Row]:
    values = {
        name: state.results() for name, state in zip(plan.values, partial.states, strict=True)
    }
    chosen = _contenders(plan, values, partial.size)
    if len(chosen[: plan.limit]) > MAX_ROWS:
        raise TooLarge(f"the result has more than {MAX_ROWS} rows; give finalize a lower limit")
    # Under a limit, the best so far meet the next contenders, a step at a time.
    step = max(_SORTED_AT_ONCE, len(chosen[: plan.limit]))
    best = chosen[:0]
    for start in range(0, max(len(chosen), 1), step):
        groups = np.concatenate([best, chosen[start : start + step]])
        columns = _columns(plan, partial, values, groups)
        order = _order(plan, columns, len(groups))[: plan.limit]
        best = groups[order]
    rows = [{name: column[n] for name, column in columns.items()} for n in order]
    for key in plan.by:
        if key.bucket:
            buckets = {row[key.field] for row in rows}
            spelled = {n: format_time(n * key.bucket) for n in buckets}
            for row in rows:
                row[key.field] = spelled[row[key.field]]
    return rows


def _columns(plan: CollectPlan, partial: Partial, values: Columns, groups: Numbers) -> Columns:
    keys = zip(plan.by, partial.keys, strict=True)
    columns = {key.field: labels.at(groups).values() for key, labels in keys}
    return columns | {name: [column[n] for n in groups.tolist()] for name, column in values.items()}


def _order(plan: CollectPlan, columns: Columns, count: int) -> list[int]:
    order = list(range(count))
    # Ties fall in the order of the keys, so the answer does not depend on the partitioning.
    passes = [(key.column, key.descending) for key in plan.sort]
    for name, descending in reversed([*passes, *((key.field, False) for key in plan.by)]):
        column = columns[name]
        ranked = [n for n in order if column[n] is not None]
        ranked.sort(key=[_sort_key(value) for value in column].__getitem__, reverse=descending)
        order = ranked + [n for n in order if column[n] is None]
    return order


def _contenders(plan: CollectPlan, values: Columns, size: int) -> Numbers:
    """The groups that can be among the first `limit`, so that the rest are never sorted."""
    if (
        plan.limit is None
        or plan.limit >= size
        or not plan.sort
        or plan.sort[0].column not in values
    ):
        return np.arange(size)
    scores = np.array(values[plan.sort[0].column], np.float64)
    scores = np.nan_to_num(-scores if plan.sort[0].descending else scores, nan=np.inf)
    return np.flatnonzero(scores <= np.partition(scores, plan.limit)[plan.limit])


def _sort_key(value: Any) -> tuple[int, Any]:
    """Numbers, then text, then the rest by its JSON. Null is always last."""
    if isinstance(value, str):
        return 1, value
    return (0, value) if type(value) in (int, float) else (2, to_json(value))
