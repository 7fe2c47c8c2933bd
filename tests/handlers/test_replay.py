"""A replay takes an event up where it stopped, also when the catalog has changed since."""

import pytest

from tests.handlers.plugged import errors, find, start_plugged

PLUGIN = """
    @droonga.adapter
    def count(event):
        event.record["count"] = event.record.get("count", 0) + 1

    @droonga.adapter
    def retag(event):
        event.tag = "other"

    @droonga.adapter
    def name(event):
        event.record["id"] = "named"

    @droonga.adapter
    def need_id(event):
        event.record["id"]

    @droonga.adapter
    def die(event):
        if event.record["n"] == 700:
            with open(__file__ + ".deaths", "a") as deaths:
                deaths.write("x")
            os._exit(1)
"""
CATALOG = """
    datasets:
      logs:
      retagged: {adapters: [retag, need_id]}
      deadly: {adapters: [die]}
    routes:
      - {match: loud, dataset: retagged}
      - {match: quiet, dataset: retagged, on_error: reason}
      - {match: "**", dataset: logs}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins")


@pytest.fixture(scope="module")
def node(start_shared_node, folder):
    return start_plugged(start_shared_node, folder, PLUGIN, CATALOG)


@pytest.mark.parametrize(
    ("dataset", "before", "after", "count"),
    [
        ("removed", ["count", "need_id"], ["count", "name"], 1),
        ("inserted", ["count", "need_id"], ["name", "count", "need_id", "count"], 2),
        ("keyless", ["count"], ["count", "name"], 1),
    ],
)
def test_each_adapter_runs_once_however_the_list_was_mended(node, dataset, before, after, count):
    node.call("dataset.create", {"key": "id", "adapters": before}, dataset)
    assert node.call("add", {"records": [{}]}, dataset)["diverted"] == 1
    node.call("dataset.alter", {"adapters": after}, dataset)
    assert node.call("errors.replay", {"query": f"dataset:{dataset}"})["replayed"] == 1
    assert find(node, "named", dataset) == {"id": "named", "count": count}


def test_a_changed_tag_changes_neither_the_route_nor_its_on_error(node):
    with node.connect() as client:
        client.store("loud", [[1, {"n": 1}]])
        client.store("quiet", [[1, {"n": 2}]])
    assert [error.get("record") for error in errors(node, "dataset:retagged")] == [{"n": 1}, None]

    node.call("dataset.alter", {"adapters": ["retag"]}, "retagged")
    node.call("errors.replay", {"query": "dataset:retagged"})
    assert (node.records(), node.records("_tag:other", "retagged")) == ([], [{"n": 1}])


def test_a_deadly_event_is_found_in_few_deaths(node, folder):
    records = [{"n": n} for n in range(1000)]
    assert node.call("add", {"records": records}, "deadly") == {"added": 999, "diverted": 1}
    assert node.records(dataset="deadly") == records[:700] + records[701:]
    assert len((folder / "mine.py.deaths").read_text()) <= 4
