"""The running node, as plugins see it."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
import trio

from droonga_py.catalog.checking import Checker
from droonga_py.catalog.schema import DEFAULT_CATALOG, Catalog, Dataset
from droonga_py.model.errors import InvalidRequest
from droonga_py.model.messages import Caller, Role
from droonga_py.model.values import Record
from droonga_py.node.check import prepare
from droonga_py.node.data import NodeData
from droonga_py.node.inputs import RunningInput, stop_all
from droonga_py.node.status import describe_dataset, disk_free_bytes, is_settled, store_problems
from droonga_py.plugin.api import Replier, Request
from droonga_py.plugin.budget import ReadBudget
from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.progress import Progress
from droonga_py.plugin.setup import Setup
from droonga_py.proxy.access import Access
from droonga_py.proxy.courier import Courier
from droonga_py.proxy.dispatch import Dispatcher
from droonga_py.proxy.jobs import Job
from droonga_py.proxy.plugins import PluginWorkers
from droonga_py.proxy.replies import receive
from droonga_py.proxy.router import Router
from droonga_py.proxy.writing import Intake, RoutedWrite, Version
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.store import Store
from droonga_py.workers.pool import Pool

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pools:
    queries: Pool
    calls: Pool  # adapters and handlers, which writers wait for
    functions: Pool  # map and reduce, which may take minutes


class RunningNode:
    """Serves once a first Setup has been applied."""

    def __init__(
        self,
        name: str,
        access: Access,
        store: Store,
        keeper: Keeper,
        pools: Pools,
        tasks: trio.Nursery,
    ) -> None:
        self.name = name
        self.read_budget = ReadBudget()
        self.flag_inputs: list[RunningInput] = []
        self.catalog_inputs: list[RunningInput] = []
        self.catalog_problem: str | None = None
        self.plugin_problem: str | None = None
        self.changing = trio.Lock()  # held from reading the catalog to applying a change to it
        self._access = access
        self._store = store
        self._keeper = keeper
        self._pools = pools
        self.data = NodeData(store, keeper, pools.queries)
        self._tasks = tasks
        self._intake = Intake(store)
        self._dispatcher = Dispatcher(self, access, self._intake)
        self.courier = Courier(self._intake, self._dispatcher)
        self._running: set[Progress] = set()
        self._started_at = trio.current_time()
        self._version = version("droonga-py")

    async def apply(self, setup: Setup, seen: Catalog, *, drop: str | None = None) -> None:
        """Switch to another catalog or other plugins. If this raises, the last ones stay."""
        with trio.CancelScope(shield=True):  # the store and the proxy must not come to differ
            if drop is None:
                await self._store.apply(setup.catalog, seen)
            else:
                await self._store.drop(drop, setup.catalog)
            self._intake.version = Version(
                Router(setup.catalog), PluginWorkers(self._pools.calls, setup)
            )
        await self._match_inputs(setup)

    async def change_catalog(
        self, change: Callable[[Catalog], Catalog], origin: str, *, drop: str | None = None
    ) -> None:
        async with self.changing:
            if (catalog := change(self.catalog)) != self.catalog:
                code, checker = self.setup.bundle.code, Checker(origin)
                setup = await prepare(self._pools.calls, catalog, code, checker, self.setup)
                await self.apply(setup, self.seen, drop=drop)

    async def define(self, name: str, dataset: Dataset) -> None:
        Checker("out").dataset_name(name)
        if name in self._store.state.layouts and name not in self.catalog.datasets:
            raise InvalidRequest(f"{name} is out of service, but still holds its data")
        await self.change_catalog(
            lambda old: msgspec.structs.replace(old, datasets={name: dataset} | old.datasets), "out"
        )

    async def _match_inputs(self, setup: Setup) -> None:
        kept = [i for i in self.catalog_inputs if setup.inputs.get(i.name) == (i.kind, i.settings)]
        await stop_all([running for running in self.catalog_inputs if running not in kept])
        self.catalog_inputs = kept
        for name in setup.inputs.keys() - {running.name for running in kept}:
            running = RunningInput(name, *setup.inputs[name])
            self.catalog_inputs.append(running)
            await running.start(self._tasks, self)
            if running.problem:
                logger.error("%s", running.problem)

    @property
    def setup(self) -> Setup:
        return self._intake.version.workers.setup

    @property
    def seen(self) -> Catalog:
        """The catalog file, as it was when last applied."""
        return self._store.state.seen or DEFAULT_CATALOG

    @property
    def plugins(self) -> PluginWorkers:
        return PluginWorkers(self._pools.functions, self.setup)

    @property
    def offers(self) -> list[Offer]:
        return self.setup.offers

    @property
    def catalog(self) -> Catalog:
        return self.setup.catalog

    @property
    def uses_tokens(self) -> bool:
        return self._access.uses_tokens

    def dataset(self, name: str) -> Dataset:
        return self._store.dataset(name).settings

    def write(self, *, patient: bool = False) -> RoutedWrite:
        return RoutedWrite(self._intake, patient=patient)

    async def run(self, request: Any, caller: Caller, key: bytes | None = None) -> Any:
        return await self._dispatcher.run(Job(request, caller, key))

    async def receive(
        self, requests: list[tuple[Any, bytes | None]], caller: Caller, to_self: Replier
    ) -> None:
        await receive(self._dispatcher, [Job(one, caller, key) for one, key in requests], to_self)

    @contextlib.contextmanager
    def progress(self, request: Request[Any]) -> Iterator[Progress]:
        progress = Progress(request.message.id, request.message.type, request.message.dataset)
        self._running.add(progress)
        try:
            yield progress
        finally:
            self._running.remove(progress)

    def authorize(self, caller: Caller, role: Role) -> None:
        self._access.check(caller, role)

    def authorize_events(self, caller: Caller) -> None:
        if self.uses_tokens:
            self._access.check(caller, Role.WRITE)

    async def flush(self) -> None:
        await self._store.changed.until(lambda: not self._store.has_outgoing)
        await self._keeper.flush()

    def problems(self) -> list[str]:
        inputs = (running.problem for running in (*self.flag_inputs, *self.catalog_inputs))
        known = (
            self.catalog_problem,
            self.plugin_problem,
            self.courier.problem,
            *inputs,
            *self._keeper.problems.values(),
        )
        return [*filter(None, known), *store_problems(self._store)]

    def status(self) -> Record:
        inputs = {running.name: running for running in self.flag_inputs}
        for running in self.catalog_inputs:  # the catalog may use a flag's name
            inputs[f"inputs.{running.name}" if running.name in inputs else running.name] = running
        own = {
            "status": "active",
            "version": self._version,
            "uptime_s": round(trio.current_time() - self._started_at, 1),
            "disk_free_bytes": disk_free_bytes(self._store),
            "listening": {name: str(one.address) for name, one in inputs.items() if one.address},
        }
        datasets = self._store.datasets
        return {
            "nodes": {self.name: own},
            "settled": is_settled(self._store),
            "idle": self._keeper.is_idle(),
            "diverted": self._intake.diverted,
            "running": list(map(msgspec.structs.asdict, self._running)),
            "problems": self.problems(),
            "datasets": {name: describe_dataset(one, self.name) for name, one in datasets.items()},
        }
