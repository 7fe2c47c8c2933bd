"""Lets a client that is still sending its body hear an early refusal."""

import contextlib

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGER_SECONDS = 10


def lingering(app: ASGIApp) -> ASGIApp:
    """Discards what `app` left unread. Hypercorn would wait for ever for someone to read it."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        body_ended = trio.Event()

        async def read() -> Message:
            message = await receive()
            if not message.get("more_body"):
                body_ended.set()
            return message

        async def discard() -> None:
            while (await read())["type"] == "http.request":
                pass

        async def send_unless_closing(message: Message) -> None:
            with contextlib.suppress(trio.BusyResourceError):
                await send(message)

        async def write(message: Message) -> None:
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if body_ended.is_set() or not is_last:
                await send_unless_closing(message)
                return
            async with trio.open_nursery() as nursery:
                nursery.start_soon(discard)
                await send_unless_closing({**message, "more_body": True})
                with trio.move_on_after(_LINGER_SECONDS):
                    await body_ended.wait()
                await send_unless_closing({"type": "http.response.body"})
                nursery.cancel_scope.cancel()

        await app(scope, read, write)

    return serve
