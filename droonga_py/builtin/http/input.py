"""The `http` input: accepts connections, and has Hypercorn serve the routes on each."""

import logging
from functools import partial
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from droonga_py.builtin.http.app import make_app
from droonga_py.builtin.http.lingering import lingering
from droonga_py.builtin.listening import Listen, address_of
from droonga_py.model.address import Address
from droonga_py.plugin import Input, InputContext, hookimpl
from droonga_py.plugin.blame import first_cause

logger = logging.getLogger(__name__)

_DRAIN_SECONDS = 3


class _Connection(TCPServer):
    async def _read_data(self) -> None:
        # Hypercorn has no setting for this, and a malformed upgrade hangs its connection.
        self.protocol.protocol._check_protocol = _stay_on_http_1  # type: ignore[method-assign, union-attr]
        await super()._read_data()
        await self.idle_task.stop()  # or the socket stays open for a minute after its client left


async def _stay_on_http_1(event: object) -> None:
    pass


async def serve(settings: Listen, context: InputContext) -> None:
    """Hypercorn's own `serve` closes the port, and every connection, when one of them raises."""
    app: Any = lingering(make_app(context.node, Address.parse(settings.listen).host))
    config, shared = _config(), WorkerContext(max_requests=None)

    async def attend(stream: Any) -> None:
        try:
            await _Connection(ASGIWrapper(app), config, shared, {}, stream).run()
        except Exception as error:
            logger.warning("closing an HTTP connection: %.200r", first_cause(error))

    with settings.bind() as bound:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(bound))
        async with trio.open_nursery() as clients:
            async with trio.open_nursery() as accepting:
                accept = partial(trio.serve_listeners, handler_nursery=clients)
                await accepting.start(accept, attend, [listener])
                context.ready(address_of(bound))
                await context.stopping.wait()
                accepting.cancel_scope.cancel()
            bound.close()
            await shared.terminated.set()  # closes the idle connections
            clients.cancel_scope.relative_deadline = _DRAIN_SECONDS


def _config() -> Config:
    config = Config()
    config.keep_alive_timeout = 60
    config.keep_alive_max_requests = 2**31
    config.max_app_queue_size = 2  # pieces of a body that are read ahead of the budget
    config.include_server_header = False
    config.errorlog = logging.getLogger("hypercorn")
    return config


@hookimpl
def droonga_inputs() -> list[Input[Listen]]:
    return [Input("http", Listen, serve)]
