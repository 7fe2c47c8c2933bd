"""Datasets made by message live beside those of the file."""

from tests.handlers.plugged import saved

CATALOG = "datasets:\n  logs:\n  spare:\nroutes:\n  - {match: '**', dataset: logs}\n"


def datasets(node):
    return node.call("dataset.list")["datasets"]


def test_create_alter_and_drop_outlast_saves_and_restarts(start_node):
    node = start_node(CATALOG)
    for _ in range(2):  # a retry is no conflict
        assert (
            node.call("dataset.create", {"key": "id", "partition": {"shards": 2}}, "users") is True
        )
    node.call("add", {"records": [{"id": 1, "bio": "Likes tea"}]}, "users")
    node.call("dataset.alter", {"text": ["bio"]}, "users")
    node.call("dataset.alter", {"on_error": "reason"}, "logs")
    node.call("dataset.drop", dataset="spare")

    edited = CATALOG.replace("routes:\n", "  extra:\nroutes:\n  - {match: u, dataset: users}\n")
    saved(node, lambda: node.catalog.write_text(edited))
    node.kill()
    node.start()

    assert datasets(node) == {
        "logs": {"on_error": "reason"},
        "extra": {},
        "users": {"key": "id", "partition": {"shards": 2}, "text": ["bio"]},
    }
    assert node.count("bio:TEA", "users") == 1

    saved(node, lambda: node.catalog.write_text(edited.replace("logs:", "logs: {text: [a]}")))
    assert datasets(node)["logs"] == {"text": ["a"]}


def test_drop_deletes_the_data(node):
    node.call("dataset.create", {}, "temp")
    node.call("add", {"records": ["a secret"]}, "temp")
    node.call("dataset.drop", dataset="temp")
    assert node.ask("search", dataset="temp")["statusCode"] == 404

    node.call("dataset.create", {}, "temp")
    node.call("system.flush")
    assert node.count(dataset="temp") == 0
    assert not any(b"a secret" in p.read_bytes() for p in node.data.rglob("*") if p.is_file())


def test_refusals_name_their_cause_and_change_nothing(node):
    node.call("dataset.create", {"key": "id"}, "users")
    node.call("add", {"records": [{"id": 1}]}, "users")
    before = datasets(node)
    for type, dataset, body, status, cause in [
        ("create", "users", {}, 409, "exists with other settings"),
        ("create", "../x", {}, 400, "starts with a letter"),
        ("create", "x", {"kee": "id"}, 400, "did you mean 'key'"),
        ("create", "x", {"adapters": ["os.system"]}, 400, "no adapter"),
        ("create", "x", {"derived": True}, 400, "only the out"),
        ("alter", "users", {"key": "name"}, 400, "key"),
        ("alter", "user", {}, 404, "did you mean 'users'"),
        ("alter", "_errors", {}, 403, "node's own"),
        ("drop", "_errors", {}, 403, "node's own"),
        ("drop", "logs", {}, 400, "the route for '**'"),
    ]:
        reply = node.ask(f"dataset.{type}", body, dataset)
        assert (reply["statusCode"], cause in reply["body"]["message"]) == (status, True), reply
    assert datasets(node) == before
