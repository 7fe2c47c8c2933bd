"""Who may do what, with tokens and without."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from droonga_py.model.errors import Forbidden
from droonga_py.model.messages import Caller, Role
from droonga_py.proxy.access import Access
from tests.nodes import PATIENCE, Node, eventually

TOKENS = {"read": "s3cret-r", "write": "s3cret-w", "admin": "s3cret-ä"}
ADMIN = {"token": TOKENS["admin"]}


@pytest.fixture(scope="module")
def open_node(start_shared_node):
    return start_shared_node()


@pytest.fixture(scope="module")
def node(start_shared_node, receiver):
    catalog = f"""
        datasets: {{logs: }}
        routes: [{{match: "**", dataset: logs}}]
        outputs: {{upstream: {{type: forward, server: "{receiver.address}"}}}}
    """
    env = {f"DROONGA_{role.upper()}_TOKEN": f"{token}\n" for role, token in TOKENS.items()}
    return start_shared_node(catalog, env=env)


def bearer(token):
    return {"Authorization": f"Bearer {token}".encode()} if token else {}


def tell(node, **message):
    with node.connect() as client:
        client.store("droonga.message", [[0, message]])


def errors(node, query="*"):
    found = node.call("search", {"query": query, "limit": 1000}, "_errors", **ADMIN)
    return [event["record"] for event in found["events"]]


@pytest.mark.parametrize("role", Role)
def test_without_tokens_only_loopback_has_rights(role):
    for host in ("127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1"):
        Access({}).check(Caller(host), role)
    for host in ("192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "fe80::1%eth0", "0.0.0.0", ""):
        with pytest.raises(Forbidden):
            Access({}).check(Caller(host, "any token"), role)


def test_without_tokens_another_host_may_only_send_events(tmp_path):
    inside = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
    setup = "ip link set lo up; ip address add 192.0.2.1/32 dev lo"
    if not shutil.which("unshare") or subprocess.run([*inside, setup]).returncode:
        pytest.skip("needs unshare, ip, and the right to make a network namespace")
    scenario = [sys.executable, "-m", "tests.messages.other_host", "192.0.2.1", tmp_path]
    root = Path(__file__).parents[2]
    subprocess.run([*inside, f'{setup}; exec "$@"', "sh", *scenario], cwd=root, check=True)


@pytest.mark.parametrize(
    ("headers", "without_tokens", "with_tokens"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200, 200),
        ({"Host": "[::1]:1"}, 200, 200),
        ({"Origin": "https://site.example"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403, 403),
        ({"Host": "site.example"}, 403, 200),
        ({"Host": "127.0.0.1.site.example"}, 403, 200),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403, 200),
    ],
    ids=str,
)
def test_foreign_pages_are_refused(open_node, node, headers, without_tokens, with_tokens):
    headers = headers | bearer(TOKENS["admin"])
    for path in ("/messages", "/events/app"):
        body = '{"type": "system.status"}'
        assert open_node.request("POST", path, body, headers)[0] == without_tokens
        assert node.request("POST", path, body, headers)[0] == with_tokens


def statuses_for(allowed):
    """The status that each token must get, when those of the `allowed` roles work."""
    expected = {token: 200 if role in allowed else 403 for role, token in TOKENS.items()}
    return expected | {None: 401, "wrong": 401, TOKENS["admin"][:-1]: 401}


@pytest.mark.parametrize(
    ("type", "dataset", "body", "allowed"),
    [
        ("search", "logs", {}, "read admin"),
        ("collect", "logs", {"collect": {}}, "read admin"),
        ("system.status", None, {}, "read admin"),
        ("add", "logs", {"records": [{}]}, "write admin"),
        ("search", "_errors", {}, "admin"),
        ("collect", "_errors", {"collect": {}}, "admin"),
        ("catalog.fetch", None, {}, "admin"),
        ("system.flush", None, {}, "admin"),
    ],
)
def test_what_each_token_may_do(node, type, dataset, body, allowed):
    message = json.dumps({"type": type, "dataset": dataset, "body": body})
    with node.connect() as client:
        for token, status in statuses_for(allowed).items():
            assert node.request("POST", "/messages", message, bearer(token))[0] == status
            assert node.ask(type, body, dataset, token=token)["statusCode"] == status
            assert client.ask(type, body, dataset, token=token)["statusCode"] == status


def test_only_health_and_forward_events_need_no_token(node):
    for token, status in statuses_for("write admin").items():
        assert node.request("POST", "/events/app", "{}", bearer(token))[0] == status
    assert node.request("GET", "/health")[0] == 200
    with node.connect() as client:
        client.store("plain", [[1, {}]])
    assert node.call("search", {"query": "_tag:plain"}, **ADMIN)["events"]


def test_names_are_suggested_only_to_callers_with_a_token(node):
    assert node.ask("serach")["statusCode"] == 401
    assert node.ask("search", dataset="log")["statusCode"] == 401
    assert node.ask("ad", token=TOKENS["write"])["body"]["name"] == "UnknownType"


def test_a_caller_without_the_right_cannot_make_the_node_connect(node, receiver):
    tell(node, type="system.status", id="dial", replyTo=f"{receiver.address}/replies")
    tell(node, type="system.status", id="dial", replyTo="upstream", token=TOKENS["read"])
    assert not receiver.was_called()
    assert {one["name"] for one in errors(node, "request.id:dial")} == {"Unauthorized", "Forbidden"}


def test_a_reply_sent_back_into_the_node_never_runs(open_node):
    """It arrives from loopback, which may do everything, and the sender chose much of it."""
    node, reply_to = open_node, f"{open_node.forward}/droonga.message"
    smuggled = {"type": "add", "dataset": "logs", "body": {"records": [{"case": "smuggled"}]}}
    tell(node, **smuggled | {"id": smuggled}, replyTo=reply_to)
    (failure,) = eventually(lambda: node.records("request.type:add.result", "_errors"))
    assert "unknown field `inReplyTo`" in failure["reason"]
    assert node.count("case:smuggled") == 0


def test_secrets_are_never_kept_or_shown(node):
    secret = TOKENS["admin"]
    tell(node, id="leak", type="nothing", token=secret)
    tell(node, id="leak", type="search", token="s3cret-mistyped")
    tell(node, id="leak", type="search", Token=secret)
    tell(node, id="leak", type="search", authorization=f"Bearer {secret}")
    tell(node, id="leak", type="search", body={"token": secret})
    tell(node, id="leak", type="search", token=[secret])
    assert len(errors(node, "request.id:leak")) == 6
    shown = [errors(node), node.call("system.status", **ADMIN), node.call("catalog.fetch", **ADMIN)]
    assert "s3cret" not in json.dumps(shown) + node.log() + repr(Caller("::1", secret))


@pytest.mark.parametrize(
    ("name", "value"), [("DROONGA_READ_TOKEN", " "), ("DROONGA_SHARED_KEY", "s3cret")]
)
def test_a_secret_that_would_protect_nothing_stops_the_start(tmp_path, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    result = subprocess.run(
        Node(tmp_path).command(), cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode != 0
    assert name in result.stderr
    assert "s3cret" not in result.stderr
