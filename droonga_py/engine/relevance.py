"""`search` in the order of BM25. Its statistics are the whole dataset's, however that is split."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import Column, Numbers, Rows
from droonga_py.columns.memory import releasing_memory
from droonga_py.columns.text import folded, searched_text
from droonga_py.engine.matching import check_patterns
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


@dataclass(frozen=True)
class _Texts:
    """A source's searched text, folded and between spaces, and how many words each row has."""

    columns: list[tuple[int, Column]]  # as `searched_text` numbers them
    lengths: Numbers

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for _, column in self.columns)

    def take(self, rows: Rows) -> "_Texts":
        count = len(self.lengths)
        return _Texts([(n, c.take(rows, count)) for n, c in self.columns], self.lengths[rows])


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
        texts = _texts_of(source, selection.text_fields).take(rows)
        scores = _scores(texts, selection.text_fields, terms, statistics)
        if plan.resume_after:
            tied_end = source.rows_before(plan.resume_after)
            later = (scores < plan.below) | ((scores == plan.below) & (rows < tied_end))
            rows, scores = rows[later], scores[later]
        top = np.lexsort((rows, scores))[-plan.limit - 1 :]
        top = top[np.argsort(rows[top])]  # the order in which `hits_at` gives them
        best += zip(scores[top].tolist(), hits_at(source, rows[top].tolist()), strict=True)
    return count, best


def _scores(
    texts: _Texts, text_fields: tuple[str, ...], terms: list[Term], statistics: Statistics
) -> Numbers:
    # Each word gets spaces of its own, since the matches that are counted cannot overlap.
    spaced = [pc.replace_substring(column.values, " ", "  ") for _, column in texts.columns]
    damping = _K1 * (1 - _B + _B * texts.lengths / statistics.average_length)
    scores = np.zeros(len(texts.lengths))
    for term, weight in zip(terms, statistics.weights, strict=False):
        times = np.zeros(len(scores))
        for (position, column), strings in zip(texts.columns, spaced, strict=True):
            if term.field is None or text_fields[position : position + 1] == (term.field,):
                found = pc.count_substring_regex(strings, f" {term.pattern} ").to_numpy()
                times += np.bincount(column.row_numbers(), found, len(scores))
        scores += weight * times * (_K1 + 1) / (times + damping)
    return scores


def _texts_of(source: Source, text_fields: tuple[str, ...]) -> _Texts:
    def read() -> _Texts:
        texts = searched_text(source.all_blocks, text_fields)
        columns = [(position, Column(_padded(column), column.rows)) for position, column in texts]
        lengths = np.zeros(source.count, np.int32)
        for _, column in columns:
            np.add.at(lengths, column.row_numbers(), _word_counts(column.values))
        return _Texts(columns, lengths)

    return source.derived(("texts", text_fields), read)


def _lengths(source: Source, text_fields: tuple[str, ...]) -> Numbers:
    """Kept by themselves too, since every query needs all of them, and they are small."""
    return source.derived(("lengths", text_fields), lambda: _texts_of(source, text_fields).lengths)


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
