"""The records of `_errors`. They keep enough for `errors.replay` to try again."""

from collections.abc import Iterator

from droonga_py.forward.payload import KEPT_OF_OVERSIZED, Excerpt
from droonga_py.model.events import Batch, Malformed, decode_entry, event_time
from droonga_py.model.limits import EVENT_BYTES
from droonga_py.model.messages import MESSAGE_TAG
from droonga_py.model.times import format_time
from droonga_py.model.values import Record
from droonga_py.proxy.router import Router


def malformed(router: Router, faulty: Malformed, dataset: str | None = None) -> Record:
    error: Record = {"name": "Malformed", "reason": faulty.reason, "tag": faulty.tag}
    whole = router.keeps_whole(dataset=dataset) if dataset else router.keeps_whole(faulty.tag)
    # A message's bytes may hold a token.
    if faulty.data and faulty.tag != MESSAGE_TAG and whole:
        oversized = len(faulty.data) > EVENT_BYTES
        error["data"] = faulty.data[:KEPT_OF_OVERSIZED] if oversized else faulty.data
        error["bytes"] = faulty.size if isinstance(faulty, Excerpt) else len(faulty.data)
    return error


def of_event(cause: Record, tag: str, entry: bytes, arrival: int, *, whole: bool) -> Record:
    sent = decode_entry(entry)
    error = {**cause, "tag": tag, "time": format_time(event_time(sent.time, arrival))}
    return error | {"record": sent.record} if whole else error


def unrouted(batch: Batch) -> Iterator[Record]:
    for tag, entry in zip(batch.each_tag(), batch.split(), strict=True):
        cause = {"name": "NoRoute", "reason": f"no route matches the tag {tag!r}"}
        yield of_event(cause, tag, bytes(entry), batch.arrival, whole=True)
