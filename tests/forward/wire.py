"""Frames built by hand, since msgpack's packer cannot make every form that clients send."""

import gzip
import struct

import msgpack
import zstandard

pack = msgpack.packb

MODES = ["message", "forward", "packed", "packed-as-str", "gzip", "zstd"]
NOW = 1_796_104_800


def array(*packed):
    return struct.pack(">BI", 0xDD, len(packed)) + b"".join(packed)


def str32(data):
    return struct.pack(">BI", 0xDB, len(data)) + data


def nested(levels):
    """A packed record with that many levels of maps."""
    return b"\x81\xa1k" * levels + b"\x01"


def timed(*records):
    return [(pack(NOW), one if isinstance(one, bytes) else pack(one)) for one in records]


def frames(mode, tag, entries, chunk):
    """Entries, as pairs of a packed time and a packed record, sent so that one ack comes back."""
    options = {"chunk": chunk}
    if mode == "message":
        *others, last = entries
        unacked = b"".join(array(pack(tag), *entry) for entry in others)
        return unacked + array(pack(tag), *last, pack(options))
    packed = [b"\x92" + time + record for time, record in entries]
    payload = b"".join(packed)
    if mode in ("gzip", "zstd"):
        options["compressed"] = mode
        payload = (gzip if mode == "gzip" else zstandard).compress(payload, 1)
    second = {"forward": array(*packed), "packed-as-str": str32(payload)}.get(mode)
    return array(pack(tag), second or pack(payload), pack(options))
