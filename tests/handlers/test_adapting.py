"""Users' adapters of events, messages and replies, and the replay of what they fail on."""

import msgpack
import pytest

from tests.handlers.plugged import errors, find, line_of, saved, start_plugged, write_plugin
from tests.nodes import event_time

PLUGIN = """
    class Stamp(droonga.Strict, frozen=True):
        text: str = "?"

    @droonga.adapter
    def stamp(event, settings: Stamp):
        event.record["stamps"] = event.record.get("stamps", "") + settings.text

    @droonga.adapter
    def shape(event):
        match event.record.pop("do", None):
            case "drop":
                return droonga.DROP
            case "split":
                return [droonga.Event(event.time + n, "part", event.record) for n in (1, 2)]
            case "raise":
                1 / 0  # raises
            case "hang":
                time.sleep(1000)  # hangs
            case "die":
                os._exit(1)
            case "garble":
                event.record["object"] = object()
            case "return a dict":
                return event.record

    @droonga.adapter(many=True)
    def picky(events):
        for event in events:
            event.record["seen"] = event.record.get("seen", 0) + 1
            assert event.record["n"] != 2
        return events

    @droonga.adapter
    def nothing(event):
        pass

    @droonga.adapter(type="search")
    def hide_debug(message):
        message.body["query"] = f"({message.body.get('query') or '*'}) -level:debug"

    @droonga.adapter(reply="search")
    def mask(reply):
        for event in reply.body["events"]:
            event["record"].pop("card", None)
"""
CATALOG = """
    datasets:
      logs: {adapters: [shape, {stamp: {text: d}}]}
      lists: {adapters: [picky]}
      plain:
      passed: {adapters: [nothing]}
      quiet: {adapters: [shape], on_error: reason}
      users: {key: id}
    routes:
      - {match: "stamped.*", dataset: logs, adapters: [{stamp: {text: r}}]}
      - {match: users, dataset: users}
      - {match: plain, dataset: plain}
      - {match: passed, dataset: passed}
"""


@pytest.fixture(scope="module")
def node(start_shared_node, tmp_path_factory):
    return start_plugged(start_shared_node, tmp_path_factory.mktemp("plugins"), PLUGIN, CATALOG)


def test_the_routes_adapters_run_and_then_the_datasets(node):
    with node.connect() as client:
        client.store(
            "stamped.a",
            [[event_time(7), {"a": n, "do": do}] for n, do in enumerate(["", "drop", "split"])],
        )
    assert [(e["time"][-3:], e["tag"], e["record"]) for e in node.events("a:*")] == [
        ("07Z", "stamped.a", {"a": 0, "stamps": "rd"}),
        ("08Z", "part", {"a": 2, "stamps": "rd"}),
        ("09Z", "part", {"a": 2, "stamps": "rd"}),
    ]
    node.call("add", {"records": [{"b": 1}]})
    assert node.records("b:1") == [{"b": 1, "stamps": "d"}]


def test_what_an_adapter_leaves_alone_is_stored_as_without_it(node):
    odd = {1: b"bin", b"k": [b"\xff", msgpack.Timestamp(1, 2), msgpack.ExtType(5, b"x")], "f": 1.0}
    entries = [[-5, odd], [1.5, "text"], [2**32 + 1, {"deep": [[[[[[[[2**64 - 1]]]]]]]]}]]
    with node.connect() as client:
        stored = []
        for name in ("plain", "passed"):
            client.store(name, entries)
            events = client.call("search", {}, name)["events"]
            stored.append([(event["time"], event["record"]) for event in events])
    assert len(stored[0]) == 3
    assert stored[0] == stored[1]


@pytest.mark.parametrize(
    ("do", "marker"),
    [
        ("raise", "# raises"),
        ("hang", "# hangs"),
        ("die", "def shape"),
        ("garble", None),
        ("return a dict", None),
    ],
)
def test_a_failure_costs_that_event_alone(node, do, marker):
    records = [{"case": do, "n": n, "do": do if n == 2 else ""} for n in range(5)]
    assert node.call("add", {"records": records}) == {"added": 4, "diverted": 1}

    assert [record["n"] for record in node.records(f'case:"{do}"')] == [0, 1, 3, 4]
    (error,) = errors(node, f'record.case:"{do}"')
    assert error["record"] == records[2]
    assert "the adapter shape" in error["reason"]
    if marker:
        line = line_of(PLUGIN, marker) - (do == "die")  # a function starts at its decorator
        assert f"mine.py, line {line}" in error["reason"]


def test_an_adapter_of_lists_fails_only_on_the_event_at_fault(node):
    node.call("add", {"records": [{"n": n} for n in range(5)]}, "lists")
    assert node.records(dataset="lists") == [{"n": n, "seen": 1} for n in (0, 1, 3, 4)]
    assert [error["record"] for error in errors(node, "dataset:lists")] == [{"n": 2}]


def test_on_error_reason_keeps_the_record_out(node):
    node.call("add", {"records": [{"do": "raise", "secret": "s3"}]}, "quiet")
    (error,) = errors(node, "dataset:quiet")
    assert "s3" not in str(error)


def test_adapters_of_messages_and_replies(node):
    records = [{"c": 1, "level": "debug"}, {"c": 2, "card": "4111"}]
    node.call("add", {"records": records})
    assert node.records("c:*") == [{"c": 2, "stamps": "d"}]


def test_a_record_without_its_key_goes_to_errors_and_the_others_are_upserts(node):
    with node.connect() as client:
        client.store("users", [[1, {"id": 1, "v": 1}], [1, {"v": 2}], [1, {"id": "1", "v": 3}]])
    assert node.records(dataset="users") == [{"id": "1", "v": 3}]
    assert [error["record"] for error in errors(node, "name:NoKey")] == [{"v": 2}]


def test_replay_resumes_at_the_mended_adapter_and_empties_errors(start_node, tmp_path):
    node = start_plugged(start_node, tmp_path, PLUGIN, CATALOG)
    with node.connect() as client:
        client.store("stamped.a", [[5, {"do": "raise"}]])
        client.store("unrouted", [[6, {"n": 6}], 7])
        client.store(
            "droonga.message", [[0, {"type": "update", "dataset": "later", "body": {"key": 1}}]]
        )
    assert node.call("errors.replay") == {"replayed": 0, "failed": 3, "skipped": 1}
    assert node.count(dataset="_errors") == 4

    saved(node, lambda: write_plugin(tmp_path, PLUGIN.replace("1 / 0", "pass")))
    saved(
        node,
        lambda: node.catalog.write_text(
            node.catalog.read_text() + "  - {match: '**', dataset: plain}\n"
        ),
    )
    node.call("dataset.create", {"key": "id"}, "later")
    assert node.call("errors.replay", {"dry_run": True})["replayed"] == 3
    assert node.call("errors.replay") == {"replayed": 3, "failed": 0, "skipped": 1}

    assert [(e["time"][17:19], e["record"]) for e in node.events()] == [("05", {"stamps": "rd"})]
    assert node.records(dataset="plain") == [{"n": 6}]
    assert find(node, 1, "later") == {"id": 1}
    assert [error["name"] for error in errors(node)] == ["Malformed"]


def test_replay_gives_no_caller_more_rights_than_it_had(start_node):
    tokens = {f"DROONGA_{role.upper()}_TOKEN": role for role in ("admin", "write", "read")}
    node = start_node("datasets: {logs: }", env=tokens)
    add = {"type": "add", "dataset": "logs", "body": {"records": [{}]}}
    drop = {"type": "dataset.drop", "dataset": "logs", "token": "write"}
    with node.connect() as client:
        client.store("droonga.message", [[0, m] for m in (add, add | {"token": "read"}, drop)])
    assert node.call("errors.replay", token="admin") == {"replayed": 0, "failed": 1, "skipped": 2}
    assert node.call("search", token="read")["events"] == []
