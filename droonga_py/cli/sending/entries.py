"""Turns lines into forward entries, and counts what the user should hear about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import msgpack
import msgspec

from droonga_py.cli.sending.time_field import find_time
from droonga_py.client.wire import entry_head
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.json_input import json_to_msgpack
from droonga_py.model.log_times import Moment, from_line

_decode_record = msgspec.json.Decoder(dict[str, Any]).decode
_encode_record = msgspec.msgpack.Encoder().encode

_UNTIMED = b"\x92\x00"  # an entry up to its record; zero asks the node for the time of arrival

_BYTE_ESCAPE = re.compile(r"\\[\\x]")
_EXAMPLE_CHARS = 100


@dataclass
class Cases:
    """The lines of one kind: how many, and the first, to show."""

    count: int = 0
    first: str = ""

    def add(self, line: str) -> None:
        if not self.count:
            self.first = line[:_EXAMPLE_CHARS] + ("..." if len(line) > _EXAMPLE_CHARS else "")
        self.count += 1


@dataclass
class Packer:
    time_field: str | None
    zone: tzinfo
    lines: int = 0
    plain: Cases = field(default_factory=Cases)
    without_time: Cases = field(default_factory=Cases)
    without_zone: Cases = field(default_factory=Cases)

    def pack(self, lines: Iterable[str]) -> list[bytes]:
        """One entry for each line that is not blank."""
        entries = []
        for line in lines:
            if not line or line.isspace():
                continue
            if parsed := _as_object(line):
                record, packed = parsed
                moment = find_time(record, line, self.time_field, self.zone)
            else:
                self.plain.add(line)
                packed = _encode_record({"message": line})
                moment = from_line(line, self.zone)
            entries.append(self._head(moment, line) + packed)
        self.lines += len(entries)
        return entries

    def _head(self, moment: Moment | None, line: str) -> bytes:
        if moment is None:
            self.without_time.add(line)
            return _UNTIMED
        ns, zone_assumed = moment
        if zone_assumed:
            self.without_zone.add(line)
        return entry_head(ns)


def _as_object(line: str) -> tuple[dict[str, Any], bytes] | None:
    """The line's JSON object and its msgpack, or None if it is something else."""
    if line[0] != "{":
        line = line.lstrip(" \t\ufeff")  # joined files have a byte-order mark in the middle
        if not line.startswith("{"):
            return None
    try:
        record = _decode_record(line)
        return record, _encode_record(record)
    except (msgspec.DecodeError, OverflowError, RecursionError):
        return _as_lax_object(line)


def _as_lax_object(line: str) -> tuple[dict[str, Any], bytes] | None:
    """Take what loggers write and strict JSON forbids, as the node's own JSON inputs do."""
    # A byte that is not UTF-8 has become \xNN, which JSON can hold only as \\xNN.
    escaped = _BYTE_ESCAPE.sub(lambda match: r"\\x" if match[0] == r"\x" else match[0], line)
    try:
        packed = json_to_msgpack(escaped.encode())
        return msgpack.unpackb(packed, unicode_errors="backslashreplace"), packed
    except (InvalidRequest, ValueError):
        return None
