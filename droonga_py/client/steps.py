"""What a client's methods do, written once for threads and for trio.

Each is a generator that yields the conditions to wait for. Its driver throws in `Unreachable`
when patience runs out, and closes it if the caller is interrupted.
"""

import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from droonga_py.client.requests import Request
from droonga_py.client.session import Pending, Session
from droonga_py.client.wire import Chunk, Unreachable, failure, message_frame
from droonga_py.model.errors import DroongaError
from droonga_py.model.limits import MIB

T = TypeVar("T")
Steps = Generator[Callable[[], object], None, None]

TIMEOUT_S = 60.0
BUFFER_BYTES = 16 * MIB


def token_or_default(token: str | None) -> str | None:
    return (os.environ.get("DROONGA_TOKEN", "") if token is None else token).strip() or None


def check_open(session: Session) -> None:
    if session.is_closed:
        raise RuntimeError("the client is closed")


def connect(session: Session) -> Steps:
    enough = session.failures + len(session.addresses)
    session.wants_connection = session.has_news = True
    try:
        yield lambda: session.is_connected or session.failures >= enough
    finally:
        session.wants_connection = False
    if not session.is_connected:
        raise session.unreachable()


def emit_now(session: Session, tag: str, entry: bytes) -> bool:
    """The usual case, without the cost of a generator. False if it takes `emit`."""
    if session.is_closed or not session.has_room():
        return False
    session.emit(tag, entry, time.monotonic())
    return True


def emit(session: Session, tag: str, entry: bytes) -> Steps:
    yield session.has_room
    session.emit(tag, entry, time.monotonic())


def send_chunk(session: Session, chunk: Chunk) -> Steps:
    yield session.has_room
    session.submit([chunk], time.monotonic())


def flush(session: Session) -> Steps:
    session.submit((), time.monotonic())
    try:
        yield _answered(session, [one for one in session.unanswered.values() if one.events])
    except Unreachable as error:
        raise Unreachable(f"{error} (events without an ack: {session.unacked_events:,})") from None


def prepare(session: Session, request: Request[Any], token: str | None) -> Pending:
    """Encoding comes first, so that a faulty request stops a pipeline before any is sent."""
    id = next(session.ids)
    message = {"id": id, "type": request.type, "body": request.body, "replyTo": "self"}
    if request.dataset is not None:
        message["dataset"] = request.dataset
    if request.writes:
        message["idempotencyKey"] = request.idempotency_key or id
    if token:
        message["token"] = token
    return Pending(id, message_frame(message), work_s=request.work_s)


def exchange(session: Session, messages: Sequence[Pending]) -> Steps:
    session.submit(messages, time.monotonic())
    try:
        yield _answered(session, messages)
    except BaseException:
        session.withdraw(messages)
        raise


def outcomes(
    requests: Iterable[Request[T]], messages: Iterable[Pending], *, return_errors: bool
) -> list[Any]:
    """Each request's result, once all are answered."""
    results: list[T | DroongaError] = []
    for request, message in zip(requests, messages, strict=True):
        assert message.reply is not None
        status, body = message.reply["statusCode"], message.reply["body"]
        if status == 200:
            results.append(request.read(body))
        elif return_errors:
            results.append(failure(status, body))
        else:
            raise failure(status, body)
    return results


def _answered(session: Session, awaited: Sequence[Pending]) -> Callable[[], bool]:
    left = list(awaited)

    def all_answered() -> bool:
        while left and left[-1].id not in session.unanswered:
            left.pop()
        return not left

    return all_answered
