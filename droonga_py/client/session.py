"""A client's side of the conversation, without I/O: a driver brings the socket and the clock.

Whatever is unanswered when a connection breaks goes out again, in order, on the next one. That
doubles nothing, because each chunk has an id and each write a key that the node remembers.

    while address := session.dial(now):     or wait until `session.due_at()`
        connect, then session.connected(now)
        until an OSError: write session.outgoing(now), and give session.received what is read
        session.broken(error, now)
"""

import heapq
import itertools
import math
import os
import random
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
from msgspec.msgpack import Ext

from droonga_py.client.batching import Batcher
from droonga_py.client.wire import Chunk, Unreachable
from droonga_py.model.address import Address
from droonga_py.model.limits import MIB
from droonga_py.model.values import Record

Addresses = str | Address | Sequence[str | Address] | None

_DEFAULT_ADDRESS = "127.0.0.1:24224"
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0
_LONGEST_DIAL_S = 5.0
_LONGEST_TIMEOUT_S = 86_400
_SILENT_SHARE = 0.6  # of the timeout, so that a connection that died unseen leaves time for another
_WRITE_BYTES = 1 * MIB
_WORKERS_LOST = 3  # more often than this, it is the request that kills them


class _Astray(ConnectionError):
    """What answers is not a node's forward port."""


@dataclass(slots=True, eq=False)
class Pending:
    """A chunk or a message that awaits its answer."""

    id: str
    frame: bytes
    events: int = 0  # a message has none
    work_s: float = 0  # how long its body allows the node to take
    reply: Record | None = None
    refusals: int = 0
    first_refused_at: float = math.inf


class Session:
    def __init__(self, addresses: Addresses, timeout_s: float, buffer_bytes: int) -> None:
        if not 0 < timeout_s <= _LONGEST_TIMEOUT_S or buffer_bytes <= 0:
            raise ValueError("timeout must be above 0 and at most a day, and buffer_bytes above 0")
        self.addresses = deque(_parse(addresses))  # the first is the one in use
        self.timeout_s = timeout_s
        self.dial_s = min(_LONGEST_DIAL_S, timeout_s / 2)
        self.buffer_bytes = buffer_bytes
        self.ids = map(f"{os.urandom(12).hex()}-{{}}".format, itertools.count())
        self.batcher = Batcher(self.ids)
        self.unanswered: OrderedDict[str, Pending] = OrderedDict()
        self.acked_events = 0
        self.is_connected = self.is_closed = False
        self.wants_connection = False  # even with nothing to send
        self.failures = 0  # of connections, since the last answer
        self.has_news = False  # for the driver, which must look at the session again
        self._unacked_bytes = 0
        self._unwritten: deque[Pending] = deque()
        self._resting: list[tuple[float, str]] = []  # a heap of refused messages
        self._replies = msgpack.Unpacker()
        self.cause = "it stayed silent"
        self._is_stale = False
        self._dial_at = self._answered_at = self._heard_at = self._astray_at = -math.inf

    # What callers use.

    def has_room(self) -> bool:
        return self._unacked_bytes + self.batcher.bytes < self.buffer_bytes

    @property
    def unacked_events(self) -> int:
        return self.batcher.events + sum(one.events for one in self.unanswered.values())

    def emit(self, tag: str, entry: bytes, now: float) -> None:
        self.has_news |= self.batcher.add(tag, entry, now)
        if self.batcher.is_full or not self.has_room():
            self.submit((), now)

    def submit(self, items: Iterable[Pending | Chunk], now: float) -> None:
        """Queue these, behind every event emitted so far."""
        if not self.unanswered:
            self._heard_at = now  # silence counts only while an answer is owed
        for item in itertools.chain(self.batcher.cut(), items):
            if item.id not in self.unanswered:
                pending = item if isinstance(item, Pending) else Pending(*item)
                self._unacked_bytes += len(pending.frame) if pending.events else 0
                self.unanswered[pending.id] = pending
                self._unwritten.append(pending)
        self.has_news = True

    def withdraw(self, messages: Iterable[Pending]) -> None:
        """Stop sending these. They may still take effect."""
        for message in messages:
            if self.unanswered.pop(message.id, None):
                # The node answers in order, so on this connection it would hold up the next.
                self._is_stale = self.has_news = True

    def give_up_at(self, waiting_since: float) -> float:
        if self._astray_at >= waiting_since:
            return -math.inf
        return max(waiting_since, self._answered_at) + self.timeout_s + self._work_s()

    def unreachable(self) -> Unreachable:
        return Unreachable(f"no answer from {', '.join(map(str, self.addresses))}: {self.cause}")

    # What the driver uses.

    @property
    def has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def due_at(self) -> float:
        """When to call `dial` or `outgoing` again, if nothing happens first."""
        if not self.is_connected:
            wanted = self.unanswered or self.wants_connection
            return self._dial_at if wanted else self.batcher.due_at
        rested_at = self._resting[0][0] if self._resting else math.inf
        return min(self.batcher.due_at, rested_at, self._silent_at())

    def dial(self, now: float) -> Address | None:
        """Where to connect, if it is time to."""
        self._cut_if_due(now)
        wanted = self.unanswered or self.wants_connection
        return self.addresses[0] if wanted and now >= self._dial_at else None

    def connected(self, now: float) -> None:
        self.is_connected, self._is_stale, self._heard_at = True, False, now
        self._replies = msgpack.Unpacker(max_buffer_size=0, strict_map_key=False, ext_hook=Ext)
        self._unwritten = deque(self.unanswered.values())
        self._resting.clear()

    def outgoing(self, now: float, *, writable: bool = True) -> bytes:
        """What to write next, all at once: messages that arrive together share a sync.

        Raises an OSError if the connection is to be given up.
        """
        if self._is_stale:
            raise ConnectionAbortedError("a request was given up")
        if now >= self._silent_at():
            raise TimeoutError("it stayed silent")
        self._cut_if_due(now)
        while self._resting and self._resting[0][0] <= now:
            if rested := self.unanswered.get(heapq.heappop(self._resting)[1]):
                self._unwritten.append(rested)
        frames, size = [], 0
        while writable and self._unwritten and size < _WRITE_BYTES:
            frames.append(self._unwritten.popleft().frame)
            size += len(frames[-1])
        return b"".join(frames)

    def received(self, data: bytes | bytearray, now: float) -> None:
        """Raises an OSError if the connection is over."""
        if not data:
            raise ConnectionError("the connection was closed")
        self._heard_at = now
        try:
            self._replies.feed(data)
            for answer in self._replies:
                self._take(answer, now)
        except (msgpack.UnpackException, ValueError, TypeError, LookupError):
            raise _Astray("what answers there is not a node's forward port") from None

    def broken(self, error: BaseException, now: float) -> None:
        """A connection has failed, or could not be made."""
        was_left = self.is_connected and self._is_stale
        self.is_connected = False
        if was_left:
            return
        self.cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, _Astray) and len(self.addresses) == 1:
            self._astray_at = now  # waiting will not mend that
        self.addresses.rotate(-1)
        self.failures += 1
        rounds, tried = divmod(self.failures, len(self.addresses))
        self._dial_at = now if tried else now + _pause_s(rounds)

    def _take(self, answer: Any, now: float) -> None:
        reply = None if type(answer) is dict else answer[2]
        pending = self.unanswered.get(answer["ack"] if reply is None else reply["inReplyTo"])
        if pending is None:
            return
        self._answered_at, self.failures = now, 0
        if reply is None:
            self.acked_events += pending.events
            self._unacked_bytes -= len(pending.frame)
        elif reply["statusCode"] == 503 and self._rest(pending, reply["body"]["name"], now):
            return
        pending.reply = reply
        del self.unanswered[pending.id]

    def _rest(self, message: Pending, refusal: str, now: float) -> bool:
        """Plan to send a refused message again, or say that it has had its chances."""
        message.refusals += 1
        message.first_refused_at = min(message.first_refused_at, now)
        again_at = now + _pause_s(message.refusals)
        if again_at > message.first_refused_at + self.timeout_s * _SILENT_SHARE or (
            refusal == "WorkerLost" and message.refusals >= _WORKERS_LOST
        ):
            return False
        heapq.heappush(self._resting, (again_at, message.id))
        return True

    def _cut_if_due(self, now: float) -> None:
        if now >= self.batcher.due_at:
            self.submit((), now)

    def _work_s(self) -> float:
        """What the oldest request may take: all others wait behind it."""
        return next(iter(self.unanswered.values())).work_s if self.unanswered else 0

    def _silent_at(self) -> float:
        if not self.unanswered:
            return math.inf
        return self._heard_at + self.timeout_s * _SILENT_SHARE + self._work_s()


def _pause_s(attempts: int) -> float:
    """Uneven, so that a restarted node does not get all its clients at once."""
    longest = min(_FIRST_PAUSE_S * (1 << min(attempts, 16)), _LONGEST_PAUSE_S)
    return random.uniform(longest / 2, longest)


def _parse(addresses: Addresses) -> list[Address]:
    if addresses is None:
        addresses = os.environ.get("DROONGA_FORWARD") or _DEFAULT_ADDRESS
    if isinstance(addresses, str):
        addresses = addresses.split(",")
    if not (listed := [addresses] if isinstance(addresses, Address) else addresses):
        raise ValueError("a client needs an address")
    return [Address.parse(str(address)) for address in listed]
