"""Any msgpack reads back equal, with only the changes that the manual lists."""

import base64
import json
import math
import struct

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from droonga_py.model.values import pack
from tests.stores import small_store


class Pairs(list):
    """A map on the wire, whose keys can be anything and can repeat."""


class BadText(bytes):
    """Bytes that are typed str on the wire."""


def wire(value):
    if isinstance(value, Pairs):
        return struct.pack(">BH", 0xDE, len(value)) + b"".join(wire(k) + wire(v) for k, v in value)
    if type(value) is list:
        return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(wire, value))
    if isinstance(value, BadText):
        return struct.pack(">BB", 0xD9, len(value)) + value
    return msgpack.packb(value)


def stored(value):
    if isinstance(value, Pairs):
        return {stored_key(key): stored(item) for key, item in value}
    if type(value) is list:
        return list(map(stored, value))
    if isinstance(value, BadText):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bytes) and value.decode(errors="replace").encode() == value:
        return value.decode()
    return value


def stored_key(key):
    if isinstance(key, bytes):
        return key.decode(errors="backslashreplace")
    return key if isinstance(key, str) else json.dumps(key, separators=(",", ":"))


def exact(value):
    """A form in which 1, 1.0 and True differ, as do 0.0 and -0.0, and NaN equals itself."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    return list(map(exact, value)) if type(value) is list else repr(value)


plain_scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**63), 2**64 - 1), st.floats(), st.text(max_size=8)
)
odd_scalars = st.one_of(
    st.binary(max_size=4),
    st.binary(max_size=4).map(BadText),
    st.builds(msgpack.ExtType, st.integers(0, 127), st.binary(max_size=9)),
    st.builds(msgpack.Timestamp, st.integers(-(2**63), 2**63 - 1), st.integers(0, 10**9 - 1)),
    st.builds(msgpack.Timestamp, st.integers(0, 2**33), st.integers(0, 10**9 - 1)),
)
plain_keys = st.sampled_from(["a", "A", "b", "a.b", "", "c0", "_tag", "k" * 300]) | st.text(
    max_size=3
)
odd_keys = st.sampled_from([None, True, 1, 1.5, [1, "a"], b"a", b"\xff", BadText(b"k\xe9"), "1"])


def maps(keys, scalars):
    def pairs(items):
        return st.lists(st.tuples(keys, items), max_size=5).map(Pairs)

    return pairs(st.recursive(scalars, lambda v: st.lists(v, max_size=3) | pairs(v), max_leaves=8))


plain_records = maps(plain_keys, plain_scalars)
any_records = st.one_of(
    maps(plain_keys, plain_scalars | odd_scalars),
    maps(plain_keys | odd_keys, plain_scalars | odd_scalars),
    st.text(max_size=5),
)
# One odd record sends its whole batch down the careful path, so some batches have none.
batches = st.lists(plain_records, min_size=1, max_size=6) | st.lists(
    any_records, min_size=1, max_size=6
)


def entries(records):
    return [b"\x92\x01" + wire(record) for record in records]


def expected(records):
    return [exact({"message": r} if isinstance(r, str) else stored(r)) for r in records]


def read_back(call, limit=100_000):
    events = call("search", {"order": "oldest", "limit": limit})["events"]
    return [exact(event["record"]) for event in events]


@given(
    st.lists(batches, min_size=1, max_size=3), st.sampled_from([256, 2]), st.sampled_from([1024, 2])
)
def test_in_the_log_then_sealed_then_merged(some, columns, paths):
    with small_store(columns=columns, paths=paths) as store:

        def call(type, body):
            return msgpack.unpackb(pack(store.call(type, body)))

        (shard,), sent = store.shards, []
        for batch in some:
            shard.append(["t"] * len(batch), entries(batch))
            sent += batch
            assert read_back(call) == expected(sent)
            shard.seal()
            assert read_back(call) == expected(sent)
        shard.merge()
        assert read_back(call) == expected(sent)


@settings(max_examples=max(settings().max_examples // 30, 1), phases=["generate"])
@given(st.lists(batches, min_size=24, max_size=24))
def test_through_a_node_that_seals_merges_and_restarts(start_shared_node, some):
    node, sent = start_shared_node(), []
    with node.connect() as client:
        for number, batch in enumerate(some):
            client.store("t", entries(batch))
            sent += batch
            if number % 8 == 3:
                assert read_back(client.call) == expected(sent)
                client.call("system.flush")
        assert read_back(client.call) == expected(sent)
    node.kill()
    with node.start().connect() as client:
        assert read_back(client.call) == expected(sent)
    node.kill()


def nested(levels, wrap):
    value = "core"
    for _ in range(levels - 1):
        value = wrap(value)
    return {"deep": value}


SHAPES = {
    "deep maps": [nested(200, lambda value: {"k": value})],
    "deep lists": [nested(200, lambda value: [value])],
    "a key for each record": [{"ids": {f"id{n}": n}, f"top{n}": [n]} for n in range(6000)],
    "more fields than columns": [{f"f{n}": n * row for n in range(1500)} for row in range(20)],
    "a long key over many": [{"k" * 100_000: {str(n): n for n in range(5000)}}],
    "a long list": [{"list": list(range(200_000))}],
    "a large string": [{"message": "word " * 3_000_000}],
    "nothing at all": [{}] * 50_000,
    "extreme floats": [{"f": f} for f in (0.0, -0.0, math.nan, math.inf, 5e-324) * 10],
}


@pytest.fixture(scope="module")
def shapes_node(start_shared_node):
    names = [f"d{number}" for number in range(len(SHAPES))]
    routes = [{"match": name, "dataset": name} for name in names]
    return start_shared_node(json.dumps({"datasets": dict.fromkeys(names), "routes": routes}))


@pytest.mark.parametrize("shape", SHAPES)
def test_extreme_shapes(shapes_node, shape):
    dataset, records = f"d{list(SHAPES).index(shape)}", SHAPES[shape]
    with shapes_node.connect() as client:

        def call(type, body):
            return client.call(type, body, dataset)

        client.store(dataset, [[1, record] for record in records])
        assert read_back(call) == list(map(exact, records))
        client.call("system.flush")
        assert read_back(call) == list(map(exact, records))


@pytest.mark.parametrize(
    "record",
    [b"\x81\xa2at\xd5\xff\x01\x02", b"\x81" * 60 + b"\xa1a" + b"\x01" * 60],
    ids=["a timestamp of impossible size", "keys of keys, whose JSON doubles at each level"],
)
def test_a_record_that_cannot_be_decoded_is_kept_as_bytes(node, record):
    with node.connect() as client:
        client.store("t", [[1, {"n": 1}], b"\x92\x02" + record, [3, {"n": 3}]])
    assert node.records() == [{"n": 1}, {"malformed": base64.b64encode(record).decode()}, {"n": 3}]
