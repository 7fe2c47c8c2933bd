"""Compressed payloads, read in bounded pieces."""

import gzip
import io
import zlib
from collections.abc import Iterator

import zstandard

from droonga_py.model.errors import ProtocolError
from droonga_py.model.limits import FRAME_BYTES, MIB

_PIECE_BYTES = 1 * MIB
INFLATING_BYTES = 12 * MIB  # the most that is kept of a payload while it is checked
_ZSTD_STEP_BYTES = 256  # inflates to 8 MiB at the most


def inflate(payload: memoryview, compression: str) -> Iterator[bytes]:
    """Yield the inflated bytes of all members, but none unless the whole payload is sound."""
    read = {"gzip": _gzip_pieces, "zstd": _zstd_pieces}.get(compression)
    if read is None:
        raise ProtocolError(f"unknown compression {compression[:40]!r}")
    kept: list[bytes] | None = []
    size = 0
    try:
        for piece in read(payload):
            size += len(piece)
            if size > FRAME_BYTES:
                raise ProtocolError(f"a payload inflates to more than {FRAME_BYTES // MIB} MiB")
            if kept is not None and size <= INFLATING_BYTES:
                kept.append(piece)
            else:
                kept = None  # inflating twice costs less than holding it all
    except (EOFError, OSError, zlib.error, zstandard.ZstdError) as error:
        raise ProtocolError(f"the {compression} payload is damaged: {error}") from None
    yield from read(payload) if kept is None else kept


def _gzip_pieces(payload: memoryview) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=io.BytesIO(payload)) as members:
        while piece := members.read(_PIECE_BYTES):
            yield piece


def _zstd_pieces(payload: memoryview) -> Iterator[bytes]:
    # The library's stream reader takes a truncated frame for a finished one, so step by hand.
    decompressor = zstandard.ZstdDecompressor()
    position = 0
    while position < len(payload):
        frame = decompressor.decompressobj()
        while not frame.eof:
            step = payload[position : position + _ZSTD_STEP_BYTES]
            if not step:
                raise EOFError("it ends inside a frame")
            if piece := frame.decompress(step):
                yield piece
            position += len(step)
        position -= len(frame.unused_data)
