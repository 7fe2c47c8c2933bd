"""The envelope of messages and replies, and who sent them."""

import enum
import re
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args

import msgspec

from droonga_py.model.errors import DroongaError, InvalidRequest, suggestion
from droonga_py.model.values import Record

MESSAGE_TAG = "droonga.message"

_PROBLEM_CHARACTERS = 1000  # a problem quotes the input, which may be huge

T = TypeVar("T")


class Role(enum.Enum):
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


class Caller(msgspec.Struct, frozen=True):
    """What an input knows about the other end of a connection."""

    host: str
    token: str | None = None
    role: Role | None = None  # set only by the node, for messages that it sends itself

    def __repr__(self) -> str:  # without the token, since a plugin may log its request
        return f"Caller({self.host!r})"


NODE = Caller("the node", role=Role.ADMIN)  # of the messages that plugins send


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A base for message bodies and settings: a key that it does not declare is refused."""


class Message(Strict, frozen=True, rename="camel"):
    type: Annotated[str, msgspec.Meta(max_length=256)]
    id: str | int | None = None
    dataset: str | None = None
    body: Any = None
    reply_to: str | None = None
    idempotency_key: str | None = None
    token: str | None = None


def reply(request: Any, outcome: Any) -> Record:
    """The reply to `request`, valid or not, whose outcome is a body or a DroongaError."""
    sent = request if isinstance(request, dict) else {}
    failed = isinstance(outcome, DroongaError)
    return {
        "inReplyTo": sent.get("id"),
        "statusCode": outcome.status if failed else 200,
        "type": f"{sent['type']}.result" if isinstance(sent.get("type"), str) else "error",
        "body": outcome.body() if failed else outcome,
    }


def convert(value: Any, shape: type[T], what: str) -> T:
    """Check `value` against `shape`, raising an InvalidRequest that names the faulty key."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("Object contains unknown", "unknown")
    if unknown := re.fullmatch(r"unknown field `([^`]*)`(?: - at `([\w.]+)`)?", problem):
        keys = field_shapes(shape) or {}
        for step in unknown[2].split(".") if unknown[2] else ():
            keys = field_shapes(keys.get(step)) or {}
        problem += suggestion(unknown[1], keys)
    raise InvalidRequest(f"{what}: {problem[:_PROBLEM_CHARACTERS]}")


def field_shapes(shape: Any) -> dict[str, Any] | None:
    """The keys of a struct, or of an optional one, each with its shape; None for other shapes."""
    choices = get_args(shape) if isinstance(shape, UnionType) else (shape,)
    for choice in choices:
        if isinstance(choice, type) and issubclass(choice, msgspec.Struct):
            return {field.encode_name: field.type for field in msgspec.structs.fields(choice)}
    return None
