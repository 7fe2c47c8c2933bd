"""Run by test_access.py in a network namespace that has an address besides loopback."""

import socket
import sys
from pathlib import Path

from droonga_py.model.address import Address
from tests.nodes import Node


def visit(node, host):
    forward_port, http_port = node.forward.port, node.http.port
    node.forward, node.http = Address(host, forward_port), Address(host, http_port)
    add = {"records": [{"by": "message"}]}
    with node.connect() as client, socket.create_server((host, 0)) as replies:
        client.store("app", [[1, {"by": "forward"}]])
        assert node.request("POST", "/events/app", '{"by": "http"}')[0] == 200
        assert node.request("GET", "/health")[0] == 200
        for asker in (node, client):
            for type, body in [("add", add), ("search", {}), ("system.status", {})]:
                assert asker.ask(type, body)["statusCode"] == 403
        posing = {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"}
        assert node.request("POST", "/messages", '{"type": "system.status"}', posing)[0] == 403
        for reply_to in (
            None,
            f"127.0.0.1:{forward_port}/droonga.message",
            f"localhost:{forward_port}/droonga.message",
            f"{host}:{replies.getsockname()[1]}/replies",
        ):
            message = {"type": "add", "dataset": "logs", "body": add, "replyTo": reply_to}
            client.store("droonga.message", [[0, message]])
    node.http = Address("127.0.0.1", http_port)
    assert node.records() == [{"by": "forward"}, {"by": "http"}]
    assert [error["name"] for error in node.records(dataset="_errors")] == ["Forbidden"] * 4


if __name__ == "__main__":
    node = Node(Path(sys.argv[2]), host="0.0.0.0")
    try:
        visit(node.start(), sys.argv[1])
    finally:
        node.kill()
