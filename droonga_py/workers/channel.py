"""A worker's end of its connection to the node."""

import socket
from typing import Any

from droonga_py.workers import wire


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)  # a plugin's child would hide this worker's death
        self._incoming = self._socket.makefile("rb")

    def send(self, value: Any) -> None:
        self._socket.sendall(wire.encode(value))

    def receive(self) -> Any:
        """None once the node has gone."""
        header = self._incoming.read(wire.LENGTH.size)
        return wire.decode(self._incoming.read(*wire.LENGTH.unpack(header))) if header else None


_opened: list[Channel] = []


def open_channel(descriptor: int) -> Channel:
    _opened.append(Channel(descriptor))
    return _opened[0]


def ask(*question: Any) -> Any:
    """In the middle of a call, get an answer from whoever made it, or raise their error."""
    _opened[0].send(wire.Question(question))
    answer, error = _opened[0].receive()
    if error:
        raise error
    return answer
