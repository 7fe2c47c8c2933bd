"""Messages to a node over HTTP. It uses http.client because that imports fastest."""

import argparse
import http.client
import json
import os
import unicodedata
from collections.abc import Iterator
from typing import Any

from droonga_py.cli.exits import BadInput, NodeFailed, reason
from droonga_py.cli.output import printable
from droonga_py.model.address import Address

Body = dict[str, Any]

_TOKEN_VARIABLES = ("DROONGA_TOKEN", "DROONGA_ADMIN_TOKEN", "DROONGA_READ_TOKEN")
_USUAL_DATASET = "logs"
_PAGE_EVENTS = 10_000
LONGEST_TIMEOUT_S = 3600
GRACE_S = 5  # lets the node report its own timeout, which says more than ours


class UnknownDataset(BadInput):
    pass


def call(
    address: Address, kind: str, body: Any, *, timeout_s: float, **envelope: str | None
) -> Any:
    """Send one message and return the body of its reply. A failure raises a CommandError."""
    request = {"type": kind, "body": body} | _given(envelope)
    status, content = _post(address, json.dumps(request).encode(), timeout_s)
    try:
        reply = json.loads(content)["body"]
        if status == 200:
            return reply
        name, message = reply["name"], reply["message"]
    except (ValueError, KeyError, TypeError):
        raise NodeFailed(f"{address} answered HTTP {status}, but not as a node does") from None
    if status >= 500:
        raise NodeFailed(message, *(["Raise --timeout."] if name == "Timeout" else []))
    if name == "UnknownDataset":
        raise UnknownDataset(message)
    if name == "InvalidQuery" and "position" in reply and isinstance(body, dict):
        raise BadInput(message, *_point_at(str(body.get("query", "")), reply["position"]))
    if status in (401, 403):
        raise BadInput(message, "Put a token that allows this in DROONGA_TOKEN.")
    raise BadInput(message)


def fetch_status(address: Address, timeout_s: float = 10) -> Body:
    return dict(call(address, "system.status", {}, timeout_s=timeout_s))


def _given(values: Body) -> Body:
    return {key: value for key, value in values.items() if value is not None}


class Query:
    """Messages about the dataset, and the events in it, that a command's options select."""

    def __init__(self, args: argparse.Namespace, default_timeout_s: float = 30) -> None:
        self.message_id = os.urandom(8).hex()
        self._address: Address = args.http
        self._dataset: str | None = args.dataset
        self._timeout_s: float = args.timeout or default_timeout_s
        self._selection = {key: vars(args).get(key) for key in ("query", "since", "until")}
        self._selection["query"] = self._selection["query"] or None

    def pages(self, wanted: float, order: str | None = None) -> Iterator[Body]:
        """Follow the cursor. A short page is not the end: the node also limits a page's bytes."""
        cursor = None
        while wanted > 0:
            page = self.ask("search", limit=min(wanted, _PAGE_EVENTS), order=order, cursor=cursor)
            yield page
            wanted -= len(page["events"])
            if not (cursor := page.get("cursor")):
                return

    def ask(self, kind: str, **parameters: object) -> Body:
        """Parameters that are None are left out."""
        body = _given({**self._selection, "timeout": self._timeout_s, **parameters})
        dataset = _USUAL_DATASET if self._dataset is None else self._dataset
        envelope = {"id": self.message_id, "dataset": dataset}
        try:
            return dict(
                call(self._address, kind, body, timeout_s=self._timeout_s + GRACE_S, **envelope)
            )
        except UnknownDataset:
            # Asking only now spares the usual case a request.
            if self._dataset is not None:
                raise
        self._dataset = self._only_dataset()
        return self.ask(kind, **parameters)

    def _only_dataset(self) -> str:
        names = [n for n in fetch_status(self._address)["datasets"] if not n.startswith("_")]
        if not names:
            raise BadInput("the node's catalog has no datasets")
        if len(names) > 1:
            raise BadInput(f"choose a dataset with --dataset: {', '.join(sorted(names))}")
        return str(names[0])


def _post(address: Address, request: bytes, timeout_s: float) -> tuple[int, bytes]:
    headers = {"Content-Type": "application/json", **_authorization()}
    try:
        connection = http.client.HTTPConnection(address.host, address.port, timeout=timeout_s)
        connection.connect()
    except (OSError, UnicodeError, http.client.InvalidURL) as error:
        raise unreachable(address, reason(error), "--http") from None
    try:
        connection.request("POST", "/messages", request, headers)
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        raise NodeFailed(
            f"no answer from {address}: {reason(error)}", "Is that a running node's HTTP port?"
        ) from None
    finally:
        connection.close()


def unreachable(address: Address, cause: str, flag: str) -> NodeFailed:
    return NodeFailed(
        f"cannot reach a node at {address}: {cause}",
        f"Start one with `droonga serve`, or give its address with {flag}.",
    )


def _authorization() -> dict[str, str]:
    for variable in _TOKEN_VARIABLES:
        if token := os.environ.get(variable, "").strip():
            if not token.isprintable():  # http.client would refuse it, and quote the secret
                raise BadInput(f"{variable} holds a control character")
            return {"Authorization": f"Bearer {token.encode().decode('latin-1')}"}
    return {}


def _point_at(query: str, position: int) -> tuple[str, str]:
    """The query, and a line with a caret under one of its characters."""
    before = printable(query[:position])
    columns = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in before)
    return f"  {query}", f"  {' ' * columns}^"
