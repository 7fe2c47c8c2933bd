"""The commands, adapters, inputs and outputs that ship with the node, as ordinary plugins."""

from droonga_py.builtin.adapters import fields, filters, parse, redact
from droonga_py.builtin.commands import (
    add,
    collect,
    datasets,
    delete,
    describe,
    find,
    replay,
    search,
    system,
    update,
)
from droonga_py.builtin.forward import input as forward_input
from droonga_py.builtin.forward import output as forward_output
from droonga_py.builtin.http import input as http_input

_COMMANDS = (add, collect, datasets, delete, describe, find, replay, search, system, update)
_ADAPTERS = (fields, filters, parse, redact)

PLUGINS = (*_COMMANDS, *_ADAPTERS, forward_input, forward_output, http_input)
