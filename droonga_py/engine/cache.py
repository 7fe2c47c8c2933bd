"""A bounded memory of what was decoded from immutable files. Answers are never kept."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Drops the least recently used. Safe to share between threads."""

    def __init__(self, capacity: int, weigh: Callable[[T], int]) -> None:
        self._capacity = capacity
        self._weigh = weigh
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        if (value := self.peek(key)) is None:
            self.put(key, value := load())
        return value

    def peek(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: T) -> None:
        weight = self._weigh(value)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, weight
                self._weight += weight
            while self._weight > self._capacity:
                self._weight -= self._entries.popitem(last=False)[1][1]

    def discard(self, unwanted: Callable[[T], bool]) -> None:
        with self._lock:
            for key in [key for key, (value, _) in self._entries.items() if unwanted(value)]:
                self._weight -= self._entries.pop(key)[1]
