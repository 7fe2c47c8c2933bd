"""Decides which segments to merge. Pure, so it is tested without files."""

from collections import defaultdict
from collections.abc import Iterable

from droonga_py.model.limits import MIB
from droonga_py.store.sources import INDEX_FROM_BYTES, Segment, SegmentRules

TARGET_BYTES = 96 * MIB  # of decoded columns, all of which a merge holds at once
_GROWTH = 1.5  # a segment is rewritten only to join others of at least two thirds its size
_CROWD = 16
_MAX_INPUTS = 64
_MAX_TOMBSTONE_FILES = 16


def next_merge(segments: Iterable[Segment], rules: SegmentRules, *, busy: bool) -> list[Segment]:
    """The inputs of the next merge, or none. While `busy`, more are coming, so it pays to wait."""
    partitions: defaultdict[int | None, list[Segment]] = defaultdict(list)
    for segment in segments:
        if segment.memory_bytes < TARGET_BYTES // 2 or _lacks_index(segment, rules):
            partitions[_partition(segment, rules.span)].append(segment)
    choices = (_choose(members, rules, busy=busy) for members in partitions.values())
    return max(choices, key=_size, default=[])


def needs_sweep(rows: int, dead: int, tombstone_files: int) -> bool:
    """With a third of all rows dead, some segment is worth rewriting, so a sweep gets on."""
    return tombstone_files > (_MAX_TOMBSTONE_FILES if 0 < 3 * dead < rows else 0)


def is_worth_rewriting(segment: Segment, dead: int) -> bool:
    return 3 * dead >= segment.events


def _partition(segment: Segment, span: int | None) -> int | None:
    """None for a segment that holds several spans."""
    if span is None:
        return 0
    first = segment.first_time // span
    return first if first == segment.last_time // span else None


def _choose(members: list[Segment], rules: SegmentRules, *, busy: bool) -> list[Segment]:
    members.sort(key=lambda segment: segment.memory_bytes)
    total = peers = 0
    for count, segment in enumerate(members, 1):
        if segment.memory_bytes <= _GROWTH * total or _lacks_index(segment, rules):
            peers = count
        total += segment.memory_bytes
    # Neighbours in time make a segment that a query on a short period can skip.
    chosen: list[Segment] = []
    for segment in sorted(members[:peers], key=lambda segment: segment.first_time):
        chosen.append(segment)
        if _size(chosen) >= TARGET_BYTES * 0.85 or len(chosen) == _MAX_INPUTS:
            return chosen
    return chosen if not busy or len(chosen) >= _CROWD else []


def _lacks_index(segment: Segment, rules: SegmentRules) -> bool:
    return segment.memory_bytes >= INDEX_FROM_BYTES and segment.indexed != rules.text_fields


def _size(segments: list[Segment]) -> int:
    return sum(segment.memory_bytes for segment in segments)
