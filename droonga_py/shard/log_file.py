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
_KEY_OVERHEAD = 128  # what the node spends on finding an unsealed record by its key
_RECORD_OVERHEAD = 512  # a head while it is queued, and a receipt until it is sealed


def weight_of(head: Head, size: int) -> int:
    """A measure of the memory and time that decoding a record takes."""
    each = _EVENT_OVERHEAD + (_KEY_OVERHEAD if head.keys else 0)
    return size + each * head.count + _RECORD_OVERHEAD


def receipt_of(head: Head, key: bytes) -> Receipt:
    return Receipt(head.offset, key, head.count, head.arrival, head.reply, head.subject)


@dataclass(eq=False)
class LogFile:
    path: Path
    end_offset: int
    size: int = 0
    weight: int = 0
    events: int = 0
    has_strays: bool = False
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
        self.events += head.count
        self.has_strays |= head.strays
        self.end_offset = head.end
        if head.receipt:
            self.receipts.append(receipt_of(head, head.receipt))

    def ranges(self, log: int) -> list[LogRange]:
        cuts = itertools.pairwise([*self._cuts, self.size] if self.size else [])
        return [LogRange(log, str(self.path), start, end) for start, end in cuts]
