"""The envelope of messages and replies, and who sent them."""

import enum
import re
from typing import Annotated, Any, TypeVar

import msgspec

from droonga_py.model.errors import DroongaError, InvalidRequest, suggestion
from droonga_py.model.values import Record

MESSAGE_TAG = "droonga.message"

T = TypeVar("T")


class Role(enum.Enum):
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


class Caller(msgspec.Struct, frozen=True):
    """What an input knows about the other end of a connection."""

    host: str
    token: str | None = None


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
        if unknown := re.fullmatch(r"unknown field `(.*)`", problem):
            keys = [field.encode_name for field in msgspec.structs.fields(shape)]  # type: ignore[arg-type]
            problem += suggestion(unknown[1], keys)
        raise InvalidRequest(f"{what}: {problem}") from None
