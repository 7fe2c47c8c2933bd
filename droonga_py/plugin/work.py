"""What a plugin gives to be run in worker processes: adapters, handlers and functions."""

import enum
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction, signature
from typing import Any, Literal, TypeVar, overload

import msgspec

from droonga_py.model.messages import Role

F = TypeVar("F", bound=Callable[..., Any])
Routing = Literal["key", "all", "any"]

MARK = "__droonga__"  # the attribute in which a decorator leaves what it made


class Drop(enum.Enum):
    DROP = "drop"


DROP = Drop.DROP


class Form(enum.Enum):
    """What an adapter is called with."""

    EVENT = "event"
    EVENTS = "list of events"
    BATCH = "Arrow batch"
    MESSAGE = "message"
    REPLY = "reply"


class Call(msgspec.Struct):
    """A message, as adapters and handlers see it."""

    type: str
    dataset: str | None
    body: Any
    id: str | int | None = None
    hops: int = 0
    spread: int = 1  # as an Emit's


class Reply(msgspec.Struct):
    """A successful reply, as adapters see it."""

    request: Call
    body: Any


@dataclass(frozen=True)
class Work:
    """A function that takes a parameter `settings` gets them, as the type that it annotates."""

    name: str
    run: Callable[..., Any]

    def __post_init__(self) -> None:
        if iscoroutinefunction(self.run) or isasyncgenfunction(self.run):
            raise TypeError(f"{self.name} is async; write a plain def, which runs in a worker")

    def _check_takes(self, *arguments: str) -> None:
        given = dict.fromkeys(self.parameters & {"settings", "dataset"})
        try:
            signature(self.run).bind(*arguments, **given)
        except TypeError:
            wanted = ", ".join(arguments)
            raise TypeError(f"{self.name} must take ({wanted}), and may take settings") from None

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(signature(self.run).parameters)

    @property
    def settings_type(self) -> Any:
        """None if it takes none."""
        if "settings" not in self.parameters:
            return None
        annotated = signature(self.run).parameters["settings"].annotation
        if isinstance(annotated, str):
            return typing.get_type_hints(self.run)["settings"]
        return dict[str, Any] if annotated is signature(self.run).empty else annotated


@dataclass(frozen=True)
class Adapter(Work):
    form: Form = Form.EVENT
    type: str | None = None  # of the messages or replies that it adapts
    fields: tuple[str, ...] | None = None  # the columns of an Arrow batch; None for all

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_takes(self.form.name.lower())


@dataclass(frozen=True)
class Handler(Work):
    """`name` is the type of message."""

    route: Routing = "key"
    body: Any = None  # a type to check the body against
    reduce: Callable[[list[Any]], Any] | None = None  # joins the shards' replies, for "all"
    role: Role = Role.WRITE

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_takes("message", "context")
        if isgeneratorfunction(self.run):
            raise TypeError(f"{self.name} yields; a handler returns the body of its reply")
        if self.reduce is not None and (self.route != "all" or not callable(self.reduce)):
            raise TypeError('reduce is a function, and goes with route="all"')
        if self.route not in typing.get_args(Routing):
            raise ValueError(f"route must be key, all or any, and not {self.route!r}")


@dataclass(frozen=True)
class Function(Work):
    """Usable by name in a `collect` message."""


def _marked(function: F, work: Work) -> F:
    setattr(function, MARK, [*getattr(function, MARK, ()), work])
    return function


@overload
def adapter(function: F, /) -> F: ...
@overload
def adapter(
    *,
    name: str | None = None,
    type: str | None = None,
    reply: str | None = None,
    many: bool = False,
    batch: bool = False,
    fields: Sequence[str] | None = None,
) -> Callable[[F], F]: ...
def adapter(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    type: str | None = None,
    reply: str | None = None,
    many: bool = False,
    batch: bool = False,
    fields: Sequence[str] | None = None,
) -> F | Callable[[F], F]:
    """Adapts each event; or lists of them, Arrow batches, a `type` of message, or its `reply`."""
    asked = {Form.MESSAGE: type, Form.REPLY: reply, Form.EVENTS: many, Form.BATCH: batch}
    forms = [form for form, given in asked.items() if given] or [Form.EVENT]
    if len(forms) > 1 or (fields is not None and not batch):
        raise TypeError("give one of type, reply, many and batch; fields goes with batch")
    if function is not None and not callable(function):
        raise TypeError(f"write adapter(name={function!r}) or adapter(type={function!r})")

    def mark(run: F) -> F:
        columns = None if fields is None else tuple(fields)
        return _marked(run, Adapter(name or run.__name__, run, forms[0], type or reply, columns))

    return mark if function is None else mark(function)


def handler(
    type: str,
    *,
    route: Routing = "key",
    body: Any = None,
    reduce: Callable[[list[Any]], Any] | None = None,
    role: Role | str = Role.WRITE,
) -> Callable[[F], F]:
    """Handles a type of message: `function(message, context)` returns the reply's body."""
    if not isinstance(type, str):
        raise TypeError('a handler needs its type of message, as in @handler("visit.add")')
    return lambda run: _marked(run, Handler(type, run, route, body, reduce, Role(role)))


def function(run: F, /) -> F:
    """Makes a function usable by name as `map`, `collect`, `reduce` or `finalize`."""
    return _marked(run, Function(run.__name__, run))
