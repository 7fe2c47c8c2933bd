"""`search`: the first events that a selection matches, in time order."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from droonga_py.columns.column import LOG, OFFSET, TAG, TIME
from droonga_py.columns.memory import releasing_memory
from droonga_py.columns.records import records_of
from droonga_py.engine.matching import check_patterns
from droonga_py.engine.scan import count_matches, may_match, scan
from droonga_py.engine.sources import Source, open_sources
from droonga_py.engine.threads import THREADS, in_parallel, threads
from droonga_py.model.errors import TooLarge, UnknownEvent
from droonga_py.model.events import format_event_id
from droonga_py.model.limits import MIB
from droonga_py.model.times import format_time
from droonga_py.model.values import Record, pack
from droonga_py.query.plans import PAGE_BYTES, Around, Found, Place, SearchPlan, Selection
from droonga_py.query.tree import Query
from droonga_py.store.sources import ShardView

_FETCH_ROWS = 4096
_MANY_ROWS = 100_000  # after this many without enough matches, expect to read everything


class Hit(NamedTuple):
    place: Place
    source: Source
    block: int
    row: int  # in the block


@releasing_memory()
def search(views: list[ShardView], selection: Selection, plan: SearchPlan) -> Found:
    check_patterns(selection.query)
    sources = open_sources(views, selection)
    counting = [
        threads.submit(count_matches, source, selection) for source in sources if plan.count
    ]
    if plan.around:
        hits = _around(open_sources(views, Selection()), selection, plan.around)
        events = fetch(hits[::-1] if plan.newest_first else hits)
        if len(events) < len(hits):
            raise TooLarge(f"the neighbours take more than {PAGE_BYTES // MIB} MiB; ask for fewer")
    else:
        # One more than the limit tells whether more remain.
        wanted = plan.limit and plan.limit + 1
        hits = _Finder(selection, plan.newest_first, plan.resume_after, wanted).first(sources)
        events = fetch(hits[: plan.limit])
    return Found(
        events,
        resume_after=hits[len(events) - 1].place if len(events) < len(hits) else None,
        count=sum(count.result() for count in counting) if plan.count else None,
    )


def newest_records(
    views: list[ShardView], queries: list[tuple[Query, list[int]]]
) -> list[Record | None]:
    """For each query, the record of its newest match in the views with the given positions."""
    sources = [open_sources([view], Selection()) for view in views]
    hits = []
    for query, positions in queries:
        among = [source for position in positions for source in sources[position]]
        hits.append(_Finder(Selection(query), True, None, 1).first(among))
    found = list({hit.place: hit for hit in itertools.chain(*hits)}.values())
    if len(events := fetch(found)) < len(found):
        raise TooLarge(f"the records take more than {PAGE_BYTES // MIB} MiB; ask for fewer")
    records = {hit.place: event["record"] for hit, event in zip(found, events, strict=True)}
    return [records[one[0].place] if one else None for one in hits]


class _Finder:
    def __init__(
        self, selection: Selection, newest_first: bool, after: Place | None, wanted: int
    ) -> None:
        self._selection = selection
        self._newest_first = newest_first
        self._after = after
        self._wanted = wanted
        self._hits: list[Hit] = []
        self._rows_seen = 0
        if after:  # so that the sources of earlier pages are not even opened
            self._narrow(after[0], from_there_on=not newest_first)

    def _narrow(self, time: int, *, from_there_on: bool) -> None:
        """Look only at `time`, and at one side of it."""
        old = self._selection
        if from_there_on:
            self._selection = replace(old, since=max(old.since, time))
        else:
            self._selection = replace(old, until=min(old.until, time + 1))

    def first(self, sources: list[Source]) -> list[Hit]:
        newest = self._newest_first
        waiting = sorted(sources, key=lambda s: -s.last_time if newest else s.first_time)
        candidates = (
            s
            for s in waiting
            if s.overlaps(self._selection) and may_match(s, self._selection.query)
        )
        while self._wanted and (wave := list(itertools.islice(candidates, self._width))):
            self._hits += itertools.chain(*in_parallel(self._first_in, wave))
            self._hits.sort(key=lambda hit: hit.place, reverse=newest)
            del self._hits[self._wanted :]
            self._rows_seen += sum(source.count for source in wave)
            if len(self._hits) == self._wanted:  # only an event ahead of the last can still count
                self._narrow(self._hits[-1].place[0], from_there_on=newest)
        return self._hits

    @property
    def _matches_are_rare(self) -> bool:
        return self._rows_seen > _MANY_ROWS and len(self._hits) < self._wanted

    @property
    def _width(self) -> int:
        return THREADS if self._matches_are_rare else 1

    def _first_in(self, source: Source) -> list[Hit]:
        start, stop = source.rows_between(self._selection.since, self._selection.until)
        if self._after and self._newest_first:
            stop = min(stop, source.rows_before(self._after))
        elif self._after:
            time, log, offset = self._after
            start = max(start, source.rows_before((time, log, offset + 1)))
        rows: list[int] = []
        for window in self._windows(source, start, stop):
            parts = [m.rows() + m.first_row for m in scan(source, self._selection, *window)]
            if parts:
                found = np.concatenate(parts)[:: -1 if self._newest_first else 1]
                rows += found[: self._wanted - len(rows)].tolist()
            if len(rows) == self._wanted:
                break
        return list(hits_at(source, rows))

    def _windows(self, source: Source, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Growing stretches from the near end, since the first block usually has enough."""
        if start >= stop:
            return
        starts, blocks = source.blocks[0], source.blocks_of(start, stop)
        for size in (len(blocks),) if self._matches_are_rare else (1, 4, len(blocks)):
            if self._newest_first:
                near, blocks = blocks[-size:], blocks[:-size]
            else:
                near, blocks = blocks[:size], blocks[size:]
            if near:
                yield max(start, starts[near.start]), min(stop, starts[near.stop])


def hits_at(source: Source, rows: list[int]) -> Iterator[Hit]:
    if not rows:
        return
    starts = source.blocks[0]
    blocks = np.searchsorted(starts, rows, "right") - 1
    for block in np.unique(blocks).tolist():
        frame = source.frame(range(block, block + 1))
        inner = np.array(rows)[blocks == block] - starts[block]
        places = (c.numbers()[inner].tolist() for c in frame.columns_for((TIME, LOG, OFFSET)))
        for row, *place in zip(inner.tolist(), *places, strict=True):
            yield Hit(tuple(place), source, block, row)


def _around(sources: list[Source], selection: Selection, around: Around) -> list[Hit]:
    """The event itself, whether it matches or not, between its matching neighbours."""
    centre = next(_with_id(sources, around), None)
    if centre is None:
        raise UnknownEvent(f"there is no event {format_event_id(around.log, around.offset)}")
    before = _Finder(selection, True, centre.place, around.before).first(sources)
    after = _Finder(selection, False, centre.place, around.after).first(sources)
    return [*reversed(before), centre, *after]


def _with_id(sources: list[Source], around: Around) -> Iterator[Hit]:
    for source in sources:
        if source.may_hold_offset(around.offset):
            rows = np.flatnonzero(source.all_blocks.column(OFFSET).numbers() == around.offset)
            rows = rows if source.live is None else rows[source.live[rows]]
            yield from (hit for hit in hits_at(source, rows.tolist()) if hit.place[1] == around.log)


def fetch(hits: list[Hit]) -> list[dict[str, Any]]:
    """The events of as many of the first hits as fit a page."""
    events: list[dict[str, Any]] = []
    size = 0
    while len(events) < len(hits) and size < PAGE_BYTES:
        step = _affordable(hits[len(events) : len(events) + _FETCH_ROWS])
        by_block: dict[tuple[Source, int], list[Hit]] = {}
        for hit in step:
            by_block.setdefault((hit.source, hit.block), []).append(hit)
        fetched: dict[Place, dict[str, Any]] = {}
        for some, nbytes in in_parallel(_fetch_from_block, by_block.values()):
            fetched |= some
            size += nbytes
            if size >= PAGE_BYTES:  # the hits are far larger than their sources' average
                break
        places = itertools.takewhile(fetched.__contains__, (hit.place for hit in step))
        events += (fetched[place] for place in places)
    return events


def _affordable(hits: list[Hit]) -> list[Hit]:
    """As many as are likely to fit a quarter of a page, and at least one."""
    sizes = itertools.accumulate(hit.source.nbytes / hit.source.count for hit in hits)
    return hits[: max(1, sum(size <= PAGE_BYTES / 4 for size in sizes))]


def _fetch_from_block(hits: list[Hit]) -> tuple[dict[Place, dict[str, Any]], int]:
    _, source, block, _ = hits[0]
    table = source.frame(range(block, block + 1)).take(np.array([hit.row for hit in hits]))
    tags = table.column(TAG).plain().to_pylist()
    events = {}
    for hit, tag, record in zip(hits, tags, records_of(table), strict=True):
        time, log, offset = hit.place
        identity = format_event_id(log, offset)
        events[hit.place] = {
            "id": identity,
            "time": format_time(time),
            "tag": tag,
            "record": record,
        }
    return events, len(pack(list(events.values())))
