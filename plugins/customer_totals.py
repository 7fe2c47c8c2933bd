"""A handler that keeps each customer's total, from events such as {"customer": 7, "cents": 450}.

datasets:
  logs: {}
  customers: {key: id}
routes:
  - match: order.paid
    dataset: logs
    handle: {type: order.paid, dataset: customers, key: customer}
"""

from typing import Any

import droonga_py as droonga


@droonga.handler("order.paid", route="key")
def add_order(message: droonga.Call, context: droonga.Context) -> dict[str, Any]:
    """Adds an order to its customer's total."""
    key, cents = message.body["key"], message.body["record"].get("cents")
    if type(cents) is not int:
        raise droonga.InvalidRequest(f"cents must be a whole number, not {cents!r}")
    # Calls for one key run one after another, so nothing comes between this read and the write.
    customer = context.find(key) or {"id": key}
    customer["orders"] = customer.get("orders", 0) + 1
    customer["cents"] = customer.get("cents", 0) + cents
    context.add(customer)
    return customer
