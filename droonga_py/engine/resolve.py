"""The part of `delete` that finds which events are meant."""

import numpy as np

from droonga_py.columns import tombstones
from droonga_py.columns.column import OFFSET, Numbers
from droonga_py.columns.memory import releasing_memory
from droonga_py.engine.matching import check_patterns
from droonga_py.engine.scan import scan
from droonga_py.engine.sources import Source, open_sources
from droonga_py.engine.threads import in_parallel
from droonga_py.query.plans import Selection
from droonga_py.store.sources import ShardView


@releasing_memory()
def resolve(
    view: ShardView, selection: Selection, among: list[int] | None
) -> tuple[int, bytes | None]:
    """How many of a shard's events match, and their offsets as tombstones if any do."""
    check_patterns(selection.query)

    def offsets_in(source: Source) -> Numbers:
        if among is not None and not any(map(source.may_hold_offset, among)):
            return tombstones.union([])
        matched = scan(source, selection, *source.rows_between(selection.since, selection.until))
        found = tombstones.union(m.frame.column(OFFSET).numbers()[m.rows()] for m in matched)
        return found if among is None else found[np.isin(found, among)]

    offsets = tombstones.union(in_parallel(offsets_in, open_sources([view], selection)))
    return len(offsets), tombstones.encode(offsets) if len(offsets) else None
