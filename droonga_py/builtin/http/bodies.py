"""Reads the records in the body of `POST /events/<tag>`."""

import codecs
import io
import re
from collections.abc import Iterator

import msgpack

from droonga_py.model.errors import InvalidRequest, TooLarge
from droonga_py.model.events import Batch, Malformed, batches_of, receipt_for
from droonga_py.model.json_input import JSON_BYTES, json_to_msgpack
from droonga_py.model.limits import MIB
from droonga_py.model.values import ARRAY_STARTS, RECORD_STARTS

# These bound the work that a body of tiny values can cause.
MAX_RECORDS = 4_000_000
MAX_FAULTY = 10_000

# A first line that only opens a value, or that opens an array and promises more.
_OPENS_ONE_VALUE = re.compile(
    rb"\s*+(?:[\[{][ \t\r]*+\n|\[\s*+\{[^\n]*+(?:(?<=,)|(?<=,\r))\n)"
).match
_TOO_MANY = f"the body holds more than {MAX_RECORDS:,} records or lines; send it in parts"


def read_events(
    body: bytes, content_type: str, tag: str, key: bytes | None
) -> list[Batch | Malformed]:
    """All of the body at once, so that nothing is stored from one that is refused."""
    reader = _Reader()
    records = reader.msgpack(body) if "msgpack" in content_type.lower() else reader.json(body)
    batches = list(batches_of(tag, records, key))
    if reader.faulty and not batches:
        raise InvalidRequest(reader.faulty[0][0])
    return batches + [
        Malformed(reason, data, tag, receipt_for(key and key + b"faulty", number))
        for number, (reason, data) in enumerate(reader.faulty)
    ]


class _Reader:
    """Gives each record packed, and sets aside what is faulty."""

    def __init__(self) -> None:
        self.faulty: list[tuple[str, bytes]] = []
        self._values = 0

    def msgpack(self, body: bytes) -> Iterator[bytes]:
        """Records one after another, or in arrays."""
        unpacker = msgpack.Unpacker(io.BytesIO(body), max_buffer_size=0)
        try:
            while (start := unpacker.tell()) < len(body):
                length = unpacker.read_array_header() if body[start] in ARRAY_STARTS else 1
                self._count(max(length, 1))
                for number in range(length):
                    start = unpacker.tell()
                    unpacker.skip()
                    record = body[start : unpacker.tell()]
                    if record[0] in RECORD_STARTS:
                        yield record
                    else:
                        self._set_aside(f"item {number + 1} is neither a map nor a string", record)
        except (ValueError, msgpack.OutOfData):  # broken msgpack has no next line to go on from
            raise InvalidRequest(f"invalid msgpack after byte {start}") from None

    def json(self, body: bytes) -> Iterator[bytes]:
        """One value, which may be an array of records, or else JSON lines."""
        if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InvalidRequest("the body is UTF-16, and JSON must be UTF-8")
        body = body.removeprefix(codecs.BOM_UTF8)
        try:
            whole = _converted(body)
        except (InvalidRequest, TooLarge) as error:
            if _OPENS_ONE_VALUE(body):
                raise  # the inner lines of a broken value are not records
            return self._lines(body, type(error)(str(error)))
        return self.msgpack(whole)

    def _lines(self, body: bytes, otherwise: Exception) -> Iterator[bytes]:
        has_records = False
        for number, line in enumerate(io.BytesIO(body), 1):
            if number > MAX_RECORDS:
                raise TooLarge(_TOO_MANY)
            if line.isspace():
                continue
            try:
                packed = _converted(line)
            except (InvalidRequest, TooLarge) as error:
                self._set_aside(f"line {number}: {error}", line.strip())
                continue
            if packed[0] in RECORD_STARTS:
                self._count(1)
                yield packed
            elif packed[0] in ARRAY_STARTS:
                yield from self.msgpack(packed)
            else:
                self._set_aside(f"line {number} is neither a map nor a string", line.strip())
                continue
            has_records = has_records or not self.faulty or line.startswith((b"{", b"["))
        if not has_records:  # so these were not JSON lines after all
            raise otherwise

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_RECORDS:
            raise TooLarge(_TOO_MANY)

    def _set_aside(self, reason: str, data: bytes) -> None:
        self.faulty.append((reason, data))
        if len(self.faulty) > MAX_FAULTY:
            raise InvalidRequest(
                f"more than {MAX_FAULTY:,} records are faulty; the first: {self.faulty[0][0]}"
            )


def _converted(text: bytes) -> bytes:
    if len(text) > JSON_BYTES:
        raise TooLarge(f"one JSON value is larger than {JSON_BYTES // MIB} MiB; send JSON lines")
    return json_to_msgpack(text)
