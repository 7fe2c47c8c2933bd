"""An example plugin: the message `top` gives the commonest values of a field.

{"type": "top", "dataset": "logs", "body": {"field": "service", "query": "status:>=500"}}
"""

from typing import Any

from droonga_py.plugin import Body, Command, Request, Role, hookimpl


class Top(Body, frozen=True):
    field: str
    query: str = "*"
    limit: int = 5


async def top(request: Request[Top]) -> dict[str, Any]:
    body = request.body
    answer = await request.call(
        "collect",
        {
            "query": body.query,
            "collect": {"by": [body.field], "values": {"_events": "count()"}},
            "finalize": {"sort": ["-_events"], "limit": body.limit},
        },
    )
    return {"top": [[row[body.field], row["_events"]] for row in answer["rows"]]}


@hookimpl
def droonga_commands() -> list[Command[Top]]:
    return [Command("top", Top, Role.READ, top)]
