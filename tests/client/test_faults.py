"""Both clients while nodes die, stall and lose answers."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import droonga_py as droonga
from droonga_py.client import requests
from tests.nodes import PATIENCE, eventually


def test_nothing_is_lost_or_doubled_through_kills(connect, node):
    client, stop = connect(node.forward), threading.Event()

    def write(writer):
        count = 0
        while not stop.is_set():
            records = [{"writer": writer, "n": count + n} for n in range(20)]
            if writer % 2:
                client.pipeline([requests.add("logs", [record]) for record in records])
            else:
                for record in records:
                    client.emit("app", record)
                client.flush()
            count += len(records)
        return count

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, number) for number in range(4)]
        try:
            for _ in range(2):
                eventually(lambda enough=node.count() + 200: node.count() > enough)  # noqa: B008
                node.kill()
                node.start()
        finally:
            stop.set()
    stored = node.records()
    for number, writer in enumerate(writers):
        assert [r["n"] for r in stored if r["writer"] == number] == list(range(writer.result()))


@pytest.mark.parametrize("write", ["emit", "add"])
def test_it_fails_over_past_a_dead_address_and_a_lost_answer(connect, node, dead_address, write):
    def relay_and_lose_the_answer():
        sender, _ = listener.accept()
        with sender, socket.create_connection(node.forward, PATIENCE) as upstream:
            upstream.sendall(sender.recv(1 << 16))
            return upstream.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE)
        relayed = pool.submit(relay_and_lose_the_answer)
        client = connect([dead_address, f"127.0.0.1:{listener.getsockname()[1]}", node.forward])
        client.emit("app", "once") if write == "emit" else client.add("logs", ["once"])
        client.flush()
    assert relayed.result()
    assert node.count() == 1


def test_it_leaves_an_address_that_stays_silent(connect, node):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        client = connect([f"127.0.0.1:{deaf.getsockname()[1]}", node.forward], timeout=1)
        client.emit("app", "x" * 10_000_000)  # more than the sockets hold
        eventually(node.count)


def test_events_outlast_an_outage_and_the_buffer_is_bounded(connect, node):
    node.kill()
    client = connect(node.forward, timeout=0.5, buffer_bytes=1000)
    taken = 0
    with pytest.raises(droonga.Unreachable, match="refused"):
        while taken < 1000:
            client.emit("app", {"n": taken})
            taken += 1
    with pytest.raises(droonga.Unreachable, match=f"without an ack: {taken}"):
        client.flush()
    with pytest.raises(droonga.Unreachable):
        client.add("logs", ["given up, so never sent"])
    node.start()
    eventually(node.count)
    assert node.records() == [{"n": n} for n in range(taken)]


def test_a_wrong_address_is_reported_at_once(connect, node, dead_address):
    with pytest.raises(droonga.Unreachable, match=dead_address):
        connect(dead_address, timeout=3600).connect()
    connect([dead_address, node.forward]).connect()
    with pytest.raises(droonga.Unreachable, match="not a node's forward port"):
        connect(node.http, timeout=3600).add("logs", ["\r\n\r\n"])


async def test_a_cancelled_message_holds_up_no_other():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        async with droonga.open_client(f"127.0.0.1:{listener.getsockname()[1]}") as client:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(client.search, "logs")
                connection, _ = await trio.to_thread.run_sync(listener.accept)
                connection.settimeout(PATIENCE)
                await trio.to_thread.run_sync(connection.recv, 1 << 16)
                tasks.cancel_scope.cancel()
            with connection:
                assert await trio.to_thread.run_sync(connection.recv, 1) == b""


def test_clients_that_increment_one_key_through_a_kill_see_each_total_once(connect, start_node):
    node, stop = start_node("datasets: {users: {key: id}}"), threading.Event()

    def increment(client):
        totals = []
        while not stop.is_set():
            totals.append(client.update("users", "ada", increment={"n": 1})["n"])
        return totals

    def total():
        return (node.call("find", {"keys": ["ada"]}, "users")["records"][0] or {"n": 0})["n"]

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(increment, connect(node.forward)) for _ in range(8)]
        try:
            eventually(lambda: total() > 100)
            node.kill()
            node.start()
        finally:
            stop.set()
    assert sorted(n for client in clients for n in client.result()) == list(range(1, total() + 1))
