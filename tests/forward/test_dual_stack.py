"""`[::]` takes both families. It is every address, so the node gets a network of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]
SCRIPT = """
import fcntl, pathlib, socket, struct, sys
from tests.forward.test_input import answers_udp_heartbeat, has_ipv6
from tests.nodes import ForwardClient, Node

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
if not has_ipv6():
    sys.exit(77)
node = Node(pathlib.Path(sys.argv[1]), host="::")
try:
    port = node.start().forward.port
    hosts = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
    for count, (family, host) in enumerate(hosts.items()):
        with ForwardClient((host, port)) as client:
            client.store("a", [[1, {}]])
            assert client.call("search", {"count": True})["count"] == count + 1
        assert answers_udp_heartbeat(family, (host, port))
finally:
    node.kill()
"""


def test_dual_stack(tmp_path):
    if subprocess.run(" ".join([*ISOLATED, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed")
    command = [*ISOLATED, sys.executable, "-c", SCRIPT, str(tmp_path)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if result.returncode == 77:
        pytest.skip("no IPv6 on loopback")
    assert result.returncode == 0, result.stderr
