"""What HTTP bodies are taken, and how the others are refused."""

import contextlib
import json
import re
import socket
import uuid
from pathlib import Path

import msgpack
import psutil
import pytest

from tests.nodes import PATIENCE, eventually

MIB = 1 << 20
MSGPACK = {"Content-Type": "application/msgpack"}
RECORDS = [{"n": 1, "text": "héllo, [世界]"}, {"n": 2.5, "deep": {"list": [None, True]}}]
A, B = (json.dumps(record, ensure_ascii=False).encode() for record in RECORDS)


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node()


@pytest.fixture
def tag():
    return f"app.{uuid.uuid4().hex}"


def nested(levels):
    return b'{"a":' * levels + b"1" + b"}" * levels


BODIES = {
    "array": (b"[%s, %s]" % (A, B), {}),
    "indented array": (json.dumps(RECORDS, indent=2).encode(), {}),
    "array with a BOM": (b"\xef\xbb\xbf[%s,\r\n%s]\r\n" % (A, B), {}),
    "lines": (b"%s\n%s" % (A, B), {"Content-Type": "application/x-ndjson"}),
    "lines from Windows": (b"\xef\xbb\xbf%s\r\n%s\r\n" % (A, B), {}),
    "files joined": (b"\xef\xbb\xbf%s\n\xef\xbb\xbf%s\n" % (A, B), {}),
    "blank lines": (b"\xef\xbb\xbf\n%s\n \t\r\n\n%s\n\n" % (A, B), {}),
    "indented lines": (b"\n  %s\n  %s\n" % (A, B), {}),
    "an array a line": (b"[%s]\n[%s]\n" % (A, B), {}),
    "curl's default type": (
        b"%s\n%s" % (A, B),
        {"Content-Type": "application/x-www-form-urlencoded"},
    ),
    "chunked": ([A[:5], A[5:] + b"\n", B], {}),
    "msgpack array": (msgpack.packb(RECORDS), MSGPACK),
    "msgpack stream": (b"".join(map(msgpack.packb, RECORDS)), MSGPACK),
}


@pytest.mark.parametrize(("body", "headers"), BODIES.values(), ids=BODIES)
def test_each_form_gives_the_same_records(node, tag, body, headers):
    answer = node.request("POST", f"/events/{tag}", body, headers)
    assert answer == (200, {"added": 2, "diverted": 0})
    assert node.records(f"_tag:{tag}") == RECORDS


@pytest.mark.parametrize(
    ("body", "record"),
    [
        (json.dumps(RECORDS[1], indent=2).encode(), RECORDS[1]),
        (b'"a line"', {"message": "a line"}),
        (b'{"n": NaN, "tab": "a\tb"}', {"n": None, "tab": "a\tb"}),
        (b'{"latin": "caf\xe9"}', {"latin": "caf\\xe9"}),
        (b'{"cut": "\\ud83d"}', {"cut": "\\ud83d"}),
        (b'{"big": 123456789012345678901234567890}', {"big": "123456789012345678901234567890"}),
    ],
)
def test_what_loggers_write_is_taken_on_both_routes(node, tag, body, record):
    add = b'{"type": "add", "dataset": "logs", "body": {"tag": "%s", "records": [%s]}}'
    assert node.request("POST", f"/events/{tag}", body)[0] == 200
    assert node.request("POST", "/messages", add % (tag.encode(), body))[0] == 200
    assert node.records(f"_tag:{tag}") == [record, record]


def test_bad_lines_go_to_errors_once_and_their_neighbours_go_on(node, tag):
    body = b'[INFO] started\n%s\n{"cut": \n42\n%s\n' % (A, B)
    for _ in range(2):
        answer = node.request("POST", f"/events/{tag}", body, {"Idempotency-Key": "k"})
        assert answer == (200, {"added": 2, "diverted": 3})
    assert node.records(f"_tag:{tag}") == RECORDS
    errors = node.records(f"tag:{tag}", "_errors")
    assert [(error["reason"][:6], error["data"]) for error in errors] == [
        ("line 1", "[INFO] started"),
        ("line 3", '{"cut":'),
        ("line 4", "42"),
    ]


REFUSED = {
    "empty": (b"", {}, "empty"),
    "text": (b"one line\nand another\n", {}, "invalid JSON"),
    "a number": (b"42", {}, "neither a map nor a string"),
    "lines joined": (A + B, {}, "--data-binary"),
    "a cut array": (b"[\n%s,\n%s\n" % (A, B), {}, "invalid JSON"),
    "a cut array without its own first line": (b"[%s,\n%s\n" % (A, B), {}, "invalid JSON"),
    "a cut indented record": (b'{"list": [\n  "a",\n  "b"\n', {}, "invalid JSON"),
    "UTF-16": (A.decode().encode("utf-16"), {}, "UTF-8"),
    "cut msgpack": (msgpack.packb(RECORDS)[:-3], MSGPACK, "invalid msgpack"),
    "JSON called msgpack": (A, MSGPACK, "msgpack"),
    "unknown compression": (A, {"Content-Encoding": "br"}, "compressed"),
    "mostly faulty": ((A + b"\n") * 40_000 + b"x\n" * 10_001, {}, "the first: line 40001"),
}


@pytest.mark.parametrize(("body", "headers", "cause"), REFUSED.values(), ids=REFUSED)
def test_nothing_is_stored_from_a_refused_body(node, tag, body, headers, cause):
    status, reply = node.request("POST", f"/events/{tag}", body, headers)
    assert status == 400
    assert cause in reply["body"]["message"]
    assert node.count(f"_tag:{tag}") == 0


def test_the_limit_on_nesting(node, tag):
    body = b"\n".join(map(nested, (200, 201, 600, 50_000)))
    assert node.request("POST", f"/events/{tag}", body) == (200, {"added": 1, "diverted": 3})
    assert node.records(f"_tag:{tag}") == [json.loads(nested(200))]
    add = b'{"type": "add", "dataset": "logs", "body": {"records": [%s]}}'
    statuses = [node.request("POST", "/messages", add % nested(n))[0] for n in (200, 201, 50_000)]
    assert statuses == [200, 400, 400]


def test_the_limit_on_an_event(node, tag):
    record = {"text": "x" * 16 * MIB}
    answer = node.request("POST", f"/events/{tag}", json.dumps([record, {"n": 1}]))
    assert answer == (200, {"added": 1, "diverted": 1})
    assert node.ask("add", {"records": [record]})["body"]["name"] == "TooLarge"


@pytest.mark.parametrize(("path", "limit"), [("/messages", 32 * MIB), ("/events/app", 256 * MIB)])
def test_a_body_that_is_too_long_is_refused_unread(node, path, limit):
    assert node.request("POST", path, b"", {"Content-Length": limit + 1})[0] == 413


def test_a_client_that_is_still_sending_hears_a_refusal(node):
    assert node.request("POST", "/events/droonga.message", b" " * 20 * MIB)[0] == 400


def test_sockets_close_when_their_clients_leave(node):
    for _ in range(20):
        node.request("GET", "/health")
    sockets = psutil.Process(node.process.pid).net_connections
    eventually(lambda: all(one.status != psutil.CONN_CLOSE_WAIT for one in sockets()), patience=20)


def test_brackets_and_commas_in_text_do_not_count_as_values(node):
    message = {"type": "system.status", "id": '\\"[{,\\' * 500_000, "dataset": '\\"[{,'}
    assert node.request("POST", "/messages", json.dumps(message))[0] == 200


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads peak memory from /proc")
def test_tiny_values_cannot_swell_in_memory(start_node):
    node = start_node()
    maps = b"[" + b"{}," * (10 * MIB) + b"{}]"  # 800 MB as Python objects
    for path, body, headers in [
        ("/messages", b'{"type": "add", "body": {"records": %s}}' % maps, {}),
        ("/events/app", maps, {}),
        ("/events/app", b'{"a": %s}' % maps, {}),
        ("/events/app", b"[" + b"0," * (20 * MIB) + b"0]", {}),
        ("/events/app", b"{}" + b"\n" * (8 * MIB) + b"{}", {}),
        ("/events/app", b"\xdd\x01\0\0\0" + b"\x80" * (16 * MIB), MSGPACK),
    ]:
        assert node.request("POST", path, body, headers)[0] == 413
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{node.process.pid}/status").read_text())
    assert int(peak[1]) < 400_000


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"[]",
        b'"search"',
        b"{}",
        b"\xff\xfe",
        b"\0",
        b"9" * 5000,
        b'{"type": "\\udc00"}',
    ],
    ids=lambda body: repr(body[:20]),
)
def test_an_odd_message_is_a_400(node, body):
    status, reply = node.request("POST", "/messages", body)
    assert (status, reply["statusCode"], reply["body"].keys()) == (400, 400, {"name", "message"})


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/health", 200),
        ("GET", "/messages", 405),
        ("POST", "/messages/", 404),
        ("POST", "/events", 404),
        ("POST", "/events/", 400),
        ("POST", "/events/droonga.message", 400),
        pytest.param("POST", "/events/" + "x" * 1025, 400, id="long tag"),
        ("POST", "/events/%ff%00", 200),
    ],
)
def test_every_path_answers_in_json(node, method, path, status):
    assert node.request(method, path, b"{}")[0] == status


POST = b"POST /events/app HTTP/1.1\r\nHost: localhost\r\n"
GET = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: %s\r\n"
BROKEN = {
    "forward": msgpack.packb(["app", 0, {"n": 1}]),
    "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
    "cut body": POST + b"Content-Length: 100\r\n\r\n{",
    "bad length": POST + b"Content-Length: -1\r\n\r\n",
    "bad chunk": POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    "bytes in headers": POST + b"Origin: \xff\r\nAuthorization: \xff\r\nConnection: \xff\r\n\r\n",
    "bytes in the host": b"POST /messages HTTP/1.1\r\nHost: \xff[\r\n\r\n",
    "no host": b"POST /messages HTTP/1.0\r\n\r\n",
    "bad HTTP/2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 50,
    "bad h2c": GET + UPGRADE % b"h2c" + b"HTTP2-Settings: \xff!\r\n\r\n",
    "cut h2c settings": GET + UPGRADE % b"h2c" + b"HTTP2-Settings: AAAA\r\n\r\n",
    "websocket": GET + UPGRADE % b"websocket" + b"Sec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
    "bad websocket": GET + UPGRADE % b"websocket" + b"Sec-WebSocket-Protocol: \xff\r\n\r\n",
}


@pytest.mark.parametrize("data", BROKEN.values(), ids=BROKEN)
def test_broken_http_ends_its_own_connection_alone(node, data):
    logged = len(node.log())
    with socket.create_connection(node.http, PATIENCE) as bystander:
        with socket.create_connection(node.http, PATIENCE) as broken:
            broken.sendall(data)
            broken.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionResetError), broken.makefile("rb") as answer:
                assert not answer.read().startswith(b"HTTP/1.1 5")
        bystander.sendall(GET + b"\r\n")
        assert bystander.recv(100).startswith(b"HTTP/1.1 200")
    assert "ERROR" not in node.log()[logged:]


@pytest.mark.parametrize("header", [{"Origin": "http://other.example"}, {"Host": "other.example"}])
def test_health_refuses_a_foreign_page_too(node, header):
    assert node.request("GET", "/health", headers=header)[0] == 403
