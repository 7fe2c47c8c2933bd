"""The forward port of a real node."""

import json
import socket
import struct
import uuid

import msgpack
import pytest

from droonga_py.model.limits import EVENT_BYTES, NESTING
from tests.forward.wire import MODES, NOW, array, frames, nested, pack, str32, timed
from tests.nodes import ForwardClient, eventually

CATALOG = """
datasets:
  logs: {partition: {time: 1d}}
  hashed: {partition: {hash: user, shards: 3}}
  private: {on_error: reason}
routes:
  - {match: "app.**", dataset: logs}
  - {match: "hashed.**", dataset: hashed}
  - {match: "private.**", dataset: private}
  - {match: "secret.**", dataset: logs, on_error: reason}
"""


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(CATALOG)


@pytest.fixture
def tag():
    return f"app.{uuid.uuid4().hex}"


def send(node, mode, tag, entries):
    chunk = uuid.uuid4().hex
    with node.connect() as client:
        client.send(frames(mode, tag, entries, chunk))
        assert client.receive() == {"ack": chunk}


def stored(node, tag):
    return node.records(f"_tag:{tag}")


def errors(node, tag):
    return node.records(f"tag:{tag}", "_errors")


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", ["event time", "long event time", "integer"])
def test_group_markers_are_not_events(node, tag, mode, form):
    def time(seconds):
        header = b"\xd7\x00" if form == "event time" else b"\xc7\x08\x00"
        plain = pack(seconds) if form == "integer" else header + struct.pack(">II", seconds, 0)
        return plain if mode == "message" else array(plain, pack({"schema": "otlp"}))

    group = [(2**32 - 1, {"resource": {}}), (NOW, {"log": "kept"}), (2**32 - 2, {})]
    send(node, mode, tag, [(time(seconds), pack(record)) for seconds, record in group])

    assert stored(node, tag) == [{"log": "kept"}]
    assert errors(node, tag) == []


@pytest.mark.parametrize("signal", [1, 2, 3, 4])
def test_other_signals_are_acked_and_counted_once(node, tag, signal):
    with node.connect() as client:
        for _ in range(2):
            client.send([tag, b"\xc1 no entries", {"fluent_signal": signal, "chunk": "c"}])
            assert client.receive() == {"ack": "c"}

    assert stored(node, tag) == []
    (error,) = errors(node, tag)
    assert f"fluent_signal is {signal}" in error["reason"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("levels", [NESTING + 1, 1000])
def test_a_record_nested_too_deep_is_diverted_alone(node, tag, mode, levels):
    send(node, mode, tag, timed({"n": 1}, nested(NESTING), nested(levels), {"n": 2}))

    assert stored(node, tag) == [{"n": 1}, msgpack.unpackb(nested(NESTING)), {"n": 2}]
    (error,) = errors(node, tag)
    assert "deeper than 200 levels" in error["reason"]
    assert error["bytes"] > len(nested(levels))


def test_the_deepest_records_are_hashed_diverted_and_sealed(node):
    for tag in ("hashed.deep", "unrouted.deep"):
        send(node, "packed", tag, timed(nested(NESTING), {"user": [1, 2]}))
    node.call("system.flush")

    deep = msgpack.unpackb(nested(NESTING))
    assert deep in node.records("_tag:hashed.deep", "hashed")
    assert errors(node, "unrouted.deep")[0]["record"] == deep


@pytest.mark.parametrize("mode", ["message", "forward", "packed", "zstd"])
def test_the_size_limit_is_exact(node, tag, mode):
    def sized(size):
        record = {"blob": "x" * 70_000}
        return {"blob": "x" * (70_000 + size - len(pack([NOW, record])))}

    send(node, mode, tag, timed({"n": 1}, sized(EVENT_BYTES), sized(EVENT_BYTES + 1), {"n": 2}))

    assert node.count(f"_tag:{tag}") == 3
    assert node.count(f"_tag:{tag} n:*") == 2
    (error,) = errors(node, tag)
    assert (error["reason"], error["bytes"]) == ("the event is larger than 16 MiB", EVENT_BYTES + 1)


@pytest.mark.parametrize("mode", MODES)
def test_faulty_entries_are_diverted_alone(node, tag, mode):
    faulty = [*timed(None, 7, [1], True, 1.5), (pack({}), pack({})), (pack(True), pack({}))]
    send(node, mode, tag, [*timed({"n": 1}), *faulty, *timed("text", pack(b"bin \xff"))])

    assert stored(node, tag) == [{"n": 1}, {"message": "text"}, {"message": "bin \\xff"}]
    assert len(errors(node, tag)) == len(faulty)


@pytest.mark.parametrize("route", ["app", "hashed"])
def test_relatives_of_the_awkward_samples(node, route):
    cases = [
        (pack({None: 1, True: 2, 1.5: 3, -1: 4}), {"null": 1, "true": 2, "1.5": 3, "-1": 4}),
        (b"\x82\x92\x01\x02\x01\x81\xa1a\x01\x02", {"[1,2]": 1, '{"a":1}': 2}),
        (b"\x82\x01\x01\xc3\x02", {"1": 1, "true": 2}),
        (b"\x83\xa11\x01\x01\x02\xc4\x011\x03", {"1": 3}),
        (b"\x82\xa4user\x01\xa4user\xa1b", {"user": "b"}),
        (pack({b"user": b"x", "l": [{b"k": [b"v"]}]}), {"user": "x", "l": [{"k": ["v"]}]}),
        (b"\x81\xa4user\xa3\xed\xa0\x80", {"user": "\\xed\\xa0\\x80"}),
        (b"\x81\xc4\x01\xff\x91\xa2\xe3\x81", {"\\xff": ["\\xe3\\x81"]}),
        (pack({"user": float("nan"), "l": [float("-inf")]}), {"user": None, "l": [None]}),
        (b"\x81\xa4user\xd4\xfe\x01", {"user": "AQ=="}),
        (b"\x81\xa1e\xc7\x00\x05", {"e": ""}),
        (b"\x81\xa1e\xd4\x00\x01", {"e": "AQ=="}),
        (b"\x81\xa1e\xd6\xff\0\0\0\x01", {"e": "1970-01-01T00:00:01.000000000Z"}),
        (pack({"": {"": 1}, ".": 2, "a\0b": "\0"}), {"": {"": 1}, ".": 2, "a\0b": "\0"}),
        (pack({"user": 2**64 - 1, "_time": 1}), {"user": 2**64 - 1, "_time": 1}),
        (pack(""), {"message": ""}),
        (pack({}), {}),
    ]
    tag, dataset = f"{route}.awkward", "logs" if route == "app" else "hashed"
    send(node, "packed", tag, [(pack(NOW + n), sent) for n, (sent, _) in enumerate(cases)])

    for _ in ("in the log", "sealed"):
        assert node.records(f"_tag:{tag}", dataset) == [expected for _, expected in cases]
        node.call("system.flush")


@pytest.mark.parametrize("tag", ["private.a", "secret.a"])
def test_on_error_reason_keeps_no_data(node, tag):
    send(node, "packed", tag, timed(["hunter2"]))

    (error,) = errors(node, tag)
    assert error.keys() == {"name", "reason", "tag"}


def test_a_message_that_is_cut_short_keeps_no_token(node):
    send(node, "packed", "droonga.message", timed(pack({"token": "hunter2", "type": "add"})[:-1]))

    (error,) = errors(node, "droonga.message")
    assert error.keys() == {"name", "reason", "tag"}


@pytest.mark.parametrize("mode", MODES)
def test_unrouted_events_are_kept_whole(node, tag, mode):
    with node.connect() as client:
        client.send(pack([f"no.{tag}", NOW, {"n": 1}]) + pack([tag, NOW, {"n": 2}]))
        for _ in range(2):
            client.send(frames(mode, f"no.{tag}", timed({"n": 3}), "resent"))
            assert client.receive() == {"ack": "resent"}

    assert stored(node, tag) == [{"n": 2}]
    assert [(e["name"], e["time"], e["record"]) for e in errors(node, f"no.{tag}")] == [
        ("NoRoute", "2026-12-01T06:00:00.000000000Z", {"n": n}) for n in (1, 3)
    ]


@pytest.mark.parametrize("bad_tag", ["x" * 1025, 7, None], ids=["long", "number", "nil"])
@pytest.mark.parametrize("mode", ["message", "packed"])
def test_a_chunk_with_a_faulty_tag_is_diverted_and_acked(node, mode, bad_tag):
    before = node.count("reason:tag name:Malformed", "_errors")
    with node.connect() as client:
        client.socket.settimeout(10)
        for _ in range(2):
            client.send(frames(mode, bad_tag, timed({"n": 1}), mode))
            assert client.receive() == {"ack": mode}

    assert node.count("reason:tag name:Malformed", "_errors") == before + 1


def test_events_before_a_request_that_closes_the_connection_are_kept(node, tag):
    with node.connect() as client:
        client.send(pack([tag, NOW, {"n": 1}]) + pack([tag, b"", {"compressed": 7}]))
        assert client.receive() is None

    assert eventually(lambda: stored(node, tag), 10) == [{"n": 1}]


@pytest.mark.parametrize("chunk", [b"abc==\n", b"\xff\0\xfe", b"x" * 300, b""])
@pytest.mark.parametrize("typed", [str32, pack], ids=["str", "bin"])
def test_a_chunk_id_is_echoed_as_str(node, tag, chunk, typed):
    with node.connect() as client:
        client.send(array(pack(tag), pack([[NOW, {}]]), b"\x81\xa5chunk" + typed(chunk)))
        client.socket.shutdown(socket.SHUT_WR)
        answer = client.socket.makefile("rb").read()

    text = chunk.decode(errors="surrogateescape")
    assert answer == pack({"ack": text}, unicode_errors="surrogateescape")


def test_a_chunk_id_counts_once_for_each_tag(node, tag):
    with node.connect() as client:
        for suffix in "abab":
            client.store(f"{tag}.{suffix}", [[NOW, {"n": 1}]], "same")

    assert stored(node, f"{tag}.a") == stored(node, f"{tag}.b") == [{"n": 1}]


def test_events_without_an_ack_become_searchable_while_the_client_stays(node, tag):
    with node.connect() as client:
        client.send([tag, NOW, {"n": 1}])
        assert eventually(lambda: stored(node, tag)) == [{"n": 1}]


def talk_json(node, *requests):
    with node.connect() as client:
        client.send("".join(requests).encode())
        client.socket.shutdown(socket.SHUT_WR)
        text, answers = client.socket.makefile(encoding="utf-8").read(), []
    while text:
        answer, end = json.JSONDecoder().raw_decode(text)
        answers.append(answer)
        text = text[end:]
    return answers


def test_json_mode_acks_and_replies_in_json(node, tag):
    tricky = {"text": ']}"[\\', "é": "\U0001f600"}
    body = {"query": f"_tag:{tag}", "order": "oldest"}
    search = {"id": "r", "type": "search", "dataset": "logs", "replyTo": "self", "body": body}
    forward = json.dumps([tag, [[NOW, {"n": 2}], [NOW + 0.5, "text"]], {"chunk": "é\n"}], indent=1)

    answers = talk_json(
        node,
        json.dumps([tag, NOW, tricky]),
        *(forward, "\r\n ", forward),
        json.dumps(["droonga.message", NOW, search]),
    )

    assert [one for one in answers if isinstance(one, dict)] == [{"ack": "é\n"}] * 2
    ((_, _, reply),) = (one for one in answers if isinstance(one, list))
    records = [event["record"] for event in reply["body"]["events"]]
    assert records == [tricky, {"n": 2}, {"message": "text"}]


@pytest.mark.parametrize("levels", [NESTING + 1, 1000])
def test_json_nested_too_deep_is_diverted_alone(node, tag, levels):
    def deep(levels):
        return '{"k":' * levels + "1" + "}" * levels

    entries = ",".join(f"[{NOW},{record}]" for record in (deep(NESTING), deep(levels), "{}"))

    assert talk_json(node, f'["{tag}",[{entries}],{{"chunk":"c"}}]') == [{"ack": "c"}]
    assert stored(node, tag) == [json.loads(deep(NESTING)), {}]
    (error,) = errors(node, tag)
    assert "deeper than 200 levels" in error["reason"]


def answers_udp_heartbeat(family, address):
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.settimeout(10)
        udp.connect(address)
        udp.send(b"\0")
        return udp.recv(16) == b"\0"


def test_heartbeats_leave_no_trace(node, tag):
    log, diverted = node.log(), node.call("system.status")["diverted"]

    assert answers_udp_heartbeat(socket.AF_INET, tuple(node.forward))
    socket.create_connection(node.forward).close()
    with node.connect() as client:
        client.send(b"\xc0" * 100)
        client.store(tag, [[NOW, {}]])  # its ack is the first thing to come back

    assert (node.log(), node.call("system.status")["diverted"]) == (log, diverted)


@pytest.mark.skipif(not has_ipv6(), reason="no IPv6 on loopback")
def test_ipv6(start_node):
    node = start_node(host="::1")
    with ForwardClient(node.forward) as client:
        client.store("a", [[NOW, {"n": 1}]])
        assert client.call("search", {"count": True})["count"] == 1
    assert answers_udp_heartbeat(socket.AF_INET6, tuple(node.forward))


def test_a_message_that_would_swell_is_refused_before_it_is_decoded_whole(node):
    before = node.count()
    with node.connect() as client:
        message = {"type": "add", "dataset": "logs", "body": {"records": [{}] * 600_000}}
        client.store("droonga.message", [[0, message]])
    assert node.count() == before
    with node.connect() as client:
        refusal = client.ask("add", message["body"], id=7)
    assert (refusal["inReplyTo"], refusal["statusCode"]) == (7, 400)
    assert "more than 500000 maps" in node.records(dataset="_errors")[-1]["reason"]


def test_events_among_stray_values_are_kept(node, tag):
    with node.connect() as client:
        client.send(
            b"".join(pack([tag, NOW, {"n": n}]) + b"\n" for n in range(20)) + b"garbage" * 9
        )
        assert client.receive() is None

    eventually(lambda: stored(node, tag) == [{"n": n} for n in range(20)], 10)


def test_a_message_that_is_sent_bare_keeps_no_token(node, tag):
    with node.connect() as client:
        client.send({"type": tag, "token": "hunter2"})
        client.store(tag, [[NOW, {}]])

    newest = node.call("search", {"limit": 1}, "_errors")["events"][0]["record"]
    assert newest.keys() == {"name", "reason", "tag"}
