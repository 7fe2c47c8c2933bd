"""The examples in plugins/, on a real node."""

from pathlib import Path

import pytest

from tests.nodes import eventually

CATALOG = f"""
plugins: [{Path(__file__).parents[2] / "plugins"}]
datasets:
  logs: {{partition: {{shards: 2}}}}
  mail: {{adapters: [{{mask_emails: {{fields: [to]}}}}]}}
  customers: {{key: id}}
routes:
  - match: order.paid
    dataset: logs
    handle: {{type: order.paid, dataset: customers, key: customer}}
  - {{match: "**", dataset: logs}}
"""


@pytest.fixture(scope="module")
def node(start_shared_node):
    return start_shared_node(CATALOG)


def collected(node, tag, records, **body):
    with node.connect() as client:
        for second, record in enumerate(records, 1):
            client.store(tag, [[second, record]])
    rows = node.call("collect", {"query": f"_tag:{tag}", **body})["rows"]
    return {row["key"]: row["value"] for row in rows}


def test_mask_emails(node):
    record = {"to": "Ann <ann.b+x@shop.example>", "message": "bob@shop.example"}
    node.call("add", {"records": [record]}, "mail")
    assert node.records(dataset="mail") == [{**record, "to": "Ann <***@shop.example>"}]


def test_customer_totals(node):
    orders = [{"customer": 7, "cents": cents} for cents in (450, "many", 50)]
    with node.connect() as client:
        client.store("order.paid", [[1, order] for order in orders])
    total = {"id": 7, "orders": 2, "cents": 500}
    eventually(lambda: node.call("find", {"keys": [7]}, "customers")["records"] == [total])
    eventually(lambda: node.count("cents", "_errors") == 1)


@pytest.mark.parametrize(
    "body", [{"map": "words"}, {"collect": "words_in_batch", "fields": ["message:text"]}]
)
def test_word_count(node, body):
    records = [{"message": " to be"}, {}, {"message": "or not  to be"}]
    counts = collected(node, next(iter(body)), records, reduce="sum", **body)
    assert counts == {"to": 2, "be": 2, "or": 1, "not": 1}


def test_average(node):
    records = [{"s": "a", "ms": ms} for ms in (1, 2, 6, None)] + [{"s": "b", "ms": 0.5}]
    body = {"map": "sum_and_count", "reduce": "add_pairs", "finalize": "divide"}
    averages = collected(node, "timed", records, params={"by": "s", "of": "ms"}, **body)
    assert averages == {"a": 3, "b": 0.5}


def test_funnel(node):
    paths = {"ann": "pay view cart pay", "bob": "cart view", "cy": "view view cart", "di": "pay"}
    records = [{"u": user, "did": step} for user, path in paths.items() for step in path.split()]
    params = {"user": "u", "step": "did", "steps": ["view", "cart", "pay"]}
    body = {"map": "funnel_steps", "reduce": "funnel_join", "finalize": "funnel_counts"}
    assert collected(node, "shop", records, params=params, **body) == {
        "view": 3,
        "cart": 2,
        "pay": 1,
    }
