"""DDL: datasets that are made by message, beside those of catalog.yaml."""

from typing import Any

import msgspec

from droonga_py.catalog.checking import Checker
from droonga_py.catalog.schema import Catalog, Dataset
from droonga_py.model.errors import Conflict, Forbidden, InvalidRequest
from droonga_py.model.values import Record
from droonga_py.plugin import Body, Command, Request, Role, hookimpl


class Entry(Body, frozen=True, forbid_unknown_fields=False):
    """Checked as a part of the catalog, which gives the same messages as the file does."""


def _entry(request: Request[Any]) -> Record:
    return {key: value for key, value in (request.message.body or {}).items() if key != "timeout"}


def _with(catalog: Catalog, name: str, dataset: Dataset) -> Catalog:
    return msgspec.structs.replace(catalog, datasets=catalog.datasets | {name: dataset})


def _existing(request: Request[Any]) -> Dataset:
    dataset = request.node.dataset(request.dataset)
    if request.dataset.startswith("_"):
        raise Forbidden(f"{request.dataset} is the node's own")
    return dataset


async def create(request: Request[Entry]) -> bool:
    name = request.dataset
    dataset = Checker("dataset.create").dataset(name, _entry(request))

    def change(catalog: Catalog) -> Catalog:
        if catalog.datasets.get(name, dataset) != dataset:  # the same again is a retry
            raise Conflict(f"the dataset {name!r} exists with other settings; use dataset.alter")
        return _with(catalog, name, dataset)

    await request.node.change_catalog(change, "dataset.create")
    return True


async def alter(request: Request[Entry]) -> bool:
    """The keys that are given replace the dataset's own. Null gives one its default."""

    def change(catalog: Catalog) -> Catalog:
        old = _existing(request)
        entry = msgspec.to_builtins(msgspec.structs.replace(old, derived=False)) | _entry(request)
        new = Checker("dataset.alter").dataset(request.dataset, entry)
        return _with(catalog, request.dataset, msgspec.structs.replace(new, derived=old.derived))

    await request.node.change_catalog(change, "dataset.alter")
    return True


async def drop(request: Request[Body]) -> bool:
    """Deletes the dataset and its data."""
    name = request.dataset

    def change(catalog: Catalog) -> Catalog:
        _existing(request)
        for route in catalog.routes:
            if name in (route.dataset, route.handle and route.handle.dataset):
                raise InvalidRequest(
                    f"the route for {route.match!r} names {name}; remove that first"
                )
        kept = {other: dataset for other, dataset in catalog.datasets.items() if other != name}
        return msgspec.structs.replace(catalog, datasets=kept)

    await request.node.change_catalog(change, "dataset.drop", drop=name)
    return True


async def list_datasets(request: Request[Body]) -> Record:
    return {"datasets": msgspec.to_builtins(request.node.catalog.datasets)}


@hookimpl
def droonga_commands() -> list[Command[Any]]:
    return [
        Command("dataset.create", Entry, Role.ADMIN, create),
        Command("dataset.alter", Entry, Role.ADMIN, alter),
        Command("dataset.drop", Body, Role.ADMIN, drop),
        Command("dataset.list", Body, Role.ADMIN, list_datasets),
    ]
