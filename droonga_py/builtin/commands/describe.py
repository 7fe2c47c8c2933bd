"""`dataset.describe`: a dataset's settings, its size, and the fields that it holds."""

import msgspec

from droonga_py.model.values import Record
from droonga_py.plugin import Body, Command, Request, Role, hookimpl
from droonga_py.query.plans import Selection


async def describe(request: Request[Body]) -> Record:
    name, node = request.dataset, request.node
    settings = msgspec.to_builtins(node.dataset(name))
    function = "droonga_py.engine.describe:describe"
    fields, _ = await node.data.scan(name, Selection(), function, None, partial=False)
    return {"name": name, "settings": settings, **node.data.size(name), **fields}


@hookimpl
def droonga_commands() -> list[Command[Body]]:
    return [Command("dataset.describe", Body, Role.ADMIN, describe)]
