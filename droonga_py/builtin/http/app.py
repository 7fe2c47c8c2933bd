"""The HTTP routes."""

import io
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from droonga_py.builtin.http.bodies import read_events
from droonga_py.builtin.http.guard import check_origin
from droonga_py.model.errors import (
    DroongaError,
    InvalidRequest,
    PluginError,
    Timeout,
    TooLarge,
)
from droonga_py.model.json_input import JSON_BYTES, from_json
from droonga_py.model.limits import FRAME_BYTES, KIB, MIB, TAG_BYTES
from droonga_py.model.messages import MESSAGE_TAG, reply
from droonga_py.model.values import Record, to_json
from droonga_py.plugin import Caller, Node, pack
from droonga_py.plugin.budget import Account

T = TypeVar("T")

_INLINE_BYTES = 64 * KIB
_BODY_SECONDS = 300
_WRITE_SECONDS = 120
_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}


class Routes:
    def __init__(self, node: Node, listen_host: str) -> None:
        self._node = node
        self._listen_host = listen_host
        self._readers = trio.CapacityLimiter(2)

    async def health(self, http: Request) -> Response:
        try:
            self._admit(http)
        except DroongaError as error:
            return _failure(None, error)
        return _json({"status": "ok"})

    async def messages(self, http: Request) -> Response:
        request = None
        try:
            caller = self._admit(http)
            with self._node.read_budget.account() as account:
                request = await self._decoded(
                    await _read_body(http, account, JSON_BYTES), from_json
                )
                if isinstance(request, dict) and request.get("replyTo") not in (None, "self"):
                    raise InvalidRequest("over HTTP the response is the reply; replyTo is self")
                outcome = await _while_connected(http, lambda: self._node.run(request, caller))
        except DroongaError as error:
            return _failure(request, error)
        try:
            return _json(reply(request, outcome))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            return _failure(request, PluginError(f"the reply cannot be encoded: {error}"))

    async def events(self, http: Request) -> Response:
        try:
            self._node.authorize_events(self._admit(http))
            tag = http.path_params["tag"]
            if not tag or tag == MESSAGE_TAG or len(tag.encode()) > TAG_BYTES:
                raise InvalidRequest(f"a tag has 1 to {TAG_BYTES} bytes, and is not {MESSAGE_TAG}")
            with self._node.read_budget.account() as account:
                body = await _read_body(http, account, FRAME_BYTES)
                with trio.move_on_after(_WRITE_SECONDS):
                    return _json(await self._store(http, tag, body))
            raise Timeout(f"storing the events took more than {_WRITE_SECONDS} s")
        except DroongaError as error:
            return _failure(None, error)

    async def _store(self, http: Request, tag: str, body: bytes) -> Record:
        named = http.headers.get("idempotency-key")
        key = pack(["http", tag, named]) if named else None
        content_type = http.headers.get("content-type", "")
        parts = await self._decoded(body, lambda data: read_events(data, content_type, tag, key))
        write = self._node.write()
        for part in parts:
            await write.ingest(part)
        await write.committed()
        return {"added": write.added, "diverted": write.diverted}

    async def _decoded(self, body: bytes, decode: Callable[[bytes], T]) -> T:
        """A large body is decoded in a thread, so that the node goes on serving."""
        if len(body) <= _INLINE_BYTES:
            return decode(body)
        return await trio.to_thread.run_sync(decode, body, limiter=self._readers)

    def _admit(self, http: Request) -> Caller:
        check_origin(http, uses_tokens=self._node.uses_tokens, listen_host=self._listen_host)
        scheme, _, token = http.headers.get("authorization", "").partition(" ")
        token = token.encode("latin-1").decode(errors="replace")  # Starlette reads it as Latin-1
        host = http.client.host if http.client else ""
        return Caller(host, token.strip() if scheme.lower() == "bearer" else None)


def make_app(node: Node, listen_host: str) -> Starlette:
    routes = Routes(node, listen_host)
    app = Starlette(
        routes=[
            Route("/messages", routes.messages, methods=["POST"]),
            Route("/events/{tag:path}", routes.events, methods=["POST"]),
            Route("/health", routes.health),
        ],
        exception_handlers={HTTPException: _no_such_route},
    )
    app.router.redirect_slashes = False  # few log shippers follow a redirect, or report one
    return app


async def _no_such_route(_: Request, error: Exception) -> Response:
    failure = InvalidRequest("the routes are POST /messages, POST /events/<tag> and GET /health")
    failure.status = getattr(error, "status_code", 404)
    return _failure(None, failure)


async def _read_body(http: Request, account: Account, limit: int) -> bytes:
    too_large = TooLarge(f"the body is larger than {limit // MIB} MiB")
    if int(http.headers.get("content-length", 0)) > limit:
        raise too_large
    if (encoding := http.headers.get("content-encoding", "identity")) != "identity":
        raise InvalidRequest(f"the body must not be compressed, and it is {encoding[:20]}")
    body = io.BytesIO()  # gives up its bytes without a copy
    with trio.move_on_after(_BODY_SECONDS):
        while (part := await account.receive(http.receive))["type"] == "http.request":
            body.write(part.get("body", b""))
            if body.tell() > limit:
                raise too_large
            if not part.get("more_body"):
                return body.getvalue()
            await account.hold(body.tell())
        raise InvalidRequest("the connection closed before the body ended")
    raise Timeout(f"the body took more than {_BODY_SECONDS} s to arrive")


async def _while_connected(http: Request, run: Callable[[], Awaitable[Any]]) -> Any:
    """The outcome of `run`, which is cancelled if the client gives up."""
    outcome: Any = InvalidRequest("the client went away")
    async with trio.open_nursery() as nursery:

        async def watch() -> None:
            await http.receive()
            nursery.cancel_scope.cancel()

        nursery.start_soon(watch)
        try:
            outcome = await run()
        except DroongaError as error:
            outcome = error
        nursery.cancel_scope.cancel()
    if isinstance(outcome, DroongaError):
        raise outcome
    return outcome


def _failure(request: Any, error: DroongaError) -> Response:
    response = _json(reply(request, error), error.status)
    if error.status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def _json(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, _HEADERS, "application/json")
