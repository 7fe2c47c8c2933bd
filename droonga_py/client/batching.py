"""Gathers events into chunks, one tag a chunk."""

import math
from collections.abc import Iterator

from droonga_py.client.wire import Chunk, check_tag
from droonga_py.model.limits import MIB

_LINGER_S = 0.1  # how long an event waits for company
_FULL_BYTES = 1 * MIB


class Batcher:
    def __init__(self, ids: Iterator[str]) -> None:
        self.bytes = 0
        self.events = 0
        self.due_at = math.inf
        self._ids = ids
        self._entries: dict[str, list[bytes]] = {}

    def add(self, tag: str, entry: bytes, now: float) -> bool:
        """Whether that has brought `due_at` forward."""
        if (entries := self._entries.get(tag)) is None:
            check_tag(tag)
            entries = self._entries[tag] = []
        entries.append(entry)
        self.bytes += len(entry)
        self.events += 1
        if self.events == 1:
            self.due_at = now + _LINGER_S
        return self.events == 1

    @property
    def is_full(self) -> bool:
        return self.bytes >= _FULL_BYTES

    def cut(self) -> list[Chunk]:
        entries, self._entries = self._entries, {}
        self.bytes, self.events, self.due_at = 0, 0, math.inf
        return [Chunk.of(next(self._ids), *item) for item in entries.items()]
