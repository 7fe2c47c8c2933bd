"""A `collect` whose result goes to a dataset."""

from typing import Any

from droonga_py.catalog.schema import Dataset
from droonga_py.model.errors import InvalidRequest, UnknownDataset
from droonga_py.model.values import Record
from droonga_py.plugin import Request, Role, Strict


class Out(Strict, frozen=True):
    dataset: str
    maintain: bool = False


def check(request: Request[Any], out: Out) -> None:
    request.node.authorize(request.caller, Role.WRITE)
    if out.maintain:
        raise InvalidRequest("out: this release does not support `maintain`")
    if out.dataset == request.dataset:
        raise InvalidRequest(f"out: {out.dataset} is the source, which a result cannot replace")
    try:
        existing = request.node.dataset(out.dataset)
    except UnknownDataset:
        return
    if not existing.derived:
        raise InvalidRequest(f"out: {out.dataset} was not made by `out`, so it is not replaced")


async def write(request: Request[Any], out: Out, keys: list[str], records: list[bytes]) -> Record:
    await request.node.define(out.dataset, Dataset(key="key", derived=True))
    check(request, out)  # somebody may have taken the name while the work ran
    await request.node.data.replace_records(out.dataset, keys, records)
    return {"dataset": out.dataset, "written": len(keys)}
