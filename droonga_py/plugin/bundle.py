"""What the node and its plugin workers tell each other about plugins."""

import secrets
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint

from droonga_py.catalog.schema import Catalog
from droonga_py.model.messages import Role
from droonga_py.plugin.code import Code
from droonga_py.plugin.work import Form, Routing


@dataclass(frozen=True)
class Bundle:
    """Everything that a worker needs to run plugins. It asks for one when it sees a new version."""

    builtins: tuple[str, ...]  # names of modules
    installed: tuple[EntryPoint, ...]
    code: Code
    catalog: Catalog
    version: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Offer:
    """One thing that a plugin adds, described for a process that has not imported the plugin."""

    kind: str
    name: str
    plugin: str
    builtin: bool
    line: int | None
    about: str
    settings: tuple[str, ...]
    form: Form | None = None  # of an adapter
    adapts: str | None = None  # the type of message
    route: Routing | None = None  # of a handler
    role: Role | None = None

    def __str__(self) -> str:
        return f"the {self.kind} {self.name} ({self.plugin}, line {self.line})"
