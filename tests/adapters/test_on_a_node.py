"""Built-in adapters and the Arrow form, through a real node."""

import pytest

PLUGIN = """
import droonga_py as droonga

@droonga.adapter
def redact(event):
    event.record["mine"] = True

@droonga.adapter(batch=True, fields=["n:int"])
def inverse(batch):
    import pyarrow.compute as pc
    return batch.append_column("inverse", pc.divide(100, batch["n"]))
"""
CATALOG = """
datasets:
  own: {adapters: [redact]}
  batched: {adapters: [inverse]}
  titled: {text: [title], adapters: [{keep: {query: "title:reset"}}]}
  strict: {adapters: [{parse_json: {on_failure: error}}]}
"""


@pytest.fixture(scope="module")
def node(start_shared_node, tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugins") / "mine.py"
    plugin.write_text(PLUGIN)
    return start_shared_node(f"plugins: [{plugin}]{CATALOG}")


def stored(node, dataset, *records):
    node.call("add", {"records": records}, dataset)
    return node.records(dataset=dataset)


def test_a_users_adapter_replaces_a_built_in_one(node):
    assert stored(node, "own", {"token": 1}) == [{"token": 1, "mine": True}]


def test_a_filter_knows_the_datasets_text_fields(node):
    records = {"title": "Connection reset"}, {"title": "fine"}
    assert stored(node, "titled", *records) == [records[0]]


def test_a_row_that_fails_a_batch_costs_that_event_alone(node):
    kept = stored(node, "batched", {"n": "4"}, {"n": 0}, {})
    assert kept == [{"n": "4", "inverse": 25}, {}]
    assert node.count("inverse", "_errors") == 1


def test_a_line_that_does_not_parse_can_go_to_errors(node):
    lines = '{"n": 100000000000000000000}', "oops"
    assert stored(node, "strict", *({"log": line} for line in lines)) == [{"n": str(10**20)}]
    assert node.count("parses", "_errors") == 1
