"""A worker's end of its connection to the node."""

import os
import socket
import struct
import threading
from typing import Any

from droonga_py.workers import wire


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)  # a plugin's child would hide this worker's death
        self._incoming = self._socket.makefile("rb")
        self._turn = threading.Lock()  # a plugin may ask from several threads
        self._pid = os.getpid()
        # A forked child's copy would hide it too. Closing would free the number for another file.
        os.register_at_fork(after_in_child=lambda: os.dup2(0, descriptor, inheritable=False))

    def exchange(self, value: Any) -> Any:
        """Send `value`, unless it is None, and wait for the node. Exits once the node has gone."""
        if os.getpid() != self._pid:  # a plugin's fork, whose result would pass for the next call's
            os._exit(0)
        try:
            with self._turn:
                if value is not None:
                    self._socket.sendall(wire.encode(value))
                (size,) = wire.LENGTH.unpack(self._incoming.read(wire.LENGTH.size))
                if len(data := self._incoming.read(size)) == size:
                    return wire.decode(data)
        except (ConnectionError, struct.error):
            pass
        os._exit(0)


_opened: list[Channel] = []
retiring = threading.Event()  # set it, and this worker is replaced after its current call


def open_channel(descriptor: int) -> Channel:
    _opened.append(Channel(descriptor))
    return _opened[0]


def ask(*question: Any) -> Any:
    """In the middle of a call, get an answer from whoever made it, or raise their error."""
    answer, error = _opened[0].exchange(wire.Question(question))
    if error:
        raise error
    return answer
