import socket

import msgpack
import pytest

from droonga_py.model.address import Address
from tests.nodes import PATIENCE


class Receiver:
    """A forward server for replies."""

    def __init__(self, listener):
        self._listener = listener
        self.address = Address(*listener.getsockname())

    def receive(self):
        """The tag and the record of the next connection's one event."""
        self._listener.settimeout(PATIENCE)
        connection, _ = self._listener.accept()
        with connection, connection.makefile("rb") as stream:
            tag, _, record = msgpack.unpackb(stream.read())
        return tag, record

    def was_called(self):
        self._listener.setblocking(False)
        try:
            self._listener.accept()[0].close()
        except BlockingIOError:
            return False
        return True


@pytest.fixture(scope="module")
def receiver():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Receiver(listener)
