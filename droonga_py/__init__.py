"""What plugins and programs import. Names load on first use, so the command starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from droonga_py.client.blocking import Client
    from droonga_py.client.in_trio import AsyncClient, open_client
    from droonga_py.client.log_handler import LogHandler
    from droonga_py.client.wire import Unreachable
    from droonga_py.model.errors import DroongaError, InvalidRequest, NotFound
    from droonga_py.model.events import Event
    from droonga_py.model.messages import Strict
    from droonga_py.plugin.context import Context
    from droonga_py.plugin.work import DROP, Call, Reply, adapter, function, handler

_HOMES = {
    "client.blocking": "Client",
    "client.in_trio": "AsyncClient open_client",
    "client.log_handler": "LogHandler",
    "client.wire": "Unreachable",
    "model.errors": "DroongaError InvalidRequest NotFound",
    "model.events": "Event",
    "model.messages": "Strict",
    "plugin.context": "Context",
    "plugin.work": "DROP Call Reply adapter function handler",
}

__all__ = [
    "DROP",
    "AsyncClient",
    "Call",
    "Client",
    "Context",
    "DroongaError",
    "Event",
    "InvalidRequest",
    "LogHandler",
    "NotFound",
    "Reply",
    "Strict",
    "Unreachable",
    "adapter",
    "function",
    "handler",
    "open_client",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
