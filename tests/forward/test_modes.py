"""Every way to spell a request reads as the same events, however the reads split it."""

import gzip
import itertools
import struct

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from droonga_py.forward.framing import MsgpackFramer, framer_for
from droonga_py.forward.requests import Events, read_requests
from droonga_py.model.errors import ProtocolError
from droonga_py.model.events import decode_entry, event_record, event_time
from droonga_py.proxy.screening import screen
from tests.forward.wire import array, frames, pack, str32, timed

ARRIVAL = 42
SECOND = 10**9
SKIPPABLE = struct.pack("<II", 0x184D2A53, 300) + b"\x28\xb5\x2f\xfd" * 75


@st.composite
def times(draw):
    """A packed time, and the nanoseconds that it means."""
    seconds, nanos = draw(st.integers(10**8, 2**32 - 3)), draw(st.integers(0, SECOND - 1))
    pair, whole = struct.pack(">II", seconds, nanos), seconds * SECOND
    forms = [
        (pack(seconds), whole),
        (b"\xd3" + struct.pack(">q", seconds), whole),
        (b"\xd7\x00" + pair, whole + nanos),
        (b"\xc7\x08\x00" + pair, whole + nanos),
        (b"\xd6\xff" + pair[:4], whole),
        (b"\xc7\x0c\xff" + struct.pack(">Iq", nanos, seconds), whole + nanos),
        (pack(seconds + 0.25), whole + SECOND // 4),
        (pack(seconds * 1000 + 7), whole + 7_000_000),
        (pack(seconds * 1000.0 + 7), whole + 7_000_000),
    ]
    unusable = [0, 0.0, None, float("nan"), float("inf"), 2**64 - 1, -(2**63), 1e300, 10**10]
    forms += [(pack(draw(st.sampled_from(unusable))), ARRIVAL), (b"\xd7\0" + bytes(8), ARRIVAL)]
    return draw(st.sampled_from(forms))


records = st.dictionaries(st.text(max_size=3), st.integers(0, 300) | st.text(max_size=40))


def pieces(draw, data):
    cuts = sorted(draw(st.lists(st.integers(0, len(data)), max_size=6)))
    return [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]


def as_text(draw, data):
    return draw(st.sampled_from([str32, pack]))(data)


def compressed(draw, payload, compression):
    """Members that end anywhere, even inside an entry, and some of them empty."""
    if compression == "gzip":
        return b"".join(map(gzip.compress, pieces(draw, payload)))
    compressor = zstandard.ZstdCompressor(write_content_size=draw(st.booleans()))
    members = map(compressor.compress, pieces(draw, payload))
    return b"".join(member + SKIPPABLE * draw(st.integers(0, 1)) for member in members)


def options(draw, chunk, compression):
    """No element, or one."""
    known = {b"chunk": chunk, b"compressed": compression and compression.encode()}
    key = draw(st.sampled_from([str32, pack]))
    pairs = [key(name) + as_text(draw, value) for name, value in known.items() if value]
    ignored = [("size", 10**6), ("size", "x"), ("fluent_signal", 0), ("metadata", {1: 2}), (7, [])]
    pairs += (pack(k) + pack(v) for k, v in draw(st.lists(st.sampled_from(ignored), max_size=2)))
    if not pairs:
        return draw(st.sampled_from([[], [b"\xc0"], [b"\x80"], [b"\xdf\0\0\0\0"]]))
    headers = [bytes([0x80 + len(pairs)]), struct.pack(">BI", 0xDF, len(pairs))]
    return [draw(st.sampled_from(headers)) + b"".join(draw(st.permutations(pairs)))]


@st.composite
def requests(draw):
    """A frame, its events and its ack."""
    mode = draw(st.sampled_from(["message", "forward", None, "text", "gzip", "zstd"]))
    tag, chunk = draw(st.sampled_from(["a", "b.é"])), draw(st.none() | st.binary(min_size=1))
    sizes = {"min_size": 1, "max_size": 1} if mode == "message" else {"max_size": 4}
    sent = draw(st.lists(st.tuples(times(), records), **sizes))
    entries = [
        array(draw(st.sampled_from([time, array(time, pack({"otlp": {}}))])), pack(record))
        for (time, _), record in sent
    ]
    if mode == "message":
        middle = [sent[0][0][0], pack(sent[0][1]), *options(draw, chunk, None)]
    elif mode == "forward":
        middle = [array(*entries), *options(draw, chunk, None)]
    else:
        payload = b"".join(entries)
        payload = compressed(draw, payload, mode) if mode in ("gzip", "zstd") else payload
        middle = [as_text(draw, payload), *options(draw, chunk, mode)]
    heartbeat = b"\xc0" * draw(st.integers(0, 1))
    events = [(tag, time, record) for (_, time), record in sent]
    return heartbeat + array(as_text(draw, tag.encode()), *middle), events, chunk


def read(reads):
    framer, events, acks = framer_for(reads[0][0]), [], []
    for data in reads:
        complete, fault = framer.feed(data)
        assert fault is None
        for request in read_requests(complete):
            assert isinstance(request, Events)
            acks += [] if request.ack is None else [framer.encode_ack(request.ack)]
            for batch, faulty in map(screen, request.batches):
                assert not faulty
                for tag, packed in zip(batch.each_tag(), batch.split(), strict=True):
                    entry = decode_entry(packed)
                    record = event_record(memoryview(entry.record))
                    events.append((tag, event_time(entry.time, ARRIVAL), record))
    assert framer.pending_bytes == 0
    return events, acks


@settings(max_examples=max(300, settings().max_examples))
@given(st.lists(requests(), min_size=1, max_size=4), st.data())
def test_every_spelling_reads_the_same(sent, data):
    stream = b"".join(frame for frame, _, _ in sent)

    events, acks = read(list(filter(None, pieces(data.draw, stream))))

    assert events == [event for _, expected, _ in sent for event in expected]
    texts = [chunk.decode(errors="surrogateescape") for _, _, chunk in sent if chunk]
    assert acks == [pack({"ack": text}, unicode_errors="surrogateescape") for text in texts]


@given(st.sampled_from(["packed", "packed-as-str", "forward"]), st.data())
def test_large_frames_between_small_ones(mode, data):
    sent = [{"pad": "x" * size} for size in (1, 70_000, 2, 300_000, 70_000, 3)]
    stream = b"".join(frames(mode, "a", timed(record), "id") for record in sent)

    events, acks = read(list(filter(None, pieces(data.draw, stream))))

    assert [record for _, _, record in events] == sent
    assert len(acks) == len(sent)


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_payload_cut_anywhere_gives_no_events(compression):
    module = gzip if compression == "gzip" else zstandard
    member = module.compress(pack([1, {"a": "b"}]) * 50)
    for size in range(1, len(member)):
        frame = pack(["a", member + member[:size], {"compressed": compression}])
        (request,) = read_requests(MsgpackFramer().feed(frame)[0])
        with pytest.raises(ProtocolError, match="damaged"):
            next(request.batches)
