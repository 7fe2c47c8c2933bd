"""Runs handlers. A call only says what it wants done: the node commits that, or runs it again."""

import time
from typing import Any

import msgspec

from droonga_py.catalog.schema import Dataset
from droonga_py.model.errors import DroongaError, InvalidRequest
from droonga_py.model.events import Batch, Emit, Event, decode_entry, pack_entry
from droonga_py.model.fields import Scalar, key_text, lookup
from droonga_py.model.limits import EVENT_BYTES, MIB, NESTING
from droonga_py.model.messages import convert
from droonga_py.model.values import Record, nests_too_deep, pack, unpack
from droonga_py.plugin.results import STORE, Effects, Rejected
from droonga_py.plugin.work import Call
from droonga_py.runtime.adapting import Packed, Stage, packed
from droonga_py.runtime.guard import TURN_SECONDS, Watchdog, failure_of, watched
from droonga_py.runtime.loaded import Loaded
from droonga_py.workers.channel import retiring

MAX_EMITS = 1000
_MAX_SPREAD = 2**17  # the hop limit alone would let ten emits a call become 10**16 calls
_MAX_SPREAD_BYTES = 128 * MIB  # they wait in memory
_MAX_EFFECT_BYTES = 32 * MIB
_NIL = pack(None)
_LEAVES = (STORE, "add", "update", "delete")  # emits that emit nothing themselves

Known = dict[str, bytes | None]  # packed records, by key


class _Postponed(BaseException):
    """Ends a call whose query would miss what the calls before it in this turn wrote."""


def run_calls(
    loaded: Loaded, calls: list[tuple[Call, str | None]], known: Known
) -> list[Effects | DroongaError]:
    """Run calls of one type in order, each with the shard that it may search, or the first few.

    `known` starts as the records of the calls' own keys, and follows what the calls write.
    """
    handler = loaded.handlers[calls[0][0].type]
    outcomes: list[Effects | DroongaError] = []
    deadline, size, is_behind = time.monotonic() + TURN_SECONDS, 0, False
    with watched() as watchdog:
        for call, shard in calls:
            context = watchdog.step = CallContext(loaded, call, shard, known, watchdog)
            context.is_behind = is_behind
            try:
                if handler.work.body is not None:
                    call.body = convert(call.body, handler.work.body, "the body")
                context.effects.reply = context.counted(pack(handler.call(call, context)))
                outcome: Effects | DroongaError = context.finished()
                watchdog.step = None
                known |= context.written
                is_behind = is_behind or bool(context.effects.writes)
            except BaseException as error:
                watchdog.step = None
                outcome = failure_of(handler.work, error)
            if context.is_postponed:  # whatever the handler made of the exception
                break
            outcomes.append(outcome)
            size += context.size
            if time.monotonic() > deadline or size > _MAX_EFFECT_BYTES or retiring.is_set():
                break
    return outcomes


def reduce_replies(loaded: Loaded, type: str, replies: list[Any]) -> bytes:
    work = loaded.handlers[type].work
    with watched() as watchdog:
        watchdog.step = work
        try:
            return pack(work.reduce(replies) if work.reduce else replies)
        except BaseException as error:
            raise failure_of(work, error) from None


class CallContext:
    """`plugin.context.Context`, for one call."""

    def __init__(
        self, loaded: Loaded, call: Call, shard: str | None, known: Known, watchdog: Watchdog
    ) -> None:
        self.effects = Effects({}, [], [])
        self.written: Known = {}
        self.size = 0
        self.is_behind = False  # the node has yet to see writes that come before this call
        self.is_postponed = False
        self._loaded = loaded
        self._name = call.dataset
        self._hops = call.hops
        self._spread = call.spread
        self._shard = shard
        self._known = known
        self._watchdog = watchdog

    @property
    def dataset(self) -> Dataset:
        if self._name is None:
            raise InvalidRequest("this message needs a dataset")
        return self._loaded.catalog.datasets[self._name]

    def find(self, key: Scalar, *, dataset: str | None = None) -> Record | None:
        if dataset not in (None, self._name) or self.dataset.key is None:
            found: Record | None = self._run("find", dataset, {"keys": [key]})["records"][0]
            return found
        text = _key(key)
        if text in self.written:
            record = self.written[text]
        else:
            if text not in self._known:
                self._known[text] = self._watchdog.ask("get", text)
            record = self.effects.reads[text] = self._known[text]
        return None if record is None else dict(unpack(record))

    def search(self, query: str = "*", *, dataset: str | None = None, **body: Any) -> list[Record]:
        return list(self._run("search", dataset, {"query": query, **body})["events"])

    def collect(self, *, dataset: str | None = None, **body: Any) -> list[Record]:
        # Functions would need a worker, while this call holds one.
        if (
            not isinstance(body.get("collect"), dict)
            or isinstance(body.get("finalize"), str)
            or "out" in body
        ):
            raise ValueError("a handler can use only the built-in collect, without out")
        return list(self._run("collect", dataset, body)["rows"])

    def add(self, *records: Record, tag: str | None = None) -> None:
        field = self.dataset.key
        for event, entry in self._adapted(str(self._name), records, tag):
            key = None
            if field is not None:
                if (key := _key_text(lookup(event.record, field))) is None:
                    raise InvalidRequest(f"a record needs its key {field!r}: one text or number")
                self.written[key] = bytes(decode_entry(entry).record)
            self.effects.writes.append((key, event.tag, entry))

    def delete(self, *keys: Scalar) -> None:
        if self.dataset.key is None:
            raise InvalidRequest(f"{self._name} has no keys; emit a delete with a query")
        for key in map(_key, keys):
            self.written[key] = None
            entry = self.counted(pack_entry(time.time_ns(), _NIL))
            self.effects.writes.append((key, str(self._name), entry))

    def emit(self, type: str, *, dataset: str | None = None, body: Any = None) -> None:
        if len(self.effects.emits) == MAX_EMITS:
            raise ValueError(f"a call can emit {MAX_EMITS} messages at most")
        target = self._name if dataset is None else str(_plain(dataset))
        if type == STORE or not isinstance(type, str):
            raise ValueError(f"{type!r} is not a type of message")
        if type == "add" and target in self._loaded.dataset_adapters:
            emit = Emit(STORE, target, pack(self._batch_to_add(str(target), body)), self._hops + 1)
        else:
            emit = Emit(_plain(type), target, self.counted(pack(body)), self._hops + 1)
        self.effects.emits.append(emit)

    def _batch_to_add(self, dataset: str, body: Any) -> Batch:
        """Adapted here, since an emit is on disk before it is delivered."""
        if (
            not isinstance(body, dict)
            or not isinstance(body.get("records"), list)
            or body.keys() - {"records", "tag"}
        ):
            raise ValueError("the body of an add is {records: [...], tag?}")
        events = self._adapted(dataset, body["records"], body.get("tag"))
        return Batch([], b"").holding((e.tag for e, _ in events), (entry for _, entry in events))

    def finished(self) -> Effects:
        emits = self.effects.emits
        if emits and (sizes := [len(emit.body) for emit in emits if emit.type not in _LEAVES]):
            spread = self._spread * len(sizes)
            if spread > _MAX_SPREAD or self._spread * sum(sizes) > _MAX_SPREAD_BYTES:
                limits = f"{_MAX_SPREAD} calls or {_MAX_SPREAD_BYTES // MIB} MiB"
                raise ValueError(f"one message's emits fan out to more than {limits}")
            if spread > 1:
                emits[:] = [msgspec.structs.replace(emit, spread=spread) for emit in emits]
        return self.effects

    def counted(self, data: bytes) -> bytes:
        self.size += len(data)
        if len(data) > EVENT_BYTES or self.size > _MAX_EFFECT_BYTES:
            limits = f"{EVENT_BYTES // MIB} MiB at once, and {_MAX_EFFECT_BYTES // MIB} MiB in all"
            raise ValueError(f"a call can write, emit and reply {limits}")
        if len(data) > NESTING and nests_too_deep(data, wrappers=1):
            raise ValueError(f"a value is nested deeper than {NESTING} levels")
        return data

    def _adapted(self, dataset: str, records: Any, tag: str | None) -> list[Packed]:
        now, chain = time.time_ns(), self._loaded.dataset_adapters[dataset]
        maps = ({"message": record} if isinstance(record, str) else record for record in records)
        if chain:  # the handler's own objects stay as they are
            maps = (unpack(pack(record)) for record in maps)
        events = [packed(Event(now, tag or dataset, record)) for record in maps]
        for adapter in chain:
            rejected: list[Rejected] = []
            events = Stage(adapter, None, rejected).run(events)
            if rejected:
                raise rejected[0].error
        for _, entry in events:
            self.counted(entry)
        return events

    def _run(self, type: str, dataset: str | None, body: Record) -> Any:
        shard = self._shard if dataset is None and type != "find" else None
        if self.is_behind and dataset in (None, self._name):
            self.is_postponed = True
            raise _Postponed
        return self._watchdog.ask("run", type, _plain(dataset) or self._name, pack(body), shard)


def _plain(value: Any) -> Any:
    """The value as it is stored: an enum or a UUID, say, as text."""
    return value if value is None or type(value) in (str, int) else unpack(pack(value))


def _key_text(key: Any) -> str | None:
    return key_text(_plain(key))


def _key(key: Scalar) -> str:
    if (text := _key_text(key)) is None:
        raise InvalidRequest(f"a key is text or a number, and not {key!r:.100}")
    return text
