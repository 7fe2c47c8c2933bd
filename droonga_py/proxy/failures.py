"""The records of `_errors`. They keep enough for `errors.replay` to try again."""

from collections.abc import Iterator, Sequence

from droonga_py.forward.payload import KEPT_OF_OVERSIZED, Excerpt
from droonga_py.model.events import Batch, Malformed, decode_entry, event_time
from droonga_py.model.limits import EVENT_BYTES
from droonga_py.model.messages import MESSAGE_TAG
from droonga_py.model.times import format_time
from droonga_py.model.values import Record
from droonga_py.proxy.router import Router


class Rejections:
    """The records for those events of one batch that did not reach `dataset`.

    `routed_by` holds the tags that chose the route, which adapters may change; none for an `add`.
    """

    def __init__(self, router: Router, dataset: str, routed_by: list[str], arrival: int) -> None:
        self.records: list[Record] = []
        self._router = router
        self._dataset = dataset
        self._routed_by = dict.fromkeys(routed_by)
        self._arrival = arrival

    def add(self, name: str, reason: str, passed: Sequence[str], tag: str, entry: bytes) -> None:
        cause: Record = {"name": name, "reason": reason, "passed": list(passed)}
        cause |= {"dataset": self._dataset, "routed": bool(self._routed_by)}
        if self._routed_by and tag not in self._routed_by:
            cause["routed_as"] = next(iter(self._routed_by))
        self.records.append(of_event(cause, tag, entry, self._arrival, whole=self._is_whole(tag)))

    def add_malformed(self, faulty: Malformed) -> None:
        self.records.append(malformed(faulty, whole=self._is_whole(faulty.tag)))

    def _is_whole(self, tag: str) -> bool:
        tags = [tag] if tag in self._routed_by else self._routed_by
        keeps_whole = self._router.keeps_whole
        return keeps_whole(dataset=self._dataset) and all(map(keeps_whole, tags))


def malformed(faulty: Malformed, *, whole: bool) -> Record:
    error: Record = {"name": "Malformed", "reason": faulty.reason, "tag": faulty.tag}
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


def unrouted(batch: Batch, passed: Sequence[str], routed_as: str | None) -> Iterator[Record]:
    for tag, entry in zip(batch.each_tag(), batch.split(), strict=True):
        cause: Record = {
            "name": "NoRoute",
            "reason": f"no route matches the tag {routed_as or tag!r}",
        }
        if passed or routed_as:  # a replay, whose route has gone
            cause |= {"passed": list(passed), "routed_as": routed_as}
        yield of_event(cause, tag, bytes(entry), batch.arrival, whole=True)
