"""Cuts a payload of entries, laid end to end, into batches of bounded size."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

import msgpack

from droonga_py.forward.framing import value_ends
from droonga_py.model.events import Batch, Malformed, receipt_for
from droonga_py.model.limits import BATCH_BYTES, BATCH_EVENTS, EVENT_BYTES, KIB, MIB

_STEP_BYTES = BATCH_EVENTS  # an entry takes a byte at least, so a step holds one cut at most
KEPT_OF_OVERSIZED = 1 * MIB
OVERSIZED = f"the event is larger than {EVENT_BYTES // MIB} MiB"


class Excerpt(Malformed, frozen=True):
    """Its data may be only the start of what was sent."""

    size: int = 0


def cut_batches(
    tag: str, payload: Iterable[bytes | memoryview], key: bytes | None
) -> Iterator[Batch | Malformed]:
    """Where the cuts fall depends on the entries alone, so a resend gets the same receipts."""
    unpacker = msgpack.Unpacker(read_size=KIB, max_buffer_size=0)
    receipts = (receipt_for(key, part) for part in itertools.count())
    held, start, end, count = bytearray(), 0, 0, 0

    def cut() -> Batch:
        entries = bytes(memoryview(held)[: end - start])
        del held[: end - start]
        return Batch([(tag, count)], entries, next(receipts))

    fault, position = None, 0
    for step in _steps(payload):
        held += step
        position += len(step)
        ends: list[int] = []
        if not fault:
            unpacker.feed(step)
            ends, fault = value_ends(unpacker)
        if (size := (ends[0] if ends else position) - end) > EVENT_BYTES:
            if count:
                yield cut()
                start, count = end, 0
            if not ends:
                del held[KEPT_OF_OVERSIZED:]
                continue
            yield Excerpt(OVERSIZED, bytes(held[:KEPT_OF_OVERSIZED]), tag, next(receipts), size)
            start = end = ends.pop(0)
            del held[: len(held) - (position - end)]
        last = min(bisect.bisect_left(ends, start + BATCH_BYTES), BATCH_EVENTS - count - 1)
        if last < len(ends):
            end, count = ends[last], count + last + 1
            yield cut()
            start, count, ends = end, 0, ends[last + 1 :]
        if ends:
            end, count = ends[-1], count + len(ends)
    if count:
        yield cut()
    if held:
        reason = str(fault or "the payload ends inside an entry")
        yield Excerpt(reason, bytes(held), tag, next(receipts), position - end)


def _steps(payload: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    for piece in payload:
        for start in range(0, len(piece), _STEP_BYTES):
            yield memoryview(piece)[start : start + _STEP_BYTES]
