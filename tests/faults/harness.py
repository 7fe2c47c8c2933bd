"""Numbered chunks whose fate can be checked exactly, and ways to reach a node's processes."""

import contextlib
import select
from pathlib import Path

import msgpack
import psutil

from tests.forward.wire import NOW
from tests.nodes import eventually

MIB = 1 << 20


def catalog(partition="{}"):
    return (
        f"datasets: {{logs: {{partition: {partition}}}}}\nroutes: [{{match: '**', dataset: logs}}]"
    )


def entries(number, size, pad=100):
    return [
        [NOW + n, {"chunk": number, "n": n, "user": n % 17, "message": f"w{n % 50} {'x' * pad}"}]
        for n in range(size)
    ]


def chunk(number, size, pad=100):
    payload = b"".join(map(msgpack.packb, entries(number, size, pad)))
    return msgpack.packb(["app", payload, {"chunk": str(number)}])


def store(node, numbers, size=10):
    with node.connect() as client:
        for number in numbers:
            client.send(chunk(number, size))
            assert client.receive() == {"ack": str(number)}


def census(node):
    """How many events each chunk has in the node. Fails if any event is there twice."""
    collect = {"by": ["chunk"], "values": {"events": "count()", "distinct": "distinct(n)"}}
    rows = node.call("collect", {"collect": collect})["rows"]
    assert [row for row in rows if row["events"] != row["distinct"]] == []
    return {row["chunk"]: row["events"] for row in rows}


def problems(node):
    return " ".join(node.call("system.status")["problems"])


def shard_folders(node, dataset="logs"):
    shards = node.call("system.status")["datasets"][dataset]["shards"]
    return [node.data / "shards" / shard["id"] for shard in shards]


def is_silent(client, seconds=0.5):
    return not select.select([client.socket], [], [], seconds)[0]


def workers(node, kind=""):
    """The node's children that have loaded modules of `kind`: "columns" or "engine"."""
    found = []
    for child in psutil.Process(node.process.pid).children():
        with contextlib.suppress(psutil.Error):
            if f"droonga_py.{kind}" in " ".join(child.cmdline()[5:]):
                found.append(child)
    return found


def peak_memory(node):
    """The most that the node's own process has held."""
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def wait_until_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(has_ended, processes)))
