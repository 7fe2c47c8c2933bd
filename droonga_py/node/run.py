"""Starts a node, runs it until a signal, and stops it without losing what it took."""

import contextlib
import gc
import logging
import os
import resource
import signal
from collections.abc import AsyncIterator, Sequence

import trio

from droonga_py.builtin.listening import Listen
from droonga_py.model.errors import DroongaError, StartupError
from droonga_py.model.messages import Role
from droonga_py.node.inputs import RunningInput, stop_all
from droonga_py.node.node import Pools, RunningNode
from droonga_py.node.reload import Watcher
from droonga_py.node.settings import Settings
from droonga_py.node.status import store_problems
from droonga_py.plugin.blame import first_cause
from droonga_py.proxy.access import Access
from droonga_py.proxy.plugins import MODULES
from droonga_py.shard.culprits import JOBS
from droonga_py.shard.keeper import Keeper
from droonga_py.shard.store import Store
from droonga_py.store.folder import DataFolder, open_folder
from droonga_py.workers.pool import BACKGROUND_NICENESS, Pool

logger = logging.getLogger(__name__)

_ENGINE = ("droonga_py.engine.search", "droonga_py.engine.collect")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_DRAIN_SECONDS = 10
_OPEN_FILES = 65_536


def serve(settings: Settings) -> None:
    """Raises a DroongaError if the node cannot start."""
    if os.environ.get("DROONGA_SHARED_KEY"):
        raise StartupError("DROONGA_SHARED_KEY is set, but this release has no forward handshake")
    _allow_open_files()
    with open_folder(settings.data) as folder:
        try:
            trio.run(_run, settings, folder)
        except* DroongaError as group:
            raise first_cause(group) from None


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _access() -> Access:
    given = {role: os.environ.get(f"DROONGA_{role.name}_TOKEN") for role in Role}
    # A secret read from a file often ends in a newline, which no header could carry.
    tokens = {role: token.strip() for role, token in given.items() if token is not None}
    if empty := [role.name for role, token in tokens.items() if not token]:
        # A secret that failed to expand must not leave the node open.
        raise StartupError(f"DROONGA_{empty[0]}_TOKEN is empty; give it a value, or unset it")
    return Access(tokens)


async def _run(settings: Settings, folder: DataFolder) -> None:
    for number in _STOP_SIGNALS:  # or trio would deliver a repeated one at the end, and kill us
        signal.signal(number, signal.SIG_IGN)
    with trio.open_signal_receiver(*_STOP_SIGNALS) as signals:
        async with _running_node(settings, folder) as node:
            listening = ", ".join(f"{one.name} on {one.address}" for one in node.flag_inputs)
            logger.info("node %s is ready: %s, data in %s", node.name, listening, settings.data)
            gc.freeze()
            gc.set_threshold(50_000)  # a run of messages makes many objects, and few cycles
            await anext(signals)
            logger.info("stopping")


@contextlib.asynccontextmanager
async def _running_node(settings: Settings, folder: DataFolder) -> AsyncIterator[RunningNode]:
    access = _access()
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    workers = min(max(cores, 2), 8)
    async with contextlib.AsyncExitStack() as stack:

        async def pool(size: int, modules: Sequence[str], niceness: int, kept: int = 0) -> Pool:
            return await stack.enter_async_context(
                Pool(size, modules, niceness=niceness, kept=kept).running()
            )

        pools = Pools(
            queries=await pool(max(workers // 2, 2), _ENGINE, niceness=0, kept=1),
            calls=await pool(workers + 2, MODULES, niceness=0),  # spares, since a call may hang
            functions=await pool(workers, MODULES, niceness=2),
        )
        jobs = await pool(workers, [JOBS], niceness=BACKGROUND_NICENESS)
        shards = stack.enter_context(contextlib.ExitStack())  # closed once their tasks have ended
        tasks = await stack.enter_async_context(trio.open_nursery())
        store = shards.enter_context(contextlib.closing(Store(folder, tasks)))
        keeper = Keeper(store, jobs, merges=workers // 2)
        node = RunningNode(settings.name, access, store, keeper, pools, tasks)
        watcher = Watcher(settings.catalog, pools.calls)
        await watcher.start(node, store.state)
        await _start_flag_inputs(node, settings, tasks)
        tasks.start_soon(keeper.run)
        tasks.start_soon(_log_store_problems, store)
        async with trio.open_nursery() as background:
            background.start_soon(watcher.run, node)
            background.start_soon(node.courier.run)
            yield node
            background.cancel_scope.cancel()
        await stop_all([*node.flag_inputs, *node.catalog_inputs])
        with trio.move_on_after(_DRAIN_SECONDS) as draining:
            await store.drain()
        if draining.cancelled_caught:
            logger.error("some events that were never acknowledged could not be written")
        tasks.cancel_scope.cancel()


async def _start_flag_inputs(node: RunningNode, settings: Settings, tasks: trio.Nursery) -> None:
    for name, address in (("forward", settings.forward), ("http", settings.http)):
        running = RunningInput(name, node.setup.registry.inputs[name], Listen(str(address)))
        node.flag_inputs.append(running)
        await running.start(tasks, node)
        if running.problem:
            raise StartupError(running.problem)


async def _log_store_problems(store: Store) -> None:
    known = set(store_problems(store))
    while True:
        await trio.sleep(1)
        current = set(store_problems(store))
        for problem in current - known:
            logger.error("%s", problem)
        if known and not current:
            logger.info("writes have resumed")
        known = current
