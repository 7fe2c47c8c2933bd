"""What a catalog holds. Constructing any part checks it."""

import re
from typing import Annotated, Any, Literal

import msgspec

from droonga_py.catalog.routes import compile_pattern
from droonga_py.model.events import Follow
from droonga_py.model.fields import TAG, TIME
from droonga_py.model.messages import Strict
from droonga_py.model.times import parse_duration

ERRORS = "_errors"
MAX_SHARDS = 256

OnError = Literal["whole", "reason"]


class Fault(ValueError):
    """A fault in one key of the part being constructed."""

    def __init__(self, key: str, problem: object) -> None:
        super().__init__(f"{key}: {problem}")


def _check_field(key: str, name: str) -> None:
    if name in (TAG, TIME) or not re.fullmatch(r'[^"\\\x00-\x1f]{1,128}', name):
        raise Fault(key, f"{name!r} is not the name of a field in the records")


class Partition(Strict, frozen=True, omit_defaults=True):
    time: str | None = None
    hash: str | None = None
    shards: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)] = 1

    def __post_init__(self) -> None:
        try:
            self.span  # noqa: B018  # parsing is the check
        except ValueError as error:
            raise Fault("time", error) from None
        if self.hash is not None:
            _check_field("hash", self.hash)

    @property
    def span(self) -> int | None:
        return None if self.time is None else parse_duration(self.time)


# An adapter's name, or its name and its settings.
AdapterEntry = str | Annotated[dict[str, Any], msgspec.Meta(min_length=1, max_length=1)]


class Dataset(Strict, frozen=True, omit_defaults=True):
    partition: Partition = Partition()
    mirrors: int = 0
    text: Annotated[tuple[str, ...], msgspec.Meta(max_length=32)] = ("message", "msg", "log")
    on_error: OnError = "whole"
    key: str | None = None  # makes it a keyed dataset
    adapters: tuple[AdapterEntry, ...] = ()
    derived: bool = False  # made by the `out` of a collect, which may replace it

    def __post_init__(self) -> None:
        if self.key is not None:
            _check_field("key", self.key)
            if self.partition.time or self.partition.hash not in (None, self.key):
                raise Fault("partition", "a keyed dataset is partitioned by its key alone")
        if self.mirrors:
            raise Fault("mirrors", "a node on its own keeps one copy, so this must be 0")
        if not all(self.text):
            raise Fault("text", "a field's name cannot be empty")


class Route(Strict, frozen=True, omit_defaults=True):
    match: str
    dataset: str
    on_error: OnError = "whole"
    adapters: tuple[AdapterEntry, ...] = ()
    handle: Follow | None = None

    def __post_init__(self) -> None:
        try:
            compile_pattern(self.match)
        except ValueError as error:
            raise Fault("match", error) from None


class Catalog(Strict, frozen=True):
    plugins: list[str] = []  # noqa: RUF012  # msgspec copies these defaults
    datasets: dict[str, Dataset] = {}  # noqa: RUF012
    routes: list[Route] = []  # noqa: RUF012
    inputs: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    outputs: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    settings: dict[str, Any] = {}  # noqa: RUF012  # of adapters, handlers and functions, by name


# Refused by name: a user who wrote `retention` is relying on it.
UNSUPPORTED_KEYS = {Dataset: ("retention",)}

DEFAULT_CATALOG = Catalog(
    datasets={"logs": Dataset(Partition(time="1d"))}, routes=[Route("**", "logs")]
)
SYSTEM_DATASETS = {ERRORS: Dataset(Partition(time="1d"), text=("reason",))}
