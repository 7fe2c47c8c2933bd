"""A disk without room, and a process without file descriptors."""

import base64
import contextlib
import errno
import resource
import subprocess

import pytest

from tests.faults.harness import MIB, census, chunk, is_silent, problems, store, workers
from tests.nodes import eventually

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", str(tmp_path)]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting is not allowed")
    yield tmp_path
    subprocess.run(["umount", "--lazy", str(tmp_path)], check=True)


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(MIB))
    assert full.value.errno == errno.ENOSPC


@contextlib.contextmanager
def limited(node, kind, soft):
    before = resource.prlimit(node.process.pid, kind)
    resource.prlimit(node.process.pid, kind, (soft, before[1]))
    yield
    for pid in (node.process.pid, *(worker.pid for worker in workers(node))):
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, kind, before)


def assert_refuses_writes_and_answers(node, client, expected):
    client.send(chunk(99, 2000))
    assert is_silent(client)
    assert eventually(lambda: problems(node))
    reply = node.ask("add", {"records": [{"chunk": -1, "n": 0}]})
    assert (reply["statusCode"], reply["body"]["name"]) == (503, "DiskFull")
    assert census(node) == expected


def assert_recovers(node, expected):
    node.call("system.flush")
    eventually(lambda: not problems(node))
    assert census(node) == expected
    node.kill()
    assert census(node.start()) == expected


def test_a_full_disk(small_disk, start_node):
    node = start_node(data=small_disk / "data")
    store(node, [1])
    node.call("system.flush")
    store(node, [2])
    fill(small_disk)

    with node.connect() as client:
        assert_refuses_writes_and_answers(node, client, {1: 10, 2: 10})
        assert node.ask("system.flush", {"timeout": 1})["statusCode"] >= 500
        (small_disk / "filler").unlink()
        assert client.receive() == {"ack": "99"}

    assert_recovers(node, {1: 10, 2: 10, 99: 2000})


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_start_on_a_full_disk(small_disk, start_node, ending):
    node = start_node(data=small_disk / "data")
    store(node, [1])
    node.call("system.flush")
    store(node, [2])
    getattr(node, ending)()
    fill(small_disk)

    with node.start().connect() as client:
        assert_refuses_writes_and_answers(node, client, {1: 10, 2: 10})
        (small_disk / "filler").unlink()
        assert client.receive() == {"ack": "99"}

    assert_recovers(node, {1: 10, 2: 10, 99: 2000})


def test_a_write_that_fails_halfway(node):
    store(node, [1])

    with node.connect() as client:
        with limited(node, resource.RLIMIT_FSIZE, 100_000):
            assert_refuses_writes_and_answers(node, client, {1: 10})
        assert client.receive() == {"ack": "99"}

    assert_recovers(node, {1: 10, 99: 2000})


def test_a_kill_while_writes_fail(node):
    store(node, [1])
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    with node.connect() as client:
        assert_refuses_writes_and_answers(node, client, {1: 10})
        node.kill()

    store(node.start(), [99], 2000)
    assert census(node) == {1: 10, 99: 2000}


def test_running_out_of_file_descriptors(node):
    with node.connect() as client, node.connect() as admin:
        client.send(chunk(1, 10))
        assert client.receive() == {"ack": "1"}
        admin.call("system.status")
        with limited(node, resource.RLIMIT_NOFILE, 3):
            assert admin.ask("system.flush", {"timeout": 0.5})["statusCode"] == 504
            client.send(chunk(2, 10))
            assert is_silent(client)
        assert client.receive() == {"ack": "2"}

    assert_recovers(node, {1: 10, 2: 10})


def test_an_event_that_no_worker_can_hold_goes_to_errors_and_its_neighbours_are_sealed(node):
    node.expects_tracebacks = True
    resource.prlimit(node.process.pid, resource.RLIMIT_DATA, (600 << 20, 600 << 20))
    swelling = b"\x92\x02\x81\xa1a\xdd" + (16_000_000).to_bytes(4) + b"\x80" * 16_000_000
    with node.connect() as client:
        client.store("app", [[1, {"n": 1}], swelling, [3, {"n": 3}]])

    node.call("system.flush", {"timeout": 55})

    assert node.records() == [{"n": 1}, {"n": 3}]
    (error,) = node.records(dataset="_errors")
    assert (error["name"], base64.b64decode(error["data"])) == ("Unstorable", swelling)
    assert node.call("system.status")["problems"] == []
