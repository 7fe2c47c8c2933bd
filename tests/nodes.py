"""A node in a process of its own, and plain clients for it."""

import http.client
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import time
import uuid

import msgpack

from droonga_py.model.address import Address

PATIENCE = 60  # seconds; only a hung test waits this long


def eventually(condition, patience=PATIENCE):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def event_time(nanoseconds):
    return msgpack.ExtType(0, struct.pack(">II", *divmod(nanoseconds, 10**9)))


class Node:
    """Keeps its ports and its data across restarts."""

    def __init__(self, folder, catalog=None, *, env=None, data=None, host="127.0.0.1"):
        self.folder = folder
        self.data = data or folder / "data"
        self.catalog = folder / "catalog.yaml"
        self.forward = self.http = Address(host, 0)
        self.env = env or {}
        self.process = None
        self.expects_tracebacks = False
        self._log = folder / "node.log"
        if catalog is not None:
            self.catalog.write_text(catalog)

    def command(self):
        return [
            *(sys.executable, "-m", "droonga_py", "serve", "--node", "a", "--data", str(self.data)),
            *("--forward", str(self.forward), "--http", str(self.http)),
        ]

    def start(self):
        seen = len(self.log())
        own = {key: value for key, value in os.environ.items() if not key.startswith("DROONGA_")}
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, env=own | self.env, stdout=log, stderr=log
            )

        def ready():
            assert self.process.poll() is None, self.log()
            return re.search(r"ready: forward on (\S+), http on (\S+),", self.log()[seen:])

        self.forward, self.http = map(Address.parse, eventually(ready).groups())
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait(PATIENCE)

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def request(self, method, path, body=None, headers=None):
        """The status and the JSON of an HTTP response."""
        connection = http.client.HTTPConnection(*self.http, timeout=PATIENCE)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def ask(self, type, body=None, dataset="logs", **envelope):
        """The whole reply to a message, over HTTP."""
        message = {"type": type, "dataset": dataset, "body": body, **envelope}
        status, reply = self.request("POST", "/messages", json.dumps(message))
        assert status == reply["statusCode"]
        return reply

    def call(self, type, body=None, dataset="logs", **envelope):
        """The body of a reply that must be a success."""
        reply = self.ask(type, body, dataset, **envelope)
        assert reply["statusCode"] == 200, reply
        return reply["body"]

    def count(self, query="*", dataset="logs"):
        return self.call("search", {"query": query, "count": True, "limit": 0}, dataset)["count"]

    def events(self, query="*", dataset="logs"):
        """Every match, oldest first."""
        body, events = {"query": query, "order": "oldest", "limit": 50_000}, []
        while True:
            page = self.call("search", body, dataset)
            events += page["events"]
            if "cursor" not in page:
                return events
            body["cursor"] = page["cursor"]

    def records(self, query="*", dataset="logs"):
        return [event["record"] for event in self.events(query, dataset)]

    def connect(self):
        return ForwardClient(self.forward)


class ForwardClient:
    """Speaks the forward protocol with msgpack alone."""

    def __init__(self, address, source=None):
        self.socket = socket.create_connection(address, PATIENCE, source and (source, 0))
        self._unpacker = msgpack.Unpacker(max_buffer_size=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, frame):
        self.socket.sendall(frame if isinstance(frame, bytes) else msgpack.packb(frame))

    def receive(self):
        """The next value from the node, or None once it has closed the connection."""
        while (value := next(self._unpacker, None)) is None:
            try:
                data = self.socket.recv(1 << 20)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._unpacker.feed(data)
        return value

    def store(self, tag, entries, chunk=None):
        """Send entries, as values or already packed, and wait for the ack."""
        chunk = chunk or uuid.uuid4().hex
        packed = b"".join(e if isinstance(e, bytes) else msgpack.packb(e) for e in entries)
        self.send([tag, packed, {"chunk": chunk}])
        assert self.receive() == {"ack": chunk}

    def ask(self, type, body=None, dataset="logs", **envelope):
        message = {"type": type, "dataset": dataset, "body": body, "replyTo": "self", **envelope}
        self.send(["droonga.message", 0, message])
        tag, _, reply = self.receive()
        assert tag == "droonga.message"
        return reply

    def call(self, type, body=None, dataset="logs", **envelope):
        reply = self.ask(type, body, dataset, **envelope)
        assert reply["statusCode"] == 200, reply
        return reply["body"]
