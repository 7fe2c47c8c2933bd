"""Reads the split-block Bloom filters that Parquet files carry, which pyarrow only writes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import xxhash

from droonga_py.columns.column import Mask, Numbers

_BLOCK_BYTES = 32
# From the Parquet specification.
_SALTS = "47b6137b 44974d91 8824ad5b a2b7289d 705495c7 2df1424b 9efc4947 5c6bfb31"


@functools.lru_cache(1024)
def _probe(text: str) -> tuple[int, Numbers]:
    """The half of the hash that picks a block, and the bit that `text` sets in each word."""
    high, low = divmod(xxhash.xxh64_intdigest(text.encode()), 1 << 32)
    bits = [1 << (low * int(salt, 16) % (1 << 32) >> 27) for salt in _SALTS.split()]
    return high, np.array(bits, np.uint32)


@dataclass(frozen=True)
class Filters:
    """One column's filters, one for each row group."""

    blocks: Numbers  # of all the filters, end to end
    firsts: Numbers
    counts: Numbers

    @classmethod
    def read(cls, path: Path, extents: Sequence[tuple[int, int]]) -> Self:
        """`extents` are each filter's offset and length, from its column's metadata."""
        bitsets = []
        with path.open("rb") as file:
            for offset, length in extents:
                size = 1 << (length.bit_length() - 1)  # a power of two, after a shorter header
                file.seek(offset + length - size)
                bitsets.append(file.read(size))
        counts = np.array([len(bitset) // _BLOCK_BYTES for bitset in bitsets])
        blocks = np.frombuffer(b"".join(bitsets), "<u4").reshape(-1, _BLOCK_BYTES // 4)
        return cls(blocks, np.cumsum(counts) - counts, counts)

    @property
    def nbytes(self) -> int:
        return self.blocks.nbytes

    def may_hold(self, text: str) -> Mask:
        """For each row group, False if no value in it is `text`."""
        high, wanted = _probe(text)
        return np.asarray((self.blocks[self.firsts + (high * self.counts >> 32)] & wanted).all(1))
