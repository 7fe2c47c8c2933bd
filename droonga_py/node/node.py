"""The running node, as plugins see it."""

import logging
from importlib.metadata import version
from typing import Any

import trio

from droonga_py.catalog.schema import Catalog, Dataset
from droonga_py.model.messages import Caller, Role
from droonga_py.model.values import Record
from droonga_py.node.data import NodeData
from droonga_py.node.inputs import RunningInput, stop_all
from droonga_py.node.status import describe_dataset, disk_free_bytes, is_settled, store_problems
from droonga_py.plugin.budget import ReadBudget
from droonga_py.plugin.setup import Setup
from droonga_py.proxy.access import Access
from droonga_py.proxy.dispatch import Dispatcher
from droonga_py.proxy.router import Intake, RoutedWrite, Router
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.store import Store
from droonga_py.workers.pool import Pool

logger = logging.getLogger(__name__)


class RunningNode:
    def __init__(
        self, name: str, setup: Setup, access: Access, store: Store, keeper: Keeper, queries: Pool
    ) -> None:
        self.name = name
        self.setup = setup
        self.read_budget = ReadBudget()
        self.flag_inputs: list[RunningInput] = []
        self.catalog_inputs: list[RunningInput] = []
        self.catalog_problem: str | None = None
        self._access = access
        self._store = store
        self._keeper = keeper
        self.data = NodeData(store, keeper, queries)
        self._intake = Intake(store)
        self._dispatcher = Dispatcher(self, access, self._intake, lambda: self.setup)
        self._started_at = trio.current_time()
        self._version = version("droonga-py")

    async def apply(self, setup: Setup, nursery: trio.Nursery) -> None:
        """Switch to another catalog. If this raises, the last one stays."""
        await self._store.apply(setup.catalog)
        self.setup = setup
        self._intake.router = Router(setup.catalog, self._store.datasets)
        kept = [i for i in self.catalog_inputs if setup.inputs.get(i.name) == (i.kind, i.settings)]
        await stop_all([running for running in self.catalog_inputs if running not in kept])
        self.catalog_inputs = kept
        for name in setup.inputs.keys() - {running.name for running in kept}:
            running = RunningInput(name, *setup.inputs[name])
            self.catalog_inputs.append(running)
            await running.start(nursery, self)
            if running.problem:
                logger.error("%s", running.problem)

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
        return await self._dispatcher.run(request, caller, key)

    async def receive(self, request: Any, caller: Caller, key: bytes | None) -> Record | None:
        return await self._dispatcher.receive(request, caller, key)

    def authorize_events(self, caller: Caller) -> None:
        if self.uses_tokens:
            self._access.check(caller, Role.WRITE)

    async def flush(self) -> None:
        await self._keeper.flush()

    def problems(self) -> list[str]:
        inputs = (running.problem for running in (*self.flag_inputs, *self.catalog_inputs))
        known = (self.catalog_problem, *inputs, *self._keeper.problems.values())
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
            "problems": self.problems(),
            "datasets": {name: describe_dataset(one, self.name) for name, one in datasets.items()},
        }
