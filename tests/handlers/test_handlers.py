"""Handlers: their routes, their context, and what a failure costs."""

import msgpack
import pytest

from tests.handlers.plugged import errors, find, line_of, start_plugged

PLUGIN = """
    class Visit(droonga.Strict, frozen=True):
        key: str
        pages: int = 1

    class Prices(droonga.Strict, frozen=True):
        rate: float = 1

    @droonga.handler("visit.add", route="key", body=Visit)
    def add_visit(message, context):
        user = context.find(message.body.key) or {"id": message.body.key, "visits": 0}
        user["visits"] += message.body.pages
        context.add(user)
        context.emit("add", dataset="logs", body={"records": [{"visitor": user["id"], "pin": 7}]})
        return user

    @droonga.handler("trouble")
    def trouble(message, context):
        context.add({"id": message.body["key"]})
        context.emit("add", dataset="logs", body={"records": [{"trouble": message.body["key"]}]})
        match message.body["key"]:
            case "raise":
                {}["absent"]  # raises
            case "refuse":
                raise droonga.InvalidRequest("not today")
            case "hang":
                while True: pass  # hangs
            case "exit":
                raise SystemExit(3)  # exits
            case "eat":
                bytearray(1 << 40)  # eats
            case "die":
                os._exit(9)
            case "unsendable":
                return object()
        return "fine"

    @droonga.handler("fan")
    def fan(message, context):
        context.add(*({"id": f"fan{n}", "by": message.body["key"]} for n in range(20)))
        context.delete("fan3")
        return [context.find("fan2"), context.find("fan3")]

    @droonga.handler("echo.down", route="any")
    def echo(message, context):
        context.emit("add", dataset="logs", body={"records": [{"hop": message.hops}]})
        context.emit("echo.down")

    @droonga.handler("relay", route="any")
    def relay(message, context):
        context.emit(**message.body)

    @droonga.handler("census", route="all", reduce=sorted, role="read")
    def census(message, context):
        return len(context.search("team:census", limit=1000))

    @droonga.handler("order.paid")
    def total(message, context, settings: Prices):
        customer = context.find(message.body["key"]) or {"id": message.body["key"], "total": 0}
        customer["total"] += message.body["record"]["amount"] * settings.rate
        context.add(customer | {"last": [message.body["time"], message.body["tag"]]})
        return "an unread reply"

    @droonga.adapter
    def unpin(event):
        event.record.pop("pin", None)
"""
CATALOG = """
    datasets:
      logs: {adapters: [unpin]}
      users: {key: id, partition: {shards: 3}, adapters: [unpin]}
    routes:
      - match: order.paid
        dataset: logs
        handle: {type: order.paid, dataset: users, key: customer}
    settings:
      order.paid: {rate: 2}
"""


@pytest.fixture(scope="module")
def node(start_shared_node, tmp_path_factory):
    return start_plugged(start_shared_node, tmp_path_factory.mktemp("plugins"), PLUGIN, CATALOG)


def test_a_call_writes_emits_and_replies(node):
    assert node.call("visit.add", {"key": "a"}, "users") == {"id": "a", "visits": 1}
    assert node.call("visit.add", {"key": "a", "pages": 2}, "users")["visits"] == 3
    assert find(node, "a") == {"id": "a", "visits": 3}
    node.call("system.flush")
    assert node.records("visitor:a") == [{"visitor": "a"}] * 2


def test_an_emitted_add_is_adapted_before_it_reaches_any_file(node):
    node.call("visit.add", {"key": "b"}, "users")
    logged = b"".join(path.read_bytes() for path in node.data.glob("shards/*/log/*"))
    assert b"visitor" in logged
    assert b"\xa3pin" not in logged


def test_a_repeat_gets_the_first_reply_even_after_sealing(node):
    def visit():
        return node.call("visit.add", {"key": "c"}, "users", idempotencyKey="once")

    assert visit() == visit() == {"id": "c", "visits": 1}
    node.call("system.flush")
    assert visit() == find(node, "c") == {"id": "c", "visits": 1}


def test_pipelined_messages_take_effect_in_order_and_repeats_among_them_once(node):
    visit = {"type": "visit.add", "body": {"key": "d"}}
    messages = [
        visit | {"idempotencyKey": "twice"},
        visit | {"idempotencyKey": "twice"},
        visit,
        {"type": "find", "body": {"keys": ["d"]}},
        {"type": "add", "body": {"records": [{"id": "d", "visits": 10}]}},
        visit,
        {"type": "search", "body": {"query": "id:d visits:11", "limit": 0, "count": True}},
    ]
    frames = (["droonga.message", 0, m | {"dataset": "users", "replyTo": "self"}] for m in messages)
    with node.connect() as client:
        client.send(b"".join(map(msgpack.packb, frames)))
        replies = [client.receive()[2]["body"] for _ in messages]
    visits = [{"id": "d", "visits": n} for n in (1, 1, 2, 11)]
    assert replies[:6] == [*visits[:3], {"records": [visits[2]]}, {"added": 1}, visits[3]]
    assert replies[6]["count"] == 1


@pytest.mark.parametrize(
    ("type", "body", "cause"),
    [
        ("visit.add", {"key": "e", "pagse": 1}, "did you mean 'pages'"),
        ("visit.add", {"key": "e", "pages": "two"}, "pages"),
        ("visit.add", {}, "needs a key"),
        ("visit.ad", {}, "did you mean 'visit.add'"),
        ("trouble", {"key": "refuse"}, "not today"),
    ],
)
def test_bad_input_is_a_400(node, type, body, cause):
    reply = node.ask(type, body, "users")
    assert reply["statusCode"] == 400
    assert cause in reply["body"]["message"]


@pytest.mark.parametrize(
    ("key", "marker"),
    [
        ("raise", "# raises"),
        ("hang", "# hangs"),
        ("exit", "# exits"),
        ("eat", "# eats"),
        ("die", '"trouble")'),
        ("unsendable", None),
    ],
)
def test_a_failing_call_has_no_effect_and_costs_no_other(node, key, marker):
    keys = [f"before {key}", key, f"after {key}"]
    messages = ({"type": "trouble", "dataset": "users", "body": {"key": k}} for k in keys)
    with node.connect() as client:
        client.send(
            b"".join(
                msgpack.packb(["droonga.message", 0, m | {"replyTo": "self"}]) for m in messages
            )
        )
        before, failed, after = (client.receive()[2] for _ in keys)

    assert before["body"] == after["body"] == "fine"
    assert failed["statusCode"] >= 500
    assert "the handler trouble" in failed["body"]["message"]
    if marker:
        assert f"mine.py, line {line_of(PLUGIN, marker)}" in failed["body"]["message"]
    node.call("system.flush")
    assert [bool(find(node, k)) for k in keys] == [True, False, True]
    assert [node.count(f'trouble:"{k}"') for k in keys] == [1, 0, 1]


def test_writes_to_other_shards_are_seen_by_the_call_and_after_its_reply(node):
    assert node.call("fan", {"key": "f"}, "users") == [{"id": "fan2", "by": "f"}, None]
    assert node.count("by:f", "users") == 19


def test_emits_stop_at_sixteen_hops(node):
    node.call("echo.down", dataset=None)
    (error,) = errors(node, "hops")
    assert error["request"]["type"] == "echo.down"
    assert [record["hop"] for record in node.records("hop:*")] == list(range(17))


@pytest.mark.parametrize(
    ("emit", "cause"),
    [
        ({"type": "dataset.drop", "dataset": "users", "body": {}}, "cannot emit"),
        ({"type": "add", "dataset": "nowhere", "body": {"records": [{}]}}, "no dataset 'nowhere'"),
        ({"type": "add", "dataset": "_errors", "body": {"records": [{}]}}, "only the node"),
        ({"type": "delete", "dataset": "_errors", "body": {"query": "*"}}, "only the node"),
    ],
)
def test_an_emit_that_fails_goes_to_errors(node, emit, cause):
    node.call("relay", emit, None)
    (error,) = errors(node, f"request.type:{emit['type']} request.dataset:{emit['dataset']}")
    assert cause in error["reason"]


def test_a_handler_at_every_shard_searches_its_own_and_the_replies_are_reduced(node):
    node.call("add", {"records": [{"id": n, "team": "census"} for n in range(60)]}, "users")
    counts = node.call("census", dataset="users")
    assert (len(counts), sum(counts)) == (3, 60)
    assert 0 < counts[0] <= counts[2]


def test_a_route_turns_stored_events_into_calls(node):
    orders = [[5, {"customer": "g", "amount": n}] for n in (1, 2)]
    with node.connect() as client:
        for _ in range(2):
            client.store("order.paid", [*orders, [6, {"amount": 4}]], chunk="orders")
    (error,) = errors(node, "request.type:order.paid")
    assert "needs a key" in error["reason"]
    last = ["1970-01-01T00:00:05.000000000Z", "order.paid"]
    assert find(node, "g") == {"id": "g", "total": 6.0, "last": last}
    assert node.count("_tag:order.paid") == 3
    manifests = node.data.glob("shards/*/manifest.db*")
    assert not any(b"an unread reply" in path.read_bytes() for path in manifests)


def test_update(node):
    def update(**body):
        return node.ask("update", {"key": 700, **body}, "users")["body"]

    changes = {"set": {"a.b": 1, "pin": 1, "n": "4"}, "increment": {"n": 1, "a.c": 0.5}}
    assert update(**changes) == {"record": {"id": 700, "a": {"b": 1, "c": 0.5}, "n": 5}}
    assert update(key="700", unset=["a.b", "x.y"]) == {
        "record": {"id": 700, "a": {"c": 0.5}, "n": 5}
    }
    assert "cannot be incremented" in update(set={"n": 0}, increment={"a": 1})["message"]
    assert "cannot change the key" in update(set={"id": 2})["message"]
    assert "is not a map" in update(set={"n.m": 2})["message"]
    assert find(node, 700)["n"] == 5
    assert "has no key" in node.ask("update", {"key": 1}, "logs")["body"]["message"]
