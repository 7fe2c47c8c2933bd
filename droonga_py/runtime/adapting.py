"""Runs adapters on events."""

import struct
from collections.abc import Iterable
from typing import Any

import msgspec

from droonga_py.model.errors import DroongaError, PluginTimeout
from droonga_py.model.events import (
    Batch,
    Event,
    SentTime,
    decode_entry,
    event_record,
    event_time,
    pack_entry,
)
from droonga_py.model.limits import MIB
from droonga_py.model.values import PlainValue, pack
from droonga_py.plugin.results import Adapted, Rejected
from droonga_py.plugin.work import DROP, Form
from droonga_py.runtime.guard import Watchdog, failure_of, watched
from droonga_py.runtime.loaded import Bound, Loaded
from droonga_py.workers.channel import ask

_MAX_OUTPUT_BYTES = 64 * MIB  # from one batch, which is logged as one record
_MAX_TIMEOUTS = 2  # in one batch; the rest of it then fails at once, or ingest would stop

Packed = tuple[Event, bytes]  # an event, and its entry as it was when it was last packed


class _PlainEntry(msgspec.Struct, array_like=True, gc=False):
    time: SentTime
    record: dict[str, PlainValue]


_decode_plain = msgspec.msgpack.Decoder(list[_PlainEntry]).decode


def adapt_events(
    loaded: Loaded,
    batch: Batch,
    dataset: str,
    route: int | None,
    passed: tuple[str, ...],
    trace: bool,
) -> Adapted:
    """Run the route's adapters and then the dataset's, less those already `passed`."""
    chain = [
        *(() if route is None else loaded.route_adapters[route]),
        *loaded.dataset_adapters[dataset],
    ]
    for name in passed:  # by name, since the catalog may have changed before a replay
        if name in (names := [adapter.work.name for adapter in chain]):
            del chain[names.index(name)]
    rejected: list[Rejected] = []
    with watched() as watchdog:
        while chain and not trace and (quick := _while_packed(chain[0], batch, watchdog)):
            batch, passed = quick, (*passed, chain.pop(0).work.name)
        if not chain:
            return Adapted(batch, [], passed)
        events: list[Any] = list(zip(_events(batch), batch.split(), strict=True))
        for adapter in chain:
            if trace:
                ask("entering", adapter.work.name)
            events = Stage(adapter, watchdog, rejected, passed).run(events)
            passed += (adapter.work.name,)
    tags, entries = [event.tag for event, _ in events], [entry for _, entry in events]
    return Adapted(batch.holding(tags, entries), rejected, passed)


def _while_packed(adapter: Bound, batch: Batch, watchdog: Watchdog) -> Batch | None:
    if adapter.work.fields is None or not batch.count:
        return None
    from droonga_py.runtime.arrow_entries import adapt_packed  # slow, and seldom needed

    watchdog.step = batch
    try:
        return adapt_packed(adapter.call, adapter.work.fields, batch)
    except BaseException:  # the general way meets it again, and finds the events at fault
        return None
    finally:
        watchdog.step = None


def _events(batch: Batch) -> list[Event]:
    arrival, tags = batch.arrival, batch.each_tag()
    try:
        plain = zip(tags, _decode_plain(batch.as_array()), strict=True)
    except ValueError:
        entries = zip(tags, map(decode_entry, batch.split()), strict=True)
        return [
            Event(event_time(e.time, arrival), t, event_record(memoryview(e.record)))
            for t, e in entries
        ]
    return [Event(event_time(entry.time, arrival), tag, entry.record) for tag, entry in plain]


def packed(event: Event) -> Packed:
    """Raises if a plugin has made the event into something that cannot be stored."""
    if type(event) is not Event:
        raise TypeError(f"it gave a {type(event).__name__}; give an Event, several, DROP or None")
    if not (isinstance(event.record, dict) and type(event.tag) is str and type(event.time) is int):
        raise TypeError(
            "an event's time is an int of nanoseconds, its tag a str, its record a dict"
        )
    if not event.tag.isascii():
        event.tag.encode()
    try:
        return event, pack_entry(event.time, pack(event.record))
    except struct.error:
        raise ValueError("the event's time is out of range") from None


class Stage:
    """One adapter's pass over some events. Packing them after each blames the right adapter."""

    def __init__(
        self,
        adapter: Bound,
        watchdog: Watchdog | None,
        rejected: list[Rejected],
        passed: tuple[str, ...] = (),
    ) -> None:
        self._adapter = adapter
        self._watchdog = watchdog or Watchdog(0)  # a handler's call is already being timed
        self._rejected = rejected
        self._passed = passed
        self._timeouts: list[DroongaError] = []

    def run(self, events: list[Packed]) -> list[Packed]:
        form = self._adapter.work.form
        if form is Form.BATCH:
            import droonga_py.runtime.arrow_batches  # noqa: F401  # slow, and not the plugin's time
        adapted = self._each(events) if form is Form.EVENT else self._together(events)
        self._watchdog.step = None
        return adapted

    def _each(self, events: list[Packed]) -> list[Packed]:
        call, watchdog, timeouts = self._adapter.call, self._watchdog, self._timeouts
        adapted: list[Packed] = []
        grown = 0
        for event, before in events:
            watchdog.step, tag = event, event.tag
            if len(timeouts) >= _MAX_TIMEOUTS:
                self._reject(timeouts[-1], tag, before)
                continue
            try:
                result = call(event)
                if result is None or type(result) is Event:
                    adapted.append(packed(result or event))
                elif result is not DROP:
                    given: Any = [result] if isinstance(result, dict | str) else result
                    several = _several(given)
                    size = sum(len(entry) for _, entry in several)
                    if grown + size > _MAX_OUTPUT_BYTES:
                        raise ValueError(
                            f"one batch became more than {_MAX_OUTPUT_BYTES // MIB} MiB"
                        )
                    adapted += several
                    grown += size
            except BaseException as error:
                watchdog.step = None
                self._reject(self._failure(error), tag, before)
        return adapted

    def _together(self, events: list[Packed]) -> list[Packed]:
        """A failure halves the list until the events at fault are alone."""
        if not events:
            return []
        marks = [(event.time, event.tag) for event, _ in events]
        if len(self._timeouts) >= _MAX_TIMEOUTS:
            failure = self._timeouts[-1]
        else:
            self._watchdog.step = events
            try:
                return _several(self._call_with([event for event, _ in events]))
            except BaseException as error:
                self._watchdog.step = None
                failure = self._failure(error)
        if len(events) == 1 or len(self._timeouts) >= _MAX_TIMEOUTS:
            for (_, tag), (_, before) in zip(marks, events, strict=True):
                self._reject(failure, tag, before)
            return []
        # The adapter may have changed them before it failed.
        again = [_unpacked(*mark, entry) for mark, (_, entry) in zip(marks, events, strict=True)]
        return self._together(again[: len(again) // 2]) + self._together(again[len(again) // 2 :])

    def _call_with(self, events: list[Event]) -> Iterable[Event]:
        work, call = self._adapter.work, self._adapter.call
        if work.form is Form.BATCH:
            from droonga_py.runtime.arrow_batches import adapt_batch

            return adapt_batch(call, work.fields, events)
        result: Iterable[Event] | None = call(events)
        return events if result is None else result

    def _failure(self, error: BaseException) -> DroongaError:
        failure = failure_of(self._adapter.work, error).with_traceback(None)
        if isinstance(failure, PluginTimeout):
            self._timeouts.append(failure)
        return failure

    def _reject(self, error: DroongaError, tag: str, entry: bytes) -> None:
        self._rejected.append(Rejected(self._passed, error, tag, bytes(entry)))


def _several(events: Iterable[Event]) -> list[Packed]:
    given = list(map(packed, events))
    # Events that share a record must not see each other's changes in the next adapter.
    if len({id(event.record) for event, _ in given}) == len(given):
        return given
    return [_unpacked(event.time, event.tag, entry) for event, entry in given]


def _unpacked(time: int, tag: str, entry: bytes) -> Packed:
    return Event(time, tag, event_record(memoryview(decode_entry(entry).record))), entry
