"""A running node follows its catalog file, and no edit destroys anything."""

import json
import socket
import subprocess

import pytest

from droonga_py.model.address import Address
from tests.catalog.saving import listening, problem, save, status
from tests.nodes import PATIENCE, ForwardClient, Node, eventually


def catalog(name, settings="{}", more=""):
    """A catalog that routes everything to one dataset."""
    return f"datasets:\n  {name}: {settings}\nroutes:\n- {{match: '**', dataset: {name}}}\n{more}"


def send(node, *records, tag="app", chunk=None):
    with node.connect() as client:
        client.store(tag, [[1_800_000_000, record] for record in records], chunk)


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(catalog("logs"))


def test_the_first_matching_route_wins_and_the_unrouted_are_kept(node):
    routes = [{"match": "app.audit", "dataset": "audit"}, {"match": "app.**", "dataset": "apps"}]
    save(node, json.dumps({"datasets": {"audit": {}, "apps": {}}, "routes": routes}))
    for tag in ("app.audit", "app.web", "db"):
        send(node, {"from": tag}, tag=tag)
    assert node.records(dataset="audit") == [{"from": "app.audit"}]
    assert node.records(dataset="apps") == [{"from": "app.web"}]
    assert [one["record"] for one in node.records("name:NoRoute", "_errors")] == [{"from": "db"}]
    assert node.call("catalog.fetch")["routes"] == routes


def test_a_save_by_rename_applies_to_an_open_connection(node):
    with node.connect() as client:
        draft = node.folder / "catalog.yaml.new"
        draft.write_text(catalog("renamed"))
        draft.replace(node.catalog)
        eventually(lambda: "renamed" in status(node)["datasets"])
        client.store("app", [[1, {"n": 1}]])
    assert node.count(dataset="renamed") == 1


def test_the_last_good_catalog_stays_until_the_file_is_mended(node):
    save(node, good := catalog("kept"))
    spoilers = {
        "line 2: datasets.kept.txt": lambda: node.catalog.write_text(catalog("kept", "{txt: []}")),
        "line 4: while parsing": lambda: node.catalog.write_text(good[:-8]),
        "the file is empty": lambda: node.catalog.write_text(""),
        "No such file": node.catalog.unlink,
    }
    for cause, spoil in spoilers.items():
        spoil()
        refusal = problem(node, cause)
        assert refusal in node.log()
        send(node, {"cause": cause})
    save(node, catalog("kept", "{text: [cause]}"))
    assert status(node)["problems"] == []
    assert node.records(dataset="kept") == [{"cause": cause} for cause in spoilers]


def test_a_changed_partitioning_keeps_answers_exact(node):
    def records(round):
        return [{"user": n % 5, "round": round, "note": f"said word{n % 2}"} for n in range(20)]

    stages = [
        "{partition: {hash: user, shards: 3}}",
        "{partition: {hash: user, shards: 2, time: 1h}, text: [note]}",
        "{partition: {hash: round, shards: 2, time: 1d}, text: [title, note]}",
    ]
    for round, settings in enumerate(stages):
        save(node, catalog("moved", settings))
        for earlier in range(round + 1):  # all but the last are resends
            send(node, *records(earlier), chunk=f"round {earlier}")
        if round == 0:
            node.call("system.flush")  # so that there are segments made by the earlier rules
        found = {query: node.count(query, "moved") for query in ("*", "user:3", "round:0", "word1")}
        rounds = round + 1
        assert found == {
            "*": 20 * rounds,
            "user:3": 4 * rounds,
            "round:0": 20,
            "word1": 10 * rounds,
        }
        assert status(node)["settled"] == (round == 0)
    assert node.count("note:word1", "moved") == 30
    assert len(status(node)["datasets"]["moved"]["shards"]) == 2


def test_a_change_to_an_empty_dataset_is_settled_at_once(node):
    save(node, catalog("empty", "{partition: {shards: 2}}"))
    save(node, catalog("empty", "{partition: {shards: 3}}"))
    assert status(node)["settled"]


def test_inputs_are_started_kept_and_stopped(node):
    inputs = """inputs:
      more: {type: forward, listen: '127.0.0.1:0'}
      http: {type: http, listen: '127.0.0.1:0'}
    """
    save(node, catalog("heard", more=inputs))
    addresses = listening(node)
    assert addresses.keys() == {"forward", "http", "more", "inputs.http"}
    with ForwardClient(Address.parse(addresses["more"])) as client:
        client.store("app", [[1, {"n": 1}]])
        save(node, catalog("heard", "{text: [title]}", inputs))
        client.store("app", [[2, {"n": 2}]])
        assert listening(node) == addresses
        save(node, catalog("heard"))
        assert client.receive() is None
    assert node.count(dataset="heard") == 2
    assert listening(node).keys() == {"forward", "http"}


def test_an_input_whose_port_is_taken_starts_once_it_is_free(node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = str(Address(*taken.getsockname()))
        save(node, catalog("logs", more=f"inputs: {{late: {{type: http, listen: '{address}'}}}}"))
        problem(node, f"input late: cannot listen on {address}")
    eventually(lambda: listening(node).get("late") == address)
    assert status(node)["problems"] == []


def test_data_outlives_its_removal_and_restarts_without_a_sound_file(start_node):
    node = start_node(catalog("first", "{partition: {shards: 2}}"))
    send(node, {"n": 1})
    save(node, catalog("second"))
    assert node.ask("search", dataset="first")["body"]["name"] == "UnknownDataset"

    node.kill()
    node.catalog.unlink()
    send(node.start(), {"n": 2})

    assert node.stop() == 0
    node.catalog.write_text("datasets:\n  first: {key: id}\n")
    assert "line 2" in problem(node.start(), "the last good catalog stays")
    assert node.records(dataset="second") == [{"n": 2}]

    save(node, catalog("first"))
    assert node.records(dataset="first") == [{"n": 1}]


def test_a_first_start_with_a_faulty_file_fails(tmp_path):
    node = Node(tmp_path, catalog("logs", "{retention: {age: 1d}}"))
    result = subprocess.run(
        node.command(), cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode != 0
    assert "catalog.yaml, line 2: datasets.logs.retention" in result.stderr
