"""The `forward` output: sends records to a Fluentd-style server, each as one event."""

import time
from collections.abc import Iterable

import trio

from droonga_py.model.address import Address
from droonga_py.model.values import Record
from droonga_py.plugin import Output, Strict, hookimpl, pack


class Server(Strict, frozen=True):
    server: str

    def __post_init__(self) -> None:
        Address.parse(self.server)


async def send(settings: Server, tag: str, records: Iterable[Record]) -> None:
    async with await trio.open_tcp_stream(*Address.parse(settings.server)) as stream:
        await stream.send_all(b"".join(pack([tag, int(time.time()), record]) for record in records))


@hookimpl
def droonga_outputs() -> list[Output[Server]]:
    return [Output("forward", Server, send)]
