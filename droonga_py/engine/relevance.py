"""`search` in the order of BM25. Its statistics are the whole dataset's, however that is split."""

import heapq
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import Column, Numbers
from droonga_py.columns.frame import Frame
from droonga_py.columns.text import folded, searched_text
from droonga_py.engine.matching import check_patterns
from droonga_py.engine.memory import releasing_memory
from droonga_py.engine.scan import count_matches, scan
from droonga_py.engine.search import Hit, fetch, hits_at, search
from droonga_py.engine.sources import Source, open_sources
from droonga_py.engine.threads import in_parallel
from droonga_py.query.plans import Found, RankPlan, SearchPlan, Selection, Statistics
from droonga_py.query.snippets import snippets_of
from droonga_py.query.tree import EVERYTHING, Term, scored_terms
from droonga_py.store.sources import ShardView

# The usual values, as in Lucene.
_K1 = 1.2
_B = 0.75
_SPACE = ord(" ")


@releasing_memory()
def rank(views: list[ShardView], selection: Selection, plan: RankPlan) -> Found:
    """Equal scores come newest first."""
    terms = scored_terms(selection.query, selection.text_fields)
    if not terms:
        found = search(
            views, selection, SearchPlan(plan.limit, True, plan.count, plan.resume_after)
        )
        return replace(found, events=[e | {"score": 0.0, "snippets": []} for e in found.events])
    check_patterns(selection.query)
    sources = open_sources(views, selection)
    statistics = plan.statistics or _statistics(sources, selection, terms)
    count, best = 0, list[tuple[float, Hit]]()
    for matched, some in in_parallel(
        partial(_best_in, selection, plan, terms, statistics), sources
    ):
        count += matched
        best = heapq.nlargest(plan.limit + 1, best + some, lambda one: (one[0], one[1].place))
    events = fetch([hit for _, hit in best[: plan.limit]])
    for event, (score, _) in zip(events, best, strict=False):
        event["score"] = score
        event["snippets"] = snippets_of(event["record"], terms, selection.text_fields)
    last = best[len(events) - 1][1].place if 0 < len(events) < len(best) else None
    return Found(events, last, count if plan.count else None, statistics)


def _statistics(sources: list[Source], selection: Selection, terms: list[Term]) -> Statistics:
    def counts_in(source: Source) -> list[int]:
        start, stop = source.rows_between(selection.since, selection.until)
        lengths = _lengths(source, selection.text_fields)[start:stop]
        words = int((lengths if source.live is None else lengths[source.live[start:stop]]).sum())
        queries = (EVERYTHING, *(term.query for term in terms))
        return [words, *(count_matches(source, replace(selection, query=q)) for q in queries)]

    counts = [[0] * (len(terms) + 2), *in_parallel(counts_in, sources)]
    words, events, *holders = map(sum, zip(*counts, strict=True))
    weights = (math.log(1 + (events - held + 0.5) / (held + 0.5)) for held in holders)
    return Statistics(words / events if words else 1.0, tuple(weights))


def _best_in(
    selection: Selection, plan: RankPlan, terms: list[Term], statistics: Statistics, source: Source
) -> tuple[int, list[tuple[float, Hit]]]:
    """How many rows match, and the best of those that come after the cursor."""
    count, best = 0, list[tuple[float, Hit]]()
    for matches in scan(source, selection, *source.rows_between(selection.since, selection.until)):
        count += matches.count
        if not plan.limit:
            continue
        rows = matches.rows() + matches.first_row
        lengths = _lengths(source, selection.text_fields)[rows]
        scores = _scores(matches.subset(), lengths, selection.text_fields, terms, statistics)
        if plan.resume_after:
            tied_end = source.rows_before(plan.resume_after)
            later = (scores < plan.below) | ((scores == plan.below) & (rows < tied_end))
            rows, scores = rows[later], scores[later]
        top = np.lexsort((rows, scores))[-plan.limit - 1 :]
        top = top[np.argsort(rows[top])]  # the order in which `hits_at` gives them
        best += zip(scores[top].tolist(), hits_at(source, rows[top].tolist()), strict=True)
    return count, best


def _scores(
    frame: Frame,
    lengths: Numbers,
    text_fields: tuple[str, ...],
    terms: list[Term],
    statistics: Statistics,
) -> Numbers:
    texts = [
        # Each word gets spaces of its own, since the matches that are counted cannot overlap.
        (position, pc.replace_substring(_padded(column), " ", "  "), column.row_numbers())
        for position, column in searched_text(frame, text_fields)
    ]
    damping = _K1 * (1 - _B + _B * lengths / statistics.average_length)
    scores = np.zeros(frame.count)
    for term, weight in zip(terms, statistics.weights, strict=False):
        times = np.zeros(frame.count)
        for position, strings, rows in texts:
            if term.field is None or text_fields[position : position + 1] == (term.field,):
                found = pc.count_substring_regex(strings, f" {term.pattern} ").to_numpy()
                times += np.bincount(rows, found, frame.count)
        scores += weight * times * (_K1 + 1) / (times + damping)
    return scores


def _lengths(source: Source, text_fields: tuple[str, ...]) -> Numbers:
    """How many words each row has in its searched text."""

    def count() -> Numbers:
        lengths = np.zeros(source.count, np.int32)
        for _, column in searched_text(source.all_blocks, text_fields):
            np.add.at(lengths, column.row_numbers(), _word_counts(_padded(column)))
        return lengths

    return source.derived(("lengths", text_fields), count)


def _padded(column: Column) -> pa.Array:
    space, nothing = (pa.scalar(text, pa.string()) for text in (" ", ""))
    return pc.binary_join_element_wise(space, folded(column.plain()), space, nothing)


def _word_counts(padded: pa.Array) -> Numbers:
    if not len(padded):
        return np.zeros(0, np.int32)
    offsets = np.frombuffer(padded.buffers()[1], np.int32, len(padded) + 1)
    spaces = np.frombuffer(padded.buffers()[2], np.uint8, offsets[-1]) == _SPACE
    counts: Numbers = np.add.reduceat(spaces[:-1] & ~spaces[1:], offsets[:-1], dtype=np.int32)
    return counts
