"""The `http` input: Hypercorn, serving the routes."""

import logging

import hypercorn.trio
from hypercorn.config import Config

from droonga_py.builtin.http.app import make_app
from droonga_py.builtin.listening import BACKLOG, Listen, address_of
from droonga_py.model.address import Address
from droonga_py.plugin import Input, InputContext, hookimpl


async def serve(settings: Listen, context: InputContext) -> None:
    bound = settings.bind()
    context.ready(address_of(bound))  # connections wait in the backlog until Hypercorn starts
    config = Config()
    config.bind = [f"fd://{bound.detach()}"]
    config.backlog = BACKLOG
    config.keep_alive_timeout = 60
    config.keep_alive_max_requests = 2**31
    config.max_app_queue_size = 2  # pieces of a body that are read ahead of the budget
    config.include_server_header = False
    config.errorlog = logging.getLogger("hypercorn")
    app = make_app(context.node, Address.parse(settings.listen).host)
    await hypercorn.trio.serve(app, config, shutdown_trigger=context.stopping.wait)  # type: ignore[arg-type]


@hookimpl
def droonga_inputs() -> list[Input[Listen]]:
    return [Input("http", Listen, serve)]
