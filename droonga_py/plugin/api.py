"""What a plugin gives the node, and what the node gives a plugin. See docs/hooks.md."""

import builtins
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Protocol, TypeVar

import msgspec
import trio

from droonga_py.catalog.schema import Catalog, Dataset
from droonga_py.model.address import Address
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import Batch, Malformed
from droonga_py.model.messages import Caller, Message, Role, Strict
from droonga_py.model.values import Record, pack
from droonga_py.plugin.budget import ReadBudget
from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.data import Data
from droonga_py.plugin.progress import Progress

Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600)]
Replier = Callable[[list[tuple[Any, Record]]], Awaitable[None]]  # takes requests and their replies


class Body(Strict, frozen=True, kw_only=True):
    """The base of a command's body. After `timeout` seconds the command is cancelled."""

    timeout: Seconds = 30


B = TypeVar("B", bound=Body)
S = TypeVar("S")


class Write(Protocol):
    """Events on their way to disk."""

    added: int
    diverted: int  # to `_errors`

    async def ingest(
        self, events: Batch | Malformed, *, passed: Sequence[str] = (), routed_as: str | None = None
    ) -> None:
        """Route events by their tags, and queue them. Waits while the store is behind.

        For a replay, `passed` names the adapters that the events have been through, and
        `routed_as` is the tag that they had before those.
        """

    async def add(self, dataset: str, batch: Batch, *, passed: Sequence[str] = ()) -> None:
        """Queue events for one dataset, whatever their tags."""

    async def committed(self) -> None:
        """Wait until all that was queued is synced and searchable."""


class Plugins(Protocol):
    """Worker processes for long work with plugins' functions."""

    size: int

    @property
    def functions(self) -> Mapping[str, Offer]: ...

    async def call(self, function: str, *arguments: Any) -> Any:
        """Run `module:function(loaded, *arguments)`. Cancelling the call kills the worker."""


class Node(Protocol):
    read_budget: ReadBudget
    plugin_problem: str | None

    @property
    def plugins(self) -> Plugins: ...

    @property
    def offers(self) -> list[Offer]: ...

    @property
    def data(self) -> Data: ...

    @property
    def catalog(self) -> Catalog: ...

    @property
    def uses_tokens(self) -> bool: ...

    def dataset(self, name: str) -> Dataset: ...

    def write(self, *, patient: bool = False) -> Write:
        """A `patient` write waits out a full disk; any other raises ShardUnavailable."""

    async def run(self, request: Any, caller: Caller, key: bytes | None = None) -> Any:
        """Run a message and return the body of its reply. Raises DroongaError."""

    async def receive(
        self, requests: list[tuple[Any, bytes | None]], caller: Caller, to_self: Replier
    ) -> None:
        """Run messages in order, each with its key for a resend, and honour their `replyTo`."""

    async def change_catalog(
        self, change: Callable[[Catalog], Catalog], origin: str, *, drop: str | None = None
    ) -> None:
        """Apply a change to the stored catalog. `drop` names a dataset whose data is to go."""

    async def define(self, name: str, dataset: Dataset) -> None:
        """Create the dataset, unless there is one of that name."""

    def progress(self, request: "Request[Any]") -> AbstractContextManager[Progress]: ...

    def authorize(self, caller: Caller, role: Role) -> None: ...

    def authorize_events(self, caller: Caller) -> None: ...

    def status(self) -> Record: ...

    async def flush(self) -> None: ...


@dataclass(frozen=True)
class Request(Generic[B]):
    body: B
    message: Message
    caller: Caller
    node: Node
    key: bytes | None  # the same when the message is sent again
    write: Write  # is committed before the reply is sent
    shard: str | None = None  # the only one to ask, for a handler that runs at every shard

    @property
    def dataset(self) -> str:
        if self.message.dataset is None:
            raise InvalidRequest(f"a {self.message.type} message needs a dataset")
        return self.message.dataset

    async def call(self, type: str, body: Record) -> Any:
        """Run another message on the same dataset, with the caller's rights."""
        key = self.key and self.key + pack([type, body])  # so that a resend repeats no write
        request = {"type": type, "dataset": self.message.dataset, "body": body}
        return await self.node.run(request, self.caller, key)


@dataclass(frozen=True)
class Command(Generic[B]):
    """A type of message. `run` is on the node's event loop, so it must not block."""

    type: str
    body: builtins.type[B]
    role: Role
    run: Callable[[Request[B]], Awaitable[Any]]
    pipelined: bool = False  # it is quick, and need not wait for earlier writes to be synced

    def __post_init__(self) -> None:
        if not (issubclass(self.body, Body) and isinstance(self.role, Role)):
            raise TypeError("a Command takes its type, a subclass of Body, a Role and a function")


@dataclass(frozen=True)
class InputContext:
    node: Node
    stopping: trio.Event  # once set, the input has a few seconds to finish and return
    ready: Callable[[Address | None], None]


@dataclass(frozen=True)
class Input(Generic[S]):
    """A type for the catalog's `inputs`. `run` calls `context.ready` once it serves."""

    type: str
    settings: builtins.type[S]
    run: Callable[[S, InputContext], Awaitable[None]]


@dataclass(frozen=True)
class Output(Generic[S]):
    """A type for the catalog's `outputs`. `send` returns once the records are delivered."""

    type: str
    settings: builtins.type[S]
    send: Callable[[S, str, Iterable[Record]], Awaitable[None]]
