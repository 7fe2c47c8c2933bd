"""Messages about the node itself."""

from typing import Any

import msgspec

from droonga_py.model.values import Record
from droonga_py.plugin import Body, Command, Request, Role, hookimpl


async def status(request: Request[Body]) -> Record:
    await request.node.data.catch_up()
    return request.node.status()


async def flush(request: Request[Body]) -> bool:
    await request.node.flush()
    return True


async def fetch_catalog(request: Request[Body]) -> Any:
    return msgspec.to_builtins(request.node.catalog)


async def plugins(request: Request[Body]) -> Record:
    shown = ("plugin", "builtin", "kind", "name", "line", "about", "settings")
    offers = [{key: getattr(offer, key) for key in shown} for offer in request.node.offers]
    return {"plugins": offers, "problem": request.node.plugin_problem}


@hookimpl
def droonga_commands() -> list[Command[Body]]:
    return [
        Command("system.status", Body, Role.READ, status),
        Command("system.flush", Body, Role.ADMIN, flush),
        Command("system.plugins", Body, Role.ADMIN, plugins),
        Command("catalog.fetch", Body, Role.ADMIN, fetch_catalog),
    ]
