"""Gives the memory of heavy work back, which the allocator would otherwise keep for good."""

import contextlib
import time
from collections.abc import Iterator

import pyarrow as pa

_HEAVY_SECONDS = 0.25  # quicker calls free little, and would notice the cost


@contextlib.contextmanager
def releasing_memory() -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        if time.monotonic() - started >= _HEAVY_SECONDS:
            pa.default_memory_pool().release_unused()
