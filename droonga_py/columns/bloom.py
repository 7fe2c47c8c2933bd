"""Reads the split-block Bloom filters that Parquet files carry, which pyarrow only writes."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from droonga_py.columns.column import Mask

_BLOCK_BYTES = 32
# From the Parquet specification.
_SALTS = np.frombuffer(
    bytes.fromhex("47b6137b 44974d91 8824ad5b a2b7289d 705495c7 2df1424b 9efc4947 5c6bfb31"), ">u4"
)


def bitset_of(offset: int, length: int) -> tuple[int, int]:
    """Where a filter's bits start, and how many blocks they make, from its column's metadata."""
    size = 1 << (length.bit_length() - 1)  # a power of two, after a header of under 32 bytes
    return offset + length - size, size // _BLOCK_BYTES


def may_hold(path: Path, bitsets: Sequence[tuple[int, int]], text: str) -> Mask:
    """For each row group, False if no value in it is `text`. Reads one block of each filter."""
    high, low = divmod(xxhash.xxh64_intdigest(text.encode()), 1 << 32)
    wanted = np.uint32(1) << ((_SALTS * np.uint32(low)) >> np.uint32(27))
    descriptor = os.open(path, os.O_RDONLY)
    try:
        blocks = [
            os.pread(descriptor, _BLOCK_BYTES, start + (high * count >> 32) * _BLOCK_BYTES)
            for start, count in bitsets
        ]
    finally:
        os.close(descriptor)
    words = np.frombuffer(b"".join(blocks), "<u4").reshape(len(bitsets), len(_SALTS))
    return np.asarray((words & wanted).all(axis=1))
