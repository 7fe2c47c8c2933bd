"""The threads of a query worker. Arrow, numpy and tantivy work without the interpreter."""

import itertools
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(pa.cpu_count(), 8)
threads = ThreadPoolExecutor(THREADS)


def in_parallel(work: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
    """Results in order, only a few ahead of the caller. `work` must not call this again."""
    if len(items) == 1:
        yield from map(work, items)
        return
    futures = (threads.submit(work, item) for item in items)
    ahead = list(itertools.islice(futures, 2 * THREADS))
    while ahead:
        result = ahead.pop(0).result()
        ahead += itertools.islice(futures, 1)
        yield result
