"""Nodes and workers that are killed or told to stop."""

import contextlib
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.faults.harness import catalog, census, chunk, problems, store, wait_until_ended, workers
from tests.forward.wire import NOW, pack
from tests.nodes import eventually


class Sender:
    """Sends until the connection breaks, as a forwarder does, and remembers what was acked."""

    def __init__(self, first, sizes):
        self.sent, self.acked = {}, {}
        self._first = first
        self._sizes = sizes

    def run(self, node):
        with contextlib.suppress(ConnectionError), node.connect() as client:
            # The last acked chunk comes again too: its ack might have been lost.
            number = self._first + max(len(self.acked) - 1, 0)
            while True:
                size = self.sent[number] = self._sizes[number % len(self._sizes)]
                client.send(chunk(number, size))
                if (answer := client.receive()) is None:
                    return
                assert answer == {"ack": str(number)}
                self.acked[number] = size
                number += 1
                time.sleep(0.03)


@pytest.mark.parametrize("partition", ["{time: 1h}", "{hash: user, shards: 3}"])
def test_kill_under_load_loses_and_doubles_nothing(start_node, partition):
    node, chance = start_node(catalog(partition)), random.Random(partition)
    senders = [Sender(0, [1, 40, 700]), Sender(10**6, [20_000, 5, 300])]  # 20,000 make two batches

    def keep_flushing():
        with contextlib.suppress(OSError):
            while True:
                node.ask("system.flush")

    for moment in ("any", "*.parquet", "any", "*.index"):  # a seal writes one, a merge the other
        pattern = f"shards/*/segments/{moment}"
        known = set(node.data.glob(pattern))
        with ThreadPoolExecutor() as threads:
            running = [threads.submit(sender.run, node) for sender in senders]
            try:
                if moment == "any":
                    time.sleep(chance.uniform(0.1, 0.6))
                else:
                    threads.submit(keep_flushing)
                    eventually(lambda: set(node.data.glob(pattern)) - known)  # noqa: B023
            finally:
                node.kill()
        for one in running:
            one.result()
        found = census(node.start())
        for sender in senders:
            assert sender.acked.items() <= found.items()

    sent = senders[0].sent | senders[1].sent
    for sender in senders:
        for number in list(sender.sent)[-4:]:
            store(node, [number], sent[number])
    assert census(node) == sent
    assert problems(node) == ""


def test_a_resend_is_known_after_sealing_restarting_and_repartitioning(start_node):
    node = start_node(catalog("{hash: user, shards: 2}"))

    def resend_and_add(count):
        store(node, range(count), 50)
        store(node, [99], 20_000)
        assert census(node) == dict.fromkeys(range(count), 50) | {99: 20_000}

    resend_and_add(2)
    node.call("system.flush")
    resend_and_add(4)
    node.kill()
    node.start()
    resend_and_add(6)
    for count, shards, partition in [(8, 3, "{hash: user, shards: 3}"), (10, 4, "{shards: 4}")]:
        node.catalog.write_text(catalog(partition))
        eventually(
            lambda: len(node.call("system.status")["datasets"]["logs"]["shards"]) == shards  # noqa: B023
        )
        resend_and_add(count)
    node.call("system.flush")
    assert node.stop() == 0
    node.start()
    resend_and_add(12)


def test_a_store_worker_is_killed_during_its_job(node):
    store(node, range(4), 5000)
    with ThreadPoolExecutor() as threads:
        flush = threads.submit(node.call, "system.flush")
        eventually(lambda: workers(node, "columns"))[0].kill()
        assert flush.result()

    assert "a worker died" in node.log()
    assert census(node) == dict.fromkeys(range(4), 5000)
    assert problems(node) == ""


def test_a_query_worker_is_killed_idle_or_during_a_query(node):
    store(node, [1])
    workers(node, "engine")[0].kill()
    assert census(node) == {1: 10}

    (worker,) = workers(node, "engine")
    worker.suspend()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(census, node)
        time.sleep(0.3)
        worker.kill()
        assert answer.result() == {1: 10}


def test_workers_end_with_a_killed_node(node):
    store(node, [1])
    node.call("system.flush")
    children = workers(node)
    assert len(children) >= 2

    node.kill()

    wait_until_ended(children)


def test_sigterm_stores_what_clients_have_sent(node):
    def events(number):
        return b"".join(pack(["app", NOW, {"chunk": number, "n": n}]) for n in range(1000))

    children = workers(node)
    with contextlib.ExitStack() as stack:
        early = stack.enter_context(node.connect())
        early.call("system.status")
        psutil.Process(node.process.pid).suspend()  # so that the others are not even accepted
        clients = [early, *(stack.enter_context(node.connect()) for _ in range(50))]
        for number, client in enumerate(clients):
            client.send(events(number))
        node.process.send_signal(signal.SIGTERM)
        node.process.send_signal(signal.SIGCONT)
        assert node.process.wait(60) == 0

    wait_until_ended(children)
    assert census(node.start()) == dict.fromkeys(range(len(clients)), 1000)


def test_a_repeated_signal_does_not_spoil_the_exit(node):
    with node.connect() as client:
        client.call("system.status")
        node.process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping" in node.log())
        assert node.stop() == 0
