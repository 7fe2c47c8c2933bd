"""What the node remembers about one unsealed file of a shard's log."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import trio

from droonga_py.model.limits import MIB
from droonga_py.store.log import Head
from droonga_py.store.manifest import Receipt
from droonga_py.store.sources import LogRange

_PIECE_BYTES = 2 * MIB  # a query decodes the tail in pieces, and again only the one that grew
_EVENT_OVERHEAD = 64  # what even an empty event takes once decoded


def weight_of(head: Head, size: int) -> int:
    """A measure of the memory and time that decoding a record takes."""
    return size + _EVENT_OVERHEAD * head.count


@dataclass(eq=False)
class LogFile:
    path: Path
    end_offset: int
    size: int = 0
    weight: int = 0
    closed: bool = False  # takes no more records, and waits to be sealed
    sealing: bool = False
    receipts: list[Receipt] = field(default_factory=list)
    opened_at: float = field(default_factory=trio.current_time)
    _cuts: list[int] = field(default_factory=lambda: [0])
    _weight_at_cut: int = 0

    @property
    def offsets(self) -> range:
        return range(int(self.path.stem), self.end_offset)

    def note(self, head: Head, size: int) -> None:
        """Account for a record that is on disk."""
        if self.weight - self._weight_at_cut >= _PIECE_BYTES:
            self._cuts.append(self.size)
            self._weight_at_cut = self.weight
        self.size += size
        self.weight += weight_of(head, size)
        self.end_offset = head.offset + head.count
        if head.receipt:
            self.receipts.append(Receipt(head.receipt, head.offset, head.count, head.arrival))

    def ranges(self, log: int) -> list[LogRange]:
        cuts = itertools.pairwise([*self._cuts, self.size] if self.size else [])
        return [LogRange(log, str(self.path), start, end) for start, end in cuts]
