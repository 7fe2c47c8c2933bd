"""Reads the split-block Bloom filters that Parquet files carry, which pyarrow only writes."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from droonga_py.columns.column import Mask

_BLOCK_BYTES = 32
# From the Parquet specification.
_SALTS = "47b6137b 44974d91 8824ad5b a2b7289d 705495c7 2df1424b 9efc4947 5c6bfb31"


def bitset_of(offset: int, length: int) -> tuple[int, int]:
    """Where a filter's bits start, and how many blocks they make, from its column's metadata."""
    size = 1 << (length.bit_length() - 1)  # a power of two, after a header of under 32 bytes
    return offset + length - size, size // _BLOCK_BYTES


@functools.lru_cache(1024)
def _probe(text: str) -> tuple[int, int]:
    """The half of the hash that picks a block, and the eight bits that `text` sets in it."""
    high, low = divmod(xxhash.xxh64_intdigest(text.encode()), 1 << 32)
    bits = [low * int(salt, 16) % (1 << 32) >> 27 for salt in _SALTS.split()]
    return high, sum(1 << (32 * word + bit) for word, bit in enumerate(bits))


def may_hold(path: Path, bitsets: Sequence[tuple[int, int]], text: str) -> Mask:
    """For each row group, False if no value in it is `text`. Reads one block of each filter."""
    high, wanted = _probe(text)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        blocks = [
            os.pread(descriptor, _BLOCK_BYTES, start + (high * count >> 32) * _BLOCK_BYTES)
            for start, count in bitsets
        ]
    finally:
        os.close(descriptor)
    return np.array([int.from_bytes(block, "little") & wanted == wanted for block in blocks])
