"""A worker's end of its connection to the node."""

import os
import socket
import struct
from typing import Any

from droonga_py.workers import wire


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)  # a plugin's child would hide this worker's death
        self._incoming = self._socket.makefile("rb")

    def exchange(self, value: Any) -> Any:
        """Send `value`, unless it is None, and wait for the node. Exits once the node has gone."""
        try:
            if value is not None:
                self._socket.sendall(wire.encode(value))
            (size,) = wire.LENGTH.unpack(self._incoming.read(wire.LENGTH.size))
            if len(data := self._incoming.read(size)) == size:
                return wire.decode(data)
        except (ConnectionError, struct.error):
            pass
        os._exit(0)


_opened: list[Channel] = []


def open_channel(descriptor: int) -> Channel:
    _opened.append(Channel(descriptor))
    return _opened[0]


def ask(*question: Any) -> Any:
    """In the middle of a call, get an answer from whoever made it, or raise their error."""
    answer, error = _opened[0].exchange(wire.Question(question))
    if error:
        raise error
    return answer
