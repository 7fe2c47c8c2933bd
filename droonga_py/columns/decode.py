"""Turns a log's records into a table."""

import functools
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from droonga_py.columns.builder import TableBuilder
from droonga_py.columns.column import LOG, OFFSET, TAG, TIME, Column, Numbers
from droonga_py.columns.entries import EntryReader
from droonga_py.columns.frame import Table
from droonga_py.model.events import SentTime, array_header, event_time
from droonga_py.model.limits import KIB
from droonga_py.model.times import SECOND
from droonga_py.store import log

# Decoded records take ten times their bytes and more, so few are alive at once.
_SLICE_BYTES = 512 * KIB
_EVENT_TIME = np.dtype([("header", ">u2"), ("seconds", ">u4"), ("nanoseconds", ">u4")])
_EVENT_TIME_HEADER = 0xD700
_SECONDS = np.dtype([("header", "u1"), ("seconds", ">u4")])
_SECONDS_HEADER = 0xCE
_NO_TIME = b"\xc0"


_decode_times = msgspec.msgpack.Decoder(list[SentTime])


@functools.lru_cache(256)
def _reader_of(log_id: int) -> EntryReader:
    return EntryReader()


def decode_log(log_id: int, records: Iterable[log.Record]) -> Table:
    builder = TableBuilder()
    for heads, entries in _slices(records):
        _add_slice(builder, log_id, heads, entries)
    return builder.build() if builder.count else Table(0, {})


def _slices(records: Iterable[log.Record]) -> Iterator[tuple[list[log.Head], list[memoryview]]]:
    """Small records are decoded together, since each call has a fixed cost."""
    heads, entries, size = [], [], 0
    for head, data in records:
        if not head.tags:
            continue
        heads.append(head)
        entries.append(data)
        size += len(data)
        if size >= _SLICE_BYTES:
            yield heads, entries
            heads, entries, size = [], [], 0
    if heads:
        yield heads, entries


def _add_slice(
    builder: TableBuilder, log_id: int, heads: list[log.Head], entries: list[memoryview]
) -> None:
    counts = [head.count for head in heads]
    count = sum(counts)
    sent_times, pieces = _reader_of(log_id).read(b"".join([array_header(count), *entries]))
    tags, lengths = zip(*(run for head in heads for run in head.tags), strict=True)
    coded = pa.array(tags, pa.string()).dictionary_encode()
    arrivals = np.repeat([head.arrival for head in heads], counts)
    builder.add(TIME, Column(pa.array(times_of(sent_times, arrivals))))
    builder.add(LOG, Column(pa.array(np.full(count, log_id))))
    gaps = np.array([head.offset for head in heads]) - np.cumsum([0, *counts[:-1]])
    builder.add(OFFSET, Column(pa.array(np.arange(count) + np.repeat(gaps, counts))))
    builder.add(TAG, Column(coded.take(np.repeat(np.arange(len(tags)), lengths))))
    for key, column in pieces:
        builder.add(key, column)
    builder.advance(count)


def times_of(sent: list[Raw], arrivals: Numbers) -> Numbers:
    packed = b"".join(sent)
    if packed == _NO_TIME * len(sent):  # what `add` writes
        return arrivals
    if len(packed) == len(sent) * _SECONDS.itemsize:
        parts = np.frombuffer(packed, _SECONDS)
        if (parts["header"] == _SECONDS_HEADER).all() and parts["seconds"].all():
            return parts["seconds"].astype(np.int64) * SECOND
    if len(packed) == len(sent) * _EVENT_TIME.itemsize:
        parts = np.frombuffer(packed, _EVENT_TIME)
        if (parts["header"] == _EVENT_TIME_HEADER).all():  # what most clients send
            times = parts["seconds"].astype(np.int64) * SECOND + parts["nanoseconds"]
            return np.where(times == 0, arrivals, times)
    decoded = _decode_times.decode(array_header(len(sent)) + packed)
    return np.fromiter(map(event_time, decoded, arrivals.tolist()), np.int64, len(sent))
