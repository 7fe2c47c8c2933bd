"""What passes between the node and a worker: pickles, each after its length."""

import pickle
import struct
from typing import Any, NamedTuple

LENGTH = struct.Struct("<Q")


class Question(NamedTuple):
    """Sent by a worker in place of its result."""

    parts: tuple[Any, ...]


def encode(value: Any) -> bytes:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data


decode = pickle.loads  # both ends are the node's own processes, on a socket pair
