"""What a client writes, and the failures that it reads."""

import functools
import struct
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgpack
import msgspec

from droonga_py.model import errors
from droonga_py.model.errors import DroongaError, InvalidRequest, TooLarge
from droonga_py.model.limits import (
    EVENT_BYTES,
    MESSAGE_CONTAINERS,
    MESSAGE_WRAPPERS,
    MIB,
    NESTING,
    TAG_BYTES,
)
from droonga_py.model.messages import MESSAGE_TAG
from droonga_py.model.times import SECOND
from droonga_py.model.values import Record, nests_too_deep, pack, unpack

Moment = int | datetime | None  # an integer is nanoseconds, as in `Event.time`

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMED = struct.Struct(">3sII")  # an entry is [time, record]; these are its bytes up to the record
_EVENT_TIME = b"\x92\xd7\x00"
# Anything earlier is most likely seconds or milliseconds, given by mistake.
_EARLIEST, _LATEST = 10**14, (2**32 - 2) * SECOND
_NOT_CONTAINERS = bytes(set(range(256)) - {*range(0x80, 0xA0), *range(0xDC, 0xE0)})
_BY_STATUS = {400: InvalidRequest, 404: errors.NotFound, 503: errors.ShardUnavailable}


class Unreachable(DroongaError):
    """No node answered in time. A write may have happened all the same."""

    status = 503


class Chunk(NamedTuple):
    id: str
    frame: bytes
    events: int

    @classmethod
    def of(cls, id: str, tag: str, entries: Sequence[bytes]) -> "Chunk":
        """A PackedForward frame that asks for an ack."""
        options = {"chunk": id, "size": len(entries)}
        return cls(id, pack([tag, b"".join(entries), options]), len(entries))


def _timestamp(value: object) -> msgspec.msgpack.Ext:
    if isinstance(value, msgpack.Timestamp):  # as it came in a reply
        return msgspec.msgpack.Ext(-1, value.to_bytes())
    raise TypeError(f"a {type(value).__name__} cannot be sent")


_encode = msgspec.msgpack.Encoder(enc_hook=_timestamp).encode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except OverflowError:
        return pack(value)


def entry_head(nanoseconds: int) -> bytes:
    return _TIMED.pack(_EVENT_TIME, nanoseconds // SECOND, nanoseconds % SECOND)


def entry(record: Record | str, moment: Moment) -> bytes:
    if moment is None:
        moment = time.time_ns()
    elif isinstance(moment, datetime):
        moment = (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    if not (isinstance(moment, int) and _EARLIEST <= moment < _LATEST):
        raise InvalidRequest(f"a time is a datetime or nanoseconds, from 1970 to 2106: {moment!r}")
    if not isinstance(record, (dict, str)):
        raise InvalidRequest(f"a record is a dict or a string, not a {type(record).__name__}")
    packed = entry_head(moment) + encode(record)
    if len(packed) > EVENT_BYTES:
        raise TooLarge(f"the event is larger than {EVENT_BYTES // MIB} MiB")
    return packed


def check_tag(tag: str) -> None:
    if tag == MESSAGE_TAG or not tag.isprintable() or not 0 < len(tag.encode()) <= TAG_BYTES:
        raise InvalidRequest(
            f"a tag is 1 to {TAG_BYTES} bytes of printable text, such as app.web, "
            f"and not {MESSAGE_TAG}"
        )


def message_frame(message: Record) -> bytes:
    """Refuses what the node would not read, and so could not reply to."""
    frame = encode((MESSAGE_TAG, 0, message))
    if len(frame) > EVENT_BYTES:
        raise TooLarge(f"a message has at most {EVENT_BYTES // MIB} MiB; send fewer records")
    containers = len(frame.translate(None, _NOT_CONTAINERS))  # at most; counting them is slow
    if containers > NESTING and nests_too_deep(frame, wrappers=1 + MESSAGE_WRAPPERS):
        raise InvalidRequest(f"the message is nested deeper than {NESTING} levels")
    if containers > MESSAGE_CONTAINERS:
        try:
            unpack(frame, max_containers=1 + MESSAGE_CONTAINERS)
        except ValueError as error:
            raise TooLarge(f"the message is too large: {error}; send fewer records") from None
    return frame


def failure(status: int, body: Record) -> DroongaError:
    """The exception that the node raised, from its reply."""
    error = _error_class(body["name"], status)(body["message"])
    if isinstance(error, errors.InvalidQuery):
        error.position = body.get("position", 0)
    return error


@functools.lru_cache(256)
def _error_class(name: str, status: int) -> type[DroongaError]:
    known = getattr(errors, name, None)
    if not (isinstance(known, type) and issubclass(known, DroongaError)):
        known = _BY_STATUS.get(status, DroongaError)
    if (known.__name__, known.status) == (name, status):
        return known
    return type(name, (known,), {"status": status})  # a plugin's own, or a later release's
