"""Reads frames, in any of the four modes, as batches of events."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

import msgpack
import msgspec
from msgspec import Raw

from droonga_py.forward.inflate import inflate
from droonga_py.forward.payload import OVERSIZED, cut_batches
from droonga_py.model.errors import ProtocolError
from droonga_py.model.events import (
    ENTRY_HEADER,
    Batch,
    Malformed,
    decode_entry,
    receipt_for,
    runs,
)
from droonga_py.model.limits import (
    EVENT_BYTES,
    MESSAGE_CONTAINERS,
    MESSAGE_WRAPPERS,
    NESTING,
    TAG_BYTES,
)
from droonga_py.model.messages import MESSAGE_TAG
from droonga_py.model.values import Record, nests_too_deep, pack, unpack

_NIL_BYTES = pack(None)
_NIL = Raw(_NIL_BYTES)
_TOKEN_KEY = re.compile(pack("token"))  # of a message that was sent bare, and not as an event


def _header_sizes(*fixed: range, sized: dict[int, int]) -> dict[int, int]:
    return dict.fromkeys(itertools.chain(*fixed), 1) | sized


# From a value's first byte to the size of its header.
_ARRAY = _header_sizes(range(0x90, 0xA0), sized={0xDC: 3, 0xDD: 5})
_BYTES = _header_sizes(
    range(0xA0, 0xC0), sized={0xC4: 2, 0xC5: 3, 0xC6: 5, 0xD9: 2, 0xDA: 3, 0xDB: 5}
)
_MAP = _header_sizes(range(0x80, 0x90), sized={0xDE: 3, 0xDF: 5})
_MANY = _ARRAY | _BYTES  # as a second element, these hold entries; any other is a time
_NO_OPTIONS = re.compile(rb"\xc0|\x80|\xde\0\0|\xdf\0\0\0\0").fullmatch


@dataclass(frozen=True, slots=True)
class Events:
    """Events to store, and the ack that the client wants once they are."""

    tag: str | None  # None where the batches mix tags
    batches: Iterator[Batch | Malformed]  # lazy: inflating and cutting happen while iterating
    ack: Raw | None = None
    compressed: bool = False


class RefusedMessage(Malformed, frozen=True):
    envelope: Record | None = None


class _Envelope(TypedDict, total=False):
    id: str | int | None
    type: str
    replyTo: str


class _Frame(msgspec.Struct, array_like=True, gc=False):
    tag: Raw
    second: Raw
    third: Raw = _NIL
    fourth: Raw = _NIL


class _Options(msgspec.Struct):
    chunk: Raw = _NIL
    compressed: str | None = None
    fluent_signal: Any = None


_decode_frame = msgspec.msgpack.Decoder(_Frame).decode
_decode_envelope = msgspec.msgpack.Decoder(tuple[Raw, _Envelope]).decode
_decode_options = msgspec.msgpack.Decoder(_Options).decode


def read_requests(frames: Iterable[memoryview]) -> Iterator[Events | Malformed]:
    """Neighbouring Message-mode frames that want no ack become one batch: loggers send millions."""
    known_tags: dict[bytes, str | None] = {}
    tags: list[str] = []
    pieces: list[bytes | Raw] = []
    for data in frames:
        try:
            frame = _decode_frame(data)
        except msgspec.ValidationError:
            if data != _NIL_BYTES:  # nil is a heartbeat
                yield from _gathered(tags, pieces)
                kept = b"" if _TOKEN_KEY.search(data) else bytes(data)
                yield Malformed("a request must be an array of a tag and events", kept)
            continue
        except RecursionError:  # msgpack follows a few more levels than msgspec
            frame = _Frame(*[*itertools.islice(_elements(data), 4), _NIL][:4])
        packed_tag = bytes(frame.tag)
        if (tag := known_tags.get(packed_tag)) is None:
            tag = known_tags[packed_tag] = _read_text(packed_tag)
        if (
            tag is not None
            and memoryview(frame.second)[0] not in _MANY
            and (frame.fourth is _NIL or _NO_OPTIONS(frame.fourth))
        ):
            if tags and (tag == MESSAGE_TAG) != (tags[0] == MESSAGE_TAG):
                yield from _gathered(tags, pieces)
            tags.append(tag)
            pieces += (ENTRY_HEADER, frame.second, frame.third)
            continue
        yield from _gathered(tags, pieces)  # first, since any other may end the connection
        yield _read_request(tag, frame, data)
    yield from _gathered(tags, pieces)


def _gathered(tags: list[str], pieces: list[bytes | Raw]) -> Iterator[Events]:
    """Empties both lists, which outweigh the batch, since that may wait long for the store."""
    if tags:
        batch = Batch(runs(tags), b"".join(pieces))
        tags.clear()
        pieces.clear()
        yield Events(MESSAGE_TAG if batch.tags[0][0] == MESSAGE_TAG else None, iter([batch]))


def _read_text(packed: bytes) -> str | None:
    if packed[0] not in _BYTES or len(text := packed[_BYTES[packed[0]] :]) > TAG_BYTES:
        return None
    return text.decode(errors="backslashreplace")


def _elements(container: memoryview) -> Iterator[Raw]:
    """An array's items, or a map's keys and values in turn."""
    body = container[(_ARRAY | _MAP)[container[0]] :]
    unpacker = msgpack.Unpacker(max_buffer_size=0)
    unpacker.feed(body)
    while (start := unpacker.tell()) < len(body):
        unpacker.skip()
        yield Raw(body[start : unpacker.tell()])


def _read_options(packed: Raw) -> _Options:
    with contextlib.suppress(ValueError, RecursionError):
        return _decode_options(packed)
    if memoryview(packed)[0] not in _MAP:
        return _Options()
    # Text is typed bin, or a key is not text. The chunk id must stay as it was sent.
    elements = _elements(memoryview(packed))
    options: dict[str, Any] = {}
    try:
        for key, value in zip(elements, elements, strict=True):
            if (name := _read_text(bytes(key))) in _Options.__struct_fields__:
                options[name] = value if name == "chunk" else unpack(memoryview(value))
        return _decode_options(pack(options))
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"the options of a request are malformed: {error}") from None


def _read_request(tag: str | None, frame: _Frame, data: memoryview) -> Events | Malformed:
    second = memoryview(frame.second)
    options = _read_options(frame.third if second[0] in _MANY else frame.fourth)
    ack, key = _read_chunk(bytes(options.chunk), frame.tag if tag is None else tag)
    if tag is None:
        reason = f"a tag must be text of at most {TAG_BYTES} bytes"
        faulty = Malformed(reason, bytes(data), receipt=receipt_for(key, 0))
        return faulty if ack is None else Events(None, iter([faulty]), ack)
    if options.fluent_signal:
        reason = f"only logs are stored, and fluent_signal is {options.fluent_signal!r:.20}"
        return Events(tag, iter([Malformed(reason, b"", tag, receipt_for(key, 0))]), ack)
    if second[0] not in _MANY:
        entry = b"".join((ENTRY_HEADER, frame.second, frame.third))
        return Events(tag, cut_batches(tag, [entry], key), ack)
    payload = second[_MANY[second[0]] :]
    if second[0] in _ARRAY or not options.compressed or options.compressed == "text":
        return Events(tag, cut_batches(tag, [payload], key), ack)
    batches = cut_batches(tag, inflate(payload, options.compressed), key)
    return Events(tag, batches, ack, compressed=True)


def _read_chunk(chunk: bytes, tag: str | Raw) -> tuple[Raw | None, bytes | None]:
    """The ack that a packed chunk id asks for, and the key that a resend will share."""
    if chunk == _NIL_BYTES:
        return None, None
    ack = Raw(chunk)
    if chunk[0] in _BYTES:  # clients accept the echo only when it is typed str
        chunk = chunk[_BYTES[chunk[0]] :]
        text = chunk.decode(errors="surrogateescape")
        ack = Raw(msgpack.packb(text, unicode_errors="surrogateescape"))
    return ack, pack(["chunk", tag, chunk]) if chunk else None  # an empty id tells none apart


def read_messages(batch: Batch) -> Iterator[tuple[Any, bytes | None]]:
    """The messages in a batch tagged as such, or refusals; each with a key that a resend shares.

    A malformed message's bytes are not kept, since they may hold a token.
    """
    for number, entry in enumerate(batch.split()):
        key = batch.receipt and pack(["entry", batch.receipt, number])
        problem = None
        if len(entry) > EVENT_BYTES:
            problem = OVERSIZED
        elif len(entry) > NESTING and nests_too_deep(
            memoryview(entry), wrappers=1 + MESSAGE_WRAPPERS
        ):
            problem = f"the message is nested deeper than {NESTING} levels"
        else:
            try:
                packed = memoryview(decode_entry(entry).record)
                request = unpack(packed, max_containers=MESSAGE_CONTAINERS)
            except ValueError as error:
                problem = f"the message is malformed: {error}"
        if problem:
            request = RefusedMessage(problem, b"", MESSAGE_TAG, key, _awaiting_reply(entry))
        yield request, key


def _awaiting_reply(entry: Raw) -> Record | None:
    """Enough of a message that cannot be decoded to answer it, if its sender waits for that."""
    with contextlib.suppress(ValueError, RecursionError):
        _, envelope = _decode_envelope(entry)
        return dict(envelope) if envelope.get("replyTo") == "self" else None
    return None
