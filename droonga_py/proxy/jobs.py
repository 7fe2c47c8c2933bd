"""A message on its way through the proxy."""

from dataclasses import dataclass
from typing import Any

from droonga_py.model.errors import DroongaError
from droonga_py.model.messages import Caller, Message
from droonga_py.plugin.work import Call

UNREAD = Message("")


@dataclass(slots=True, eq=False)
class Job:
    request: Any  # as it was sent
    caller: Caller
    key: bytes | None = None  # the same when it is sent again
    hops: int = 0
    spread: int = 1
    shard: str | None = None  # the only one that a query may ask
    message: Message = UNREAD
    result: Any = None
    error: DroongaError | None = None
    is_replayable: bool = True
    is_kept_whole: bool = True  # in `_errors`, unless its dataset says otherwise

    def __post_init__(self) -> None:
        token = self.request.get("token") if isinstance(self.request, dict) else None
        if token and isinstance(token, str):
            self.caller = Caller(self.caller.host, token, self.caller.role)

    def as_call(self) -> Call:
        message = self.message
        body = {} if message.body is None else message.body
        return Call(message.type, message.dataset, body, message.id, self.hops, self.spread)

    @property
    def outcome(self) -> Any:
        return self.error or self.result


def unfailed(jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if job.error is None]
