"""The worker's side of a `collect` with functions.

A state is the reduced value of each key so far. It is pickled, so that values keep their types
from one `reduce` to the next, and the node passes it on without opening it.
"""

import functools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from droonga_py.columns.frame import Frame
from droonga_py.engine.matching import check_patterns
from droonga_py.model.errors import InvalidRequest, TooLarge
from droonga_py.model.limits import MIB
from droonga_py.model.values import Record, pack
from droonga_py.query.plans import Selection
from droonga_py.runtime import map_reduce_input, map_reduce_rows
from droonga_py.runtime.guard import Watchdog, failure_of, watched
from droonga_py.runtime.loaded import Loaded
from droonga_py.runtime.map_reduce_job import MAX_KEYS, MAX_STATE_BYTES, REDUCERS, Job
from droonga_py.runtime.map_reduce_values import identity_of, in_python, key_of, storable
from droonga_py.store.sources import ShardView

Result = list[Any] | map_reduce_rows.Keyed

_REDUCE_AFTER_EVENTS = 65_536
_FINALIZE_SECONDS = 60  # one call sees every row


def advance(
    loaded: Loaded, job: Job, selection: Selection, views: list[ShardView], state: bytes | None
) -> bytes:
    """The state, with these views' events taken in."""
    check_patterns(selection.query)
    with watched() as watchdog:
        run = _Run(loaded, job, watchdog)
        run.reduced = pickle.loads(state) if state else {}
        waiting = 0
        for frame in map_reduce_input.frames(views, selection):
            run.take(frame)
            if (waiting := waiting + frame.count) >= _REDUCE_AFTER_EVENTS:
                run.reduce()
                waiting = 0
        run.reduce()
        return run.state()


def finish(loaded: Loaded, job: Job, states: list[bytes]) -> Result:
    """Reduce across the workers' states, and finalize."""
    with watched() as watchdog:
        run = _Run(loaded, job, watchdog)
        for state in states:
            run.merge(pickle.loads(state))
    with run.blaming(job.reduce):
        rows = map_reduce_rows.rows_of(run.reduced, job.sort, job.limit)
    return finalize(loaded, job, rows)


def finalize(loaded: Loaded, job: Job, rows: list[Record]) -> Result:
    with watched(_FINALIZE_SECONDS) as watchdog:
        run = _Run(loaded, job, watchdog)
        if job.finalize:
            with run.calling(job.finalize) as call:
                if (result := call(rows)) is None or isinstance(result, dict | str):
                    raise TypeError(f"it must return rows, not {type(result).__name__}")
                rows = list(result)
        map_reduce_rows.check_count(len(rows), for_reply=job.out_key is None)
        with run.blaming(job.finalize or job.reduce):
            rows = list(map(storable, rows))
            packed = pack(rows)
    map_reduce_rows.check_size(packed)
    return rows if job.out_key is None else map_reduce_rows.keyed(rows, job.out_key)


class _Run:
    def __init__(self, loaded: Loaded, job: Job, watchdog: Watchdog) -> None:
        self._loaded = loaded
        self._job = job
        self._watchdog = watchdog
        self._pending: defaultdict[Any, list[Any]] = defaultdict(list)
        self.reduced: dict[Any, Any] = {}

    def take(self, frame: Frame) -> None:
        if self._job.map:
            for events in map_reduce_input.events_in(frame, self._job.fields):
                with self.calling(self._job.map) as call:
                    self._gather(call, events)
        elif self._job.collect:
            batch = map_reduce_input.batch_in(frame, self._job.fields)
            with self.calling(self._job.collect) as call:
                self._gather(lambda batch: map(in_python, call(batch) or ()), [batch])

    def _gather(self, call: Callable[[Any], Any], inputs: Iterable[Any]) -> None:
        """The hot loop."""
        pending, watchdog = self._pending, self._watchdog
        for watchdog.step in inputs:
            for pair in call(watchdog.step) or ():
                try:
                    key, value = pair
                except (TypeError, ValueError):
                    raise TypeError(f"it must yield (key, value), not {pair!r:.80}") from None
                pending[key if type(key) is str else identity_of(key)].append(value)

    def merge(self, other: dict[Any, Any]) -> None:
        shared = self.reduced.keys() & other.keys()
        self._pending.update((key, [other.pop(key)]) for key in shared)
        self.reduced.update(other)
        self.reduce()

    def reduce(self) -> None:
        name, reduced, watchdog = self._job.reduce or "", self.reduced, self._watchdog
        with self.blaming(name):
            own = None if name in REDUCERS else self._bound(name)
            builtin: Any = REDUCERS.get(name)
            for key, values in self._pending.items():
                watchdog.step = values
                if key in reduced:
                    values.append(reduced[key])
                reduced[key] = own(key_of(key), values) if own else builtin(values)
        self._pending.clear()
        if len(reduced) > MAX_KEYS:
            raise TooLarge(f"there are more than {MAX_KEYS} keys; narrow the query or the keys")

    def state(self) -> bytes:
        with self.blaming(self._job.reduce):
            state = pickle.dumps(self.reduced, pickle.HIGHEST_PROTOCOL)
        if len(state) > MAX_STATE_BYTES:
            raise TooLarge(f"the reduced values take more than {MAX_STATE_BYTES // MIB} MiB")
        return state

    def _bound(self, name: str) -> Callable[..., Any]:
        if (bound := self._loaded.functions.get(name)) is None:
            raise InvalidRequest(f"the function {name} was removed while it was in use")
        if "params" in bound.work.parameters:
            return functools.partial(bound.call, params=self._job.params)
        call: Callable[..., Any] = bound.call
        return call

    @contextmanager
    def calling(self, name: str) -> Iterator[Callable[..., Any]]:
        with self.blaming(name):
            self._watchdog.step = object()
            yield self._bound(name)

    @contextmanager
    def blaming(self, name: str | None) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            self._pending.clear()
            self.reduced.clear()
            raise TooLarge(f"the function {name} ran out of memory") from None
        except BaseException as error:
            if name is None or name in REDUCERS:
                raise InvalidRequest(
                    f"the values do not suit {name or 'a result'}: {error}"
                ) from None
            bound = self._loaded.functions.get(name)
            raise (failure_of(bound.work, error) if bound else error) from None
        finally:
            self._watchdog.step = None
