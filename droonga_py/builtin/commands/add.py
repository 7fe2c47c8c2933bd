"""`add`: store records in one dataset. One faulty record refuses them all."""

from typing import Any

from droonga_py.model.errors import Forbidden, InvalidRequest, TooLarge
from droonga_py.model.limits import EVENT_BYTES, MIB, TAG_BYTES
from droonga_py.model.values import Record
from droonga_py.plugin import Body, Command, Request, Role, batches_of, hookimpl, pack


class AddBody(Body, frozen=True):
    records: list[Any]
    tag: str | None = None


async def add(request: Request[AddBody]) -> Record:
    dataset, records = request.dataset, request.body.records
    request.node.dataset(dataset)  # raises for an unknown one, even when there are no records
    if dataset.startswith("_"):
        raise Forbidden(f"only the node itself writes to {dataset}")
    if len((request.body.tag or "").encode()) > TAG_BYTES:
        raise InvalidRequest(f"a tag has at most {TAG_BYTES} bytes")
    packed = list(map(pack, records))
    for number, record in enumerate(records):
        if not isinstance(record, dict | str):
            raise InvalidRequest(f"records[{number}] is neither a map nor a string")
        if len(packed[number]) > EVENT_BYTES:
            raise TooLarge(f"records[{number}] is larger than {EVENT_BYTES // MIB} MiB")
    write = request.write
    added, diverted = write.added, write.diverted
    for batch in batches_of(request.body.tag or dataset, packed, request.key):
        await write.add(dataset, batch)
    answer = {"added": write.added - added}
    return answer | {"diverted": write.diverted - diverted} if write.diverted > diverted else answer


@hookimpl
def droonga_commands() -> list[Command[AddBody]]:
    return [Command("add", AddBody, Role.WRITE, add, pipelined=True)]
