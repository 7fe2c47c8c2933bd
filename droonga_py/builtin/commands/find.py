"""`find`: the record of each key."""

from typing import Annotated

import msgspec

from droonga_py.model.fields import Scalar, as_text
from droonga_py.model.values import Record
from droonga_py.plugin import Body, Command, Request, Role, hookimpl

Keys = Annotated[list[Scalar], msgspec.Meta(max_length=100_000)]


class FindBody(Body, frozen=True):
    keys: Keys


async def find(request: Request[FindBody]) -> Record:
    keys = list(map(as_text, request.body.keys))
    return {"records": await request.node.data.find(request.dataset, keys, request.write)}


@hookimpl
def droonga_commands() -> list[Command[FindBody]]:
    return [Command("find", FindBody, Role.READ, find, pipelined=True)]
