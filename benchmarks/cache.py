"""Payloads and answers, prepared once and kept on disk.

Generating and encoding events costs more than storing them, so none of it may happen while the
clock runs. A payload file is a row of chunks, each behind its length.
"""

import dataclasses
import itertools
import json
import logging
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from benchmarks.answers import Answers, Tally
from benchmarks.payloads import Format, packed_forward, unpack_forward
from benchmarks.workload import events

VERSION = 1  # of the events, payloads and answers; raising it leaves older caches unused
CHUNK_EVENTS = 5000

_LENGTH = struct.Struct(">I")
log = logging.getLogger(__name__)


class Prepared:
    """`count` events in the given formats, with their answers. Makes what the cache lacks."""

    def __init__(self, cache: Path, count: int, seed: int, formats: Iterable[Format]) -> None:
        self._folder = cache / f"v{VERSION}-seed{seed}-{count}"
        answers = self._folder / "answers.json"
        missing = {encode for encode in formats if not self._path(encode).exists()}
        if missing or not answers.exists():
            log.info("preparing %s events in %s", f"{count:,}", self._folder)
            self._folder.mkdir(parents=True, exist_ok=True)
            answers.write_text(json.dumps(dataclasses.asdict(self._write(count, seed, missing))))
        self.answers = Answers(**json.loads(answers.read_text()))

    def chunks(self, encode: Format) -> Iterator[bytes]:
        """Stream the payloads. The file is read once first, so the sender waits for no disk."""
        for _ in self._read(encode):
            pass
        return self._read(encode)

    def json_lines_file(self) -> Path:
        """The events as an ordinary file. Needs the `packed_forward` format."""
        path = self._folder / "events.jsonl"
        if not path.exists():
            log.info("preparing %s", path)
            encode = msgspec.json.Encoder().encode_lines
            with path.with_suffix(".part").open("wb") as file:
                for chunk in map(unpack_forward, self._read(packed_forward)):
                    file.write(encode([{"time": time / 1e9, **record} for time, record in chunk]))
            path.with_suffix(".part").rename(path)
        return path

    def _path(self, encode: Format, suffix: str = ".chunks") -> Path:
        return self._folder / (encode.__name__ + suffix)

    def _read(self, encode: Format) -> Iterator[bytes]:
        with self._path(encode).open("rb") as file:
            while header := file.read(_LENGTH.size):
                yield file.read(*_LENGTH.unpack(header))

    def _write(self, count: int, seed: int, formats: set[Format]) -> Answers:
        tally = Tally(count)
        stream = events(count, seed)
        with ExitStack() as stack:
            files = {f: stack.enter_context(self._path(f, ".part").open("wb")) for f in formats}
            while chunk := list(itertools.islice(stream, CHUNK_EVENTS)):
                for event in chunk:
                    tally.add(event)
                for encode, file in files.items():
                    payload = encode(chunk)
                    file.write(_LENGTH.pack(len(payload)) + payload)
        # Named only when whole, so an interrupted run leaves nothing that looks usable.
        for encode in formats:
            self._path(encode, ".part").rename(self._path(encode))
        return tally.answers()
