"""Reads a file or a pipe as blocks of text."""

import codecs
import gzip
import io
import os
import re
import select
import socket
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from droonga_py.cli.exits import BadInput, reason

# A file's chunks follow its blocks, so a new size gives new chunk ids to a file already sent.
BLOCK_BYTES = 1 << 20
_LINGER_S = 0.2  # how long a line from a pipe waits for company
_STDIN = 0
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")


class Source:
    """One input of `send`; `-` is standard input. A missing file is refused at once."""

    def __init__(self, argument: str) -> None:
        self._path = Path(argument)
        self.is_stdin = argument == "-"
        self.name = "standard input" if self.is_stdin else argument
        self.read_bytes = 0
        self.size_bytes: int | None = None
        # The same in every run for a regular file. None for a pipe, which cannot be read again.
        self.identity: bytes | None = None
        try:
            status = os.fstat(_STDIN) if self.is_stdin else self._path.stat()
        except OSError as error:
            raise self._unreadable(error) from None
        if stat.S_ISDIR(status.st_mode):
            raise BadInput(f"{self.name} is a folder", "Name the files in it.")
        if stat.S_ISREG(status.st_mode) and not self.is_stdin:
            self.size_bytes = status.st_size
            self.identity = os.fsencode(f"{socket.gethostname()}:{self._path.resolve()}")

    def blocks(self, on_idle: Callable[[], None]) -> Iterator[str]:
        """Yield the text, with newlines as LF. `on_idle` is called before waiting on a pipe."""
        utf8 = codecs.getincrementaldecoder("utf-8-sig")("backslashreplace")
        decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        for index, block in enumerate(self._byte_blocks(on_idle)):
            if index == 0 and _is_not_text(block[:1024]):
                raise BadInput(
                    f"{self.name} is not UTF-8 text",
                    "Pipe UTF-16 through `iconv -f UTF-16 -t UTF-8`, and an archive through its "
                    "unpacker.",
                )
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)

    def _byte_blocks(self, on_idle: Callable[[], None]) -> Iterator[bytes]:
        try:
            if self.is_stdin:
                yield from self._pipe_blocks(_STDIN, on_idle)
                return
            with self._path.open("rb") as file:
                if self.size_bytes is None:
                    yield from self._pipe_blocks(file.fileno(), on_idle)
                    return
                reader = gzip.GzipFile(fileobj=file) if self._path.suffix.lower() == ".gz" else file
                while block := reader.read(BLOCK_BYTES):
                    self.read_bytes = file.tell()
                    yield block
        except (OSError, EOFError, zlib.error) as error:
            raise self._unreadable(error) from None

    def _pipe_blocks(self, descriptor: int, on_idle: Callable[[], None]) -> Iterator[bytes]:
        ended = False
        while not ended:
            if not _readable(descriptor, 0):
                on_idle()
                _readable(descriptor, None)
            block = bytearray()
            deadline = time.monotonic() + _LINGER_S
            while not ended and len(block) < BLOCK_BYTES:
                left_s = deadline - time.monotonic()
                if left_s < 0 or not _readable(descriptor, left_s):
                    break
                piece = os.read(descriptor, BLOCK_BYTES - len(block))
                block += piece
                ended = not piece
            self.read_bytes += len(block)
            yield bytes(block)

    def _unreadable(self, error: Exception) -> BadInput:
        return BadInput(f"cannot read {self.name}: {reason(error)}")


def _is_not_text(head: bytes) -> bool:
    """Logs hold a stray control byte now and then. UTF-16 and archives are full of them."""
    marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return marked or len(_BINARY.findall(head)) > 3 + len(head) // 20


def _readable(descriptor: int, timeout_s: float | None) -> bool:
    return bool(select.select([descriptor], [], [], timeout_s)[0])
