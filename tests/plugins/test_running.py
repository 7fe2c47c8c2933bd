"""Plugins in a running node, and the node going on when they fail."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from droonga_py.model.address import Address
from tests.catalog.saving import listening, problem, save
from tests.nodes import PATIENCE

OWN = Path(__file__).with_name("own_plugin.py")
EXAMPLES = Path(__file__).parents[2] / "plugins"


def catalog(*plugins, tag="typed"):
    return json.dumps(
        {
            "plugins": list(map(str, plugins)),
            "datasets": {"logs": {}},
            "routes": [{"match": "**", "dataset": "logs"}],
            "inputs": {"typed": {"type": "lines", "tag": tag}},
            "outputs": {
                "disk": {"type": "file", "path": "reply.json"},
                "nowhere": {"type": "file", "path": "no/such/folder"},
            },
        }
    )


def place_of(code):
    lines = OWN.read_text().splitlines()
    return f"at own_plugin.py, line {next(n for n, text in enumerate(lines, 1) if code in text)}:"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copy(OWN, tmp_path_factory.mktemp("plugins"))).parent


@pytest.fixture(scope="module")
def node(start_shared_node, folder):
    node = start_shared_node(catalog(EXAMPLES, folder))
    node.expects_tracebacks = True  # a plugin's author needs them
    return node


def test_the_example_gives_the_commonest_values(node):
    records = [{"service": name} for name in ["cart"] * 3 + ["auth"] * 2 + ["mail"]]
    node.call("add", {"records": records})
    top = node.call("top", {"field": "service", "query": "service:*", "limit": 2})
    assert top == {"top": [["cart", 3], ["auth", 2]]}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"how": "raise"}, 500, f"the command act failed {place_of('1 / 0')} ZeroDivisionError"),
        ({"how": "exit"}, 500, place_of("SystemExit")),
        ({"how": "fail early"}, 500, place_of("KeyError")),
        ({"how": "object"}, 500, "the reply cannot be encoded"),
        ({"how": "refuse"}, 400, "not today"),
        ({"how": "hang", "timeout": 0.05}, 504, "timeout of 0.05 s"),
        ({"hoe": "raise"}, 400, "did you mean 'how'?"),
    ],
)
def test_a_failing_command_is_answered_and_the_node_goes_on(node, body, status, cause):
    with node.connect() as client:
        for asker in (node, client):
            reply = asker.ask("act", body)
            assert reply["statusCode"] == status
            assert cause in reply["body"]["message"]
            assert asker.call("act", {"how": "well"})


def test_an_own_output_takes_replies_and_its_failure_is_kept(node):
    with node.connect() as client:
        for output in ("nowhere", "disk"):
            message = {"type": "system.status", "id": output, "replyTo": output}
            client.store("droonga.message", [[0, message]])
    (reply,) = json.loads((node.folder / "reply.json").read_text())
    assert reply["inReplyTo"] == "disk"
    (failure,) = node.records("request.id:nowhere", "_errors")
    assert f"{place_of('write_text')} FileNotFoundError" in failure["reason"]


def test_an_own_input_keeps_its_connections_while_other_plugins_change(node, folder, tmp_path):
    other = tmp_path / "other.py"
    with socket.create_connection(Address.parse(listening(node)["typed"]), PATIENCE) as client:

        def say(text):
            client.sendall(text.encode())
            assert client.recv(2) == b"ok"

        say("before")
        other.write_text("\nimport no_such_module\n")
        node.catalog.write_text(catalog(EXAMPLES, folder, other))
        problem(node, "at other.py, line 2: ModuleNotFoundError")
        say("while refused")
        other.write_text("")
        save(node, catalog(other, EXAMPLES, folder))
        say("after")
    said = [record["message"] for record in node.records("_tag:typed")]
    assert said == ["before", "while refused", "after"]


def test_an_edited_plugin_is_loaded_with_the_next_save(node, folder):
    (folder / OWN.name).write_text(OWN.read_text().replace('Command("act"', 'Command("act2"'))
    save(node, catalog(folder, EXAMPLES))
    assert node.call("act2", {"how": "well"})
    shutil.copy(OWN, folder)
    save(node, catalog(EXAMPLES, folder))


def test_a_failing_input_shows_in_status(node, folder):
    save(node, catalog(EXAMPLES, folder, tag="broken"))
    assert place_of("no such device") in problem(node, "input typed")
    save(node, catalog(EXAMPLES, folder))


def test_an_installed_plugin_loads_by_entry_point_and_has_the_callers_rights(start_node, tmp_path):
    shutil.copy(OWN, tmp_path)
    (metadata := tmp_path / "own_plugin-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: own-plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[droonga]\nown = own_plugin\n")
    node = start_node(catalog(), env={"PYTHONPATH": str(tmp_path), "DROONGA_READ_TOKEN": "s3cret"})
    assert "typed" in node.call("system.status", token="s3cret")["nodes"]["a"]["listening"]
    assert "s3cret" not in node.call("act", {"how": "well"}, token="s3cret")["request"]
    assert node.ask("act", {"how": "write"}, token="s3cret")["statusCode"] == 403
