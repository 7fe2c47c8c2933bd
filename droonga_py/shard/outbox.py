"""A shard's records that send messages, from their append until those are delivered."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from droonga_py.model.events import Batch

_OVERHEAD = 512  # bytes of the objects around an item or an emit


@dataclass(frozen=True, slots=True)
class Outgoing:
    log_id: int
    offset: int
    batch: Batch

    @property
    def weight(self) -> int:
        emits = sum(len(emit.body) + _OVERHEAD for emit in self.batch.emits)
        return len(self.batch.entries) + emits + _OVERHEAD


class Outbox:
    def __init__(self, log_id: int) -> None:
        self.weight = 0
        self._log_id = log_id
        self._items: dict[int, Outgoing] = {}  # by offset, in order
        self._waiting: deque[Outgoing] = deque()  # not handed out yet

    @property
    def oldest(self) -> Outgoing | None:
        return next(iter(self._items.values()), None)

    def add(self, offset: int, batch: Batch) -> None:
        item = self._items[offset] = Outgoing(self._log_id, offset, batch)
        self._waiting.append(item)
        self.weight += item.weight

    def hand_out(self, committed: int) -> Iterator[Outgoing]:
        while self._waiting and self._waiting[0].offset < committed:
            yield self._waiting.popleft()

    def within(self, offsets: range) -> list[tuple[int, Batch]]:
        earlier = itertools.takewhile(lambda offset: offset < offsets.stop, self._items)
        return [(offset, self._items[offset].batch) for offset in earlier if offset in offsets]

    def first_except(self, offsets: set[int], default: int) -> int:
        return next((offset for offset in self._items if offset not in offsets), default)

    def remove(self, offsets: Iterable[int]) -> None:
        for offset in offsets:
            if item := self._items.pop(offset, None):
                self.weight -= item.weight

    def clear(self) -> None:
        self.remove(list(self._items))
        self._waiting.clear()
