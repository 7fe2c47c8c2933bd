"""Clients that misbehave, or that send more than the node can take."""

import contextlib
import gzip
import random
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from tests.faults.harness import MIB, census, peak_memory, workers
from tests.forward.wire import NOW, pack
from tests.nodes import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")

ENTRIES = pack([NOW, {"message": "x" * 1000}]) * 1000


def compressed(payload, compression):
    return pack(["bad", payload, {"compressed": compression, "chunk": "bad"}])


FATAL = {
    "garbage": lambda: b"\x93" + random.Random(1).randbytes(50_000),
    "not msgpack": lambda: b"\x93\xa3bad\xc1",
    "other msgpack": lambda: pack({"a": 1}) * 100,
    "http": lambda: b"POST / HTTP/1.1\r\n\r\n" + pack(["bad", NOW, {}]),
    "tls": lambda: b"\x16\x03\x01\x02\x00\x01",
    "broken json": lambda: b'["bad", 1, {oops}]',
    "endless nesting": lambda: b"\x91" * 100_000,
    "endless json nesting": lambda: b"[" * 100_000,
    "huge payload": lambda: b"\x93\xa3bad\xc6\xff\xff\xff\xff",
    "huge entry list": lambda: b"\x93\xa3bad\xdd\xff\xff\xff\xff",
    "huge frame": lambda: b"\xdd\xff\xff\xff\xff",
    "huge tag": lambda: b"\x93\xdb\xff\xff\xff\xff",
    "gzip bomb": lambda: compressed(gzip.compress(ENTRIES) * 2000, "gzip"),
    "zstd bomb": lambda: compressed(zstandard.compress(ENTRIES) * 2000, "zstd"),
    "one zstd frame of 8 GiB": lambda: compressed(
        b"\x28\xb5\x2f\xfd\x00\x58" + b"\x02\x00\x10\x00" * 65_536, "zstd"
    ),
    "inflates to no entries": lambda: compressed(gzip.compress(bytes(MIB)) * 200, "gzip"),
    "damaged gzip": lambda: compressed(gzip.compress(ENTRIES)[:-6] + bytes(6), "gzip"),
    "unknown compression": lambda: compressed(ENTRIES[:2000], "lz4"),
}


@pytest.fixture(scope="module")
def shared(start_shared_node):
    """A node, and a well-behaved client that stays connected throughout."""
    node = start_shared_node()
    with node.connect() as bystander:
        yield node, bystander


def assert_unharmed(node, bystander):
    bystander.store("good", [[NOW, {}]])
    assert node.count("_tag:bad") == 0
    assert peak_memory(node) < 200 * MIB


@pytest.mark.parametrize("kind", FATAL)
def test_bad_bytes_close_that_connection_alone(shared, kind):
    node, bystander = shared
    closed = node.log().count("closing the connection")
    with node.connect() as client:
        with contextlib.suppress(ConnectionError):
            client.send(FATAL[kind]())
        assert client.receive() is None

    assert node.log().count("closing the connection") == closed + 1
    assert_unharmed(node, bystander)


@pytest.mark.parametrize("reset", [False, True])
def test_a_truncated_frame_loses_only_itself(shared, reset):
    node, bystander = shared
    tag, closed = f"whole.{reset}", node.log().count("middle of a frame")
    with node.connect() as client:
        client.send(pack([tag, NOW, {}]) + pack(["bad", ENTRIES[:20_000]])[:-1])
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))

    eventually(lambda: node.log().count("middle of a frame") == closed + 1)
    eventually(lambda: node.count(f"_tag:{tag}") == 1)
    assert_unharmed(node, bystander)


def test_a_client_that_never_reads_its_acks(shared):
    node, bystander = shared
    with node.connect() as client:
        for n in range(3000):  # 24 MB of acks: more than sockets buffer
            client.send(["deaf", NOW, {"n": n}, {"chunk": f"{n:8000}"}])
        eventually(lambda: node.count("_tag:deaf") == 3000)
        assert_unharmed(node, bystander)


def heavy_chunk(number, events):
    """Cheap to make and to store, for its size."""
    pad = "x" * 20_000
    payload = b"".join(pack([NOW, {"chunk": number, "n": n, "pad": pad}]) for n in range(events))
    return pack(["app", payload, {"chunk": str(number)}])


def test_500_connections_with_large_chunks(node):
    head, tail = heavy_chunk(0, 50).split(b"\xa5chunk\xa10")

    def send(client, number):
        client.send(head)
        client.send(pack("chunk") + pack(str(number)) + tail)
        return client.receive()

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(500) as threads:
        clients = [stack.enter_context(node.connect()) for _ in range(500)]
        answers = list(threads.map(send, clients, range(500)))

    assert answers == [{"ack": str(number)} for number in range(500)]
    assert node.count() == 500 * 50
    print(f"peak: {peak_memory(node) / MIB:.0f} MiB")
    assert peak_memory(node) < 300 * MIB


def test_a_large_frame_is_held_once(node):
    with node.connect() as client:
        client.send(heavy_chunk(1, 6000))  # 120 MB
        assert client.receive() == {"ack": "1"}

    assert census(node) == {1: 6000}
    print(f"peak: {peak_memory(node) / MIB:.0f} MiB")
    assert peak_memory(node) < 260 * MIB


def test_a_sender_faster_than_the_store_is_held_back(node):
    sent, stopped = [], set()

    def send(client):
        for number in range(200):  # 200 MB, without waiting for acks
            client.send(heavy_chunk(number, 50))
            sent.append(number)
        return [client.receive() for _ in sent]

    with node.connect() as client, ThreadPoolExecutor() as threads:
        sending = threads.submit(send, client)
        try:
            progress, since = 0, time.monotonic()
            while time.monotonic() - since < 1.5:
                for worker in set(workers(node, "columns")) - stopped:
                    worker.suspend()
                    stopped.add(worker)
                if len(sent) != progress or not stopped:
                    progress, since = len(sent), time.monotonic()
                time.sleep(0.01)
            assert len(sent) < 200
            assert node.count() > 0
        finally:
            for worker in stopped:
                worker.resume()
        assert sending.result() == [{"ack": str(number)} for number in range(200)]

    assert census(node) == dict.fromkeys(range(200), 50)
    print(f"peak: {peak_memory(node) / MIB:.0f} MiB")
    assert peak_memory(node) < 150 * MIB


def test_500_connections_with_tiny_events(node):
    def send(client):
        client.send(pack(["a", 1, {}]) * 6000 + pack(["a", 1, {}, {"chunk": ""}]))
        return client.receive()

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(500) as threads:
        clients = [stack.enter_context(node.connect()) for _ in range(500)]
        assert list(threads.map(send, clients)) == [{"ack": ""}] * 500

    print(f"peak: {peak_memory(node) / MIB:.0f} MiB")
    assert peak_memory(node) < 200 * MIB


@pytest.mark.parametrize("header", [b"\xdb", b"\xdd"], ids=["text", "list"])
def test_a_huge_event_in_a_small_payload_is_not_held_whole(node, header):
    size = 200 * MIB
    opening = pack([NOW, {"n": 1}]) + b"\x92\x01\x81\xa1k" + header + struct.pack(">I", size)
    members = [opening, *[b"x" * MIB] * 200, pack([NOW, {"n": 2}])]
    with node.connect() as client:
        client.send(compressed(b"".join(map(zstandard.compress, members)), "zstd"))
        assert client.receive() == {"ack": "bad"}

    assert node.records() == [{"n": 1}, {"n": 2}]
    assert [error["bytes"] for error in node.records(dataset="_errors")] == [size + 10]
    print(f"peak: {peak_memory(node) / MIB:.0f} MiB")
    assert peak_memory(node) < 400 * MIB


def test_slow_senders_of_huge_frames_hold_up_no_other(node):
    def trickle(client):
        with contextlib.suppress(OSError):
            client.send(b"\x93\xa3app\xc6" + struct.pack(">I", 200 * MIB) + bytes(60 * MIB))
            for _ in range(300):
                client.send(b"\0")
                time.sleep(0.1)

    with node.connect() as first, node.connect() as second, ThreadPoolExecutor() as threads:
        try:
            for client in (first, second):
                threads.submit(trickle, client)
            time.sleep(1)
            with node.connect() as other:
                other.socket.settimeout(10)
                other.send(heavy_chunk(1, 200))
                assert other.receive() == {"ack": "1"}
        finally:
            for client in (first, second):
                client.socket.shutdown(socket.SHUT_RDWR)
