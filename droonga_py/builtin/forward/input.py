"""The `forward` input: a TCP listener, and the UDP heartbeat on the same port."""

import contextlib
import logging
import select
import socket

import trio

from droonga_py.builtin.forward.connection import Connection
from droonga_py.builtin.listening import Listen, address_of
from droonga_py.plugin import Caller, Input, InputContext, hookimpl

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 4096
_ACCEPT_SECONDS = 1
_DRAIN_SECONDS = 3
_HEARTBEAT = b"\0"


async def serve(settings: Listen, context: InputContext) -> None:
    with settings.bind() as bound:
        address = address_of(bound)
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(bound))
        connections: set[Connection] = set()
        async with trio.open_nursery() as clients:
            async with trio.open_nursery() as listeners:
                listeners.start_soon(_accept, listener, clients, connections, context)
                await listeners.start(_answer_heartbeats, bound)
                context.ready(address)
                await context.stopping.wait()
                with trio.move_on_after(_ACCEPT_SECONDS):
                    await _until_backlog_is_taken(bound)
                listeners.cancel_scope.cancel()
            await listener.aclose()
            for connection in connections:
                connection.stop(trio.current_time() + _DRAIN_SECONDS)


async def _until_backlog_is_taken(bound: socket.socket) -> None:
    """A client that is not accepted yet has already been allowed to send."""
    backlog = select.poll()
    backlog.register(bound, select.POLLIN)
    while backlog.poll(0):
        await trio.lowlevel.checkpoint()


async def _accept(
    listener: trio.SocketListener,
    clients: trio.Nursery,
    connections: set[Connection],
    context: InputContext,
) -> None:
    slots = trio.Semaphore(MAX_CONNECTIONS)

    async def attend(stream: trio.SocketStream, connection: Connection) -> None:
        try:
            async with stream:
                await connection.serve()
        except Exception:  # one client's failure is not the others'
            logger.exception("a forward connection failed")
        finally:
            connections.remove(connection)
            slots.release()

    while True:
        await slots.acquire()
        try:
            accepted, peer = await listener.socket.accept()
            stream = trio.SocketStream(accepted)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        except OSError as error:  # usually the limit on open files
            logger.warning("cannot accept a connection: %s", error)
            slots.release()
            await trio.sleep(0.5)
            continue
        connection = Connection(stream, Caller(peer[0]), context.node)
        connections.add(connection)
        clients.start_soon(attend, stream, connection)


async def _answer_heartbeats(
    beside: socket.socket, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    with trio.socket.socket(beside.family, socket.SOCK_DGRAM) as udp:
        try:
            await udp.bind(beside.getsockname())
        except OSError as error:
            logger.warning("no UDP heartbeats on %s: %s", address_of(beside), error)
            task_status.started()
            return
        task_status.started()
        while True:
            with contextlib.suppress(OSError):
                data, peer = await udp.recvfrom(16)
                if data == _HEARTBEAT:
                    await udp.sendto(_HEARTBEAT, peer)


@hookimpl
def droonga_inputs() -> list[Input[Listen]]:
    return [Input("forward", Listen, serve)]
