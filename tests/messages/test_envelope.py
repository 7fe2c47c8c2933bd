"""Messages and their replies, over HTTP and over the forward protocol."""

import json
import socket

import pytest
from fluent.sender import FluentSender

from tests.nodes import ForwardClient, eventually


@pytest.fixture(scope="module")
def node(start_shared_node, receiver):
    return start_shared_node(f"""
        datasets:
          logs: {{partition: {{shards: 3}}}}
          private: {{on_error: reason}}
          counted: {{partition: {{hash: n, shards: 2}}}}
        routes: [{{match: "**", dataset: logs}}]
        outputs:
          upstream: {{type: forward, server: "{receiver.address}"}}
    """)


@pytest.fixture
def client(node):
    with node.connect() as client:
        yield client


@pytest.fixture(params=["http", "forward"])
def asker(request, node, client):
    return node if request.param == "http" else client


def tell(client, **message):
    """Send a message, and wait for its end. Anything written back before the ack fails this."""
    client.store("droonga.message", [[0, {"dataset": "logs", **message}]])


def kept_failure(node, id):
    (failure,) = node.records(f'request.id:"{id}"', "_errors")
    return failure


@pytest.mark.parametrize("id", ["r1", 7, None])
def test_a_reply_names_its_request(asker, id):
    assert asker.ask("add", {"records": [{"n": 1}, "a line"]}, id=id) == {
        "inReplyTo": id,
        "statusCode": 200,
        "type": "add.result",
        "body": {"added": 2},
    }


FAILURES = [
    ({"type": "serach"}, 400, "UnknownType", "did you mean 'search'?"),
    ({"type": 5}, 400, "InvalidRequest", "`type`"),
    ({"dataset": "log"}, 404, "UnknownDataset", "did you mean 'logs'?"),
    ({"dataset": None}, 400, "InvalidRequest", "needs a dataset"),
    ({"idempotency_key": "k"}, 400, "InvalidRequest", "did you mean 'idempotencyKey'?"),
    ({"body": {"limt": 1}}, 400, "InvalidRequest", "`limt`; did you mean 'limit'?"),
    ({"body": {"around": {"id": "", "befor": 1}}}, 400, "InvalidRequest", "mean 'before'?"),
    ({"body": {"limit": "ten"}}, 400, "InvalidRequest", "`limit`"),
    ({"body": []}, 400, "InvalidRequest", "the body"),
    ({"type": "add"}, 400, "InvalidRequest", "`records`"),
    ({"type": "add", "body": {"records": [], "tag": "é" * 600}}, 400, "InvalidRequest", "tag"),
    ({"type": "add", "body": {"records": [{}]}, "dataset": "_errors"}, 403, "Forbidden", "itself"),
]


@pytest.mark.parametrize(("message", "status", "name", "cause"), FAILURES)
def test_a_failure_names_its_cause(asker, message, status, name, cause):
    reply = asker.ask(**{"type": "search", "id": "r2", **message})
    assert (reply["inReplyTo"], reply["statusCode"], reply["body"]["name"]) == ("r2", status, name)
    assert cause in reply["body"]["message"]


def test_one_faulty_record_refuses_the_whole_add(node):
    reply = node.ask("add", {"records": [{"case": "refused"}, 5]})
    assert "records[1]" in reply["body"]["message"]
    assert node.count("case:refused") == 0


def test_the_stock_logger_can_send_a_message(node):
    with FluentSender("droonga", *node.forward) as sender:
        body = {"records": [{"case": "stock"}], "tag": "by.hand"}
        assert sender.emit("message", {"type": "add", "dataset": "logs", "body": body})
    assert [event["tag"] for event in eventually(lambda: node.events("case:stock"))] == ["by.hand"]


def test_messages_on_one_connection_take_effect_in_order(client):
    add = {"type": "add", "dataset": "logs", "body": {"records": [{"case": "order"}]}}
    count = {"query": "case:order", "count": True}
    search = {"type": "search", "dataset": "logs", "body": count, "replyTo": "self"}
    for _ in range(10):
        client.send(["app", 0, {"case": "order"}])
        client.send(["droonga.message", 0, add])
        client.send(["droonga.message", 0, search])
    assert [client.receive()[2]["body"]["count"] for _ in range(10)] == list(range(2, 22, 2))


def test_a_message_with_the_same_key_is_stored_once(node, client):
    body = {"records": [{"case": "key"}] * 2}
    for asker, key in [(node, "k1"), (node, "k1"), (client, "k1"), (client, "k2")]:
        assert asker.call("add", body, idempotencyKey=key) == {"added": 2}
    assert node.count("case:key") == 4


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_reply_goes_to_a_port_of_the_sender(client, receiver, host):
    reply_to = f"{host}:{receiver.address.port}/my.replies"
    tell(client, type="add", id="r3", body={"records": []}, replyTo=reply_to)
    tag, reply = receiver.receive()
    assert (tag, reply["inReplyTo"], reply["body"]) == ("my.replies", "r3", {"added": 0})


def test_a_faulty_envelope_is_answered_there_too(client, receiver):
    tell(client, type="search", bdy={}, replyTo=f"{receiver.address}/replies")
    assert receiver.receive()[1]["statusCode"] == 400


def test_a_reply_goes_to_a_named_output(client, receiver):
    tell(client, type="system.status", id="r4", replyTo="upstream")
    tag, reply = receiver.receive()
    assert (tag, reply["inReplyTo"], reply["statusCode"]) == ("droonga.message", "r4", 200)


def test_a_reply_to_another_address_is_refused_before_the_message_runs(node, receiver):
    add = {"type": "add", "id": "foreign", "body": {"records": [{"case": "foreign"}]}}
    with ForwardClient(node.forward, source="127.0.0.2") as client:
        tell(client, **add, replyTo=f"{receiver.address}/replies")
    assert kept_failure(node, "foreign")["name"] == "Forbidden"
    assert not receiver.was_called()
    assert node.count("case:foreign") == 0


@pytest.mark.parametrize("reply_to", ["upstrem", "", 5, ["self"], "127.0.0.1:99999/tag"], ids=repr)
def test_a_faulty_reply_address_is_kept_as_a_failure(node, client, reply_to):
    tell(client, type="system.status", id=f"to {reply_to}", replyTo=reply_to)
    assert "replyTo" in kept_failure(node, f"to {reply_to}")["reason"]


def test_a_reply_that_cannot_be_delivered_is_kept_as_a_failure(node, client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        reply_to = f"127.0.0.1:{deaf.getsockname()[1]}/replies"
        tell(client, type="system.status", id="deaf", replyTo=reply_to)
    assert reply_to in kept_failure(node, "deaf")["reason"]


def test_http_refuses_to_reply_elsewhere(node):
    assert node.ask("system.status", replyTo="self")["statusCode"] == 200
    assert node.ask("system.status", replyTo="upstream")["statusCode"] == 400


def test_a_failure_that_wanted_no_reply_is_kept_without_its_token(node, client):
    message = {"type": "search", "id": "unheard", "dataset": "logs", "body": {"limt": 1}}
    tell(client, **message, token="hunter2")
    failure = kept_failure(node, "unheard")
    assert (failure["name"], failure["request"]) == ("InvalidRequest", message)


def test_on_error_reason_keeps_the_reason_alone(node, client):
    tell(client, type="add", dataset="private", body={"records": [{"card": "4111-4111"}], "zz": 1})
    kept = json.dumps(node.records(dataset="_errors"))
    assert "`zz`" in kept
    assert "4111-4111" not in kept


def test_status_has_the_documented_shape(node):
    node.call("add", {"records": [{"n": n} for n in range(12)]}, "counted")
    status = node.call("system.status", dataset=None)
    assert {name: one["status"] for name, one in status["nodes"].items()} == {"a": "active"}
    assert status["settled"] is True
    counted = status["datasets"]["counted"]
    assert counted["events"] == 12
    assert [(one["primary"], one["in_sync"]) for one in counted["shards"]] == [("a", ["a"])] * 2
    assert all(one["events"] for one in counted["shards"])
