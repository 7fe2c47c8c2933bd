"""The plugin interface. Plugins import from here; docs/plugins.md is the guide."""

from droonga_py.model.address import Address
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import Batch, batches_of
from droonga_py.model.messages import Caller, Role, Strict
from droonga_py.model.values import pack
from droonga_py.plugin.api import Body, Command, Input, InputContext, Node, Output, Request, Write
from droonga_py.plugin.hooks import hookimpl
from droonga_py.plugin.work import Adapter, Form, Function, Handler

__all__ = [
    "Adapter",
    "Address",
    "Batch",
    "Body",
    "Caller",
    "Command",
    "Form",
    "Function",
    "Handler",
    "Input",
    "InputContext",
    "InvalidRequest",
    "Node",
    "Output",
    "Request",
    "Role",
    "Strict",
    "Write",
    "batches_of",
    "hookimpl",
    "pack",
]
