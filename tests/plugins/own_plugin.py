"""A user's plugin, with a command, an input and an output. The tests copy it to a node."""

import json

import trio

from droonga_py.plugin import (
    Address,
    Body,
    Command,
    Input,
    InvalidRequest,
    Output,
    Role,
    Strict,
    batches_of,
    hookimpl,
    pack,
)


class Act(Body, frozen=True):
    how: str

    def __post_init__(self):
        if self.how == "fail early":
            raise KeyError(self.how)


def divide():
    return 1 / 0


async def act(request):
    match request.body.how:
        case "raise":
            return divide()
        case "exit":
            raise SystemExit(3)
        case "refuse":
            async with trio.open_nursery():
                raise InvalidRequest("not today")
        case "hang":
            await trio.sleep_forever()
        case "object":
            return object()
        case "write":
            return await request.call("add", {"records": [{}]})
    return {"request": repr(request)}


class Lines(Strict, frozen=True):
    tag: str


async def serve_lines(settings, context):
    """Each piece that a client sends becomes an event, and is answered once it is stored."""

    async def attend(stream):
        async for data in stream:
            write = context.node.write()
            for batch in batches_of(settings.tag, [pack(data.decode())], None):
                await write.ingest(batch)
            await write.committed()
            await stream.send_all(b"ok")

    if settings.tag == "broken":
        raise OSError("no such device")
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, attend, listeners)
        context.ready(Address(*listeners[0].socket.getsockname()))
        await context.stopping.wait()
        nursery.cancel_scope.cancel()


class File(Strict, frozen=True):
    path: str


async def write_file(settings, tag, records):
    await trio.Path(settings.path).write_text(json.dumps(list(records)))


@hookimpl
def droonga_commands():
    return [Command("act", Act, Role.READ, act)]


@hookimpl
def droonga_inputs():
    # A new function on each call, as a plugin that closes over its state would give.
    return [Input("lines", Lines, lambda settings, context: serve_lines(settings, context))]


@hookimpl
def droonga_outputs():
    return [Output("file", File, write_file)]
