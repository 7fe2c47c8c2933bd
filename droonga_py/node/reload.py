"""Follows catalog.yaml and the plugins' files."""

import logging
from pathlib import Path

import trio

from droonga_py.catalog.checking import Checker
from droonga_py.catalog.edits import apply_edit
from droonga_py.catalog.file import read_bytes
from droonga_py.catalog.schema import DEFAULT_CATALOG, Catalog
from droonga_py.model.errors import CatalogError, DatasetHoldsData, PluginError
from droonga_py.node.check import BrokenPlugin, code_of, prepare, read_file
from droonga_py.node.node import RunningNode
from droonga_py.plugin.code import Code, read_code
from droonga_py.plugin.setup import Setup
from droonga_py.store.folder import State
from droonga_py.workers.pool import Pool

logger = logging.getLogger(__name__)

# Reading the files, where notifications would do, also follows symlinks and network mounts.
_POLL_SECONDS = 0.25
_RETRY_POLLS = 20


class Watcher:
    def __init__(self, path: Path | None, pool: Pool) -> None:
        self._path = path
        self._pool = pool
        self._content: bytes | None = None  # of the file, as last applied
        self._code: Code | None = None  # as last tried

    async def start(self, node: RunningNode, state: State) -> None:
        """Apply the file or, if that is faulty, the stored catalog."""
        stored = state.catalog or DEFAULT_CATALOG
        if self._path is not None:
            content = read_bytes(self._path)
            try:
                file = read_file(self._path, content)
                await self._begin(
                    node, apply_edit(stored, node.seen, file.catalog), file, file.catalog
                )
                self._content = content
                return
            except CatalogError as error:
                if state.catalog is None:
                    raise
                node.catalog_problem = _refusal(error)
        await self._begin(node, stored, Checker("the stored catalog"), node.seen)
        if node.catalog_problem:
            logger.error("%s", node.catalog_problem)

    async def _begin(
        self, node: RunningNode, catalog: Catalog, checker: Checker, seen: Catalog
    ) -> None:
        self._code = code_of(catalog, checker)
        await _switch(node, await prepare(self._pool, catalog, self._code, checker), seen, checker)

    async def run(self, node: RunningNode) -> None:
        last, unchanged = None, 0
        while True:
            await trio.sleep(_POLL_SECONDS)
            current = self._read_content(node), self._read_code(node)
            unchanged, last = unchanged + 1 if current == last else 0, current
            # Seen twice, a file is not half saved. A refused one may work once its cause is gone.
            if unchanged % _RETRY_POLLS != 1:
                continue
            if self._path and current[0] not in (None, self._content):
                try:
                    await self._apply(node, self._path, current[0] or b"")
                    continue
                except Exception as error:  # whatever a save holds, the node goes on
                    self._refuse(node, error)
            if current[1] is not None and current[1] != self._code:
                self._code = current[1]
                await self._reload_code(node)

    def _read_content(self, node: RunningNode) -> bytes | None:
        try:
            content = None if self._path is None else read_bytes(self._path)
        except CatalogError as error:
            self._refuse(node, error)
            return None
        if content == self._content:
            node.catalog_problem = None
        return content

    def _refuse(self, node: RunningNode, error: Exception) -> None:
        if node.catalog_problem != (problem := _refusal(error)):
            logger.error("%s", problem)
        node.catalog_problem = problem

    def _read_code(self, node: RunningNode) -> Code | None:
        try:
            return read_code(node.catalog.plugins)
        except PluginError:  # a folder can be missing for a moment, while it is replaced
            return None

    async def _apply(self, node: RunningNode, path: Path, content: bytes) -> None:
        file = read_file(path, content)
        async with node.changing:
            catalog = apply_edit(node.catalog, node.seen, file.catalog)
            setup, problems = await self._prepare(node, catalog, file)
            await _switch(node, setup, file.catalog, file)
        self._content, node.catalog_problem = content, None
        self._report(node, problems)
        logger.info("applied %s", self._path)

    async def _reload_code(self, node: RunningNode) -> None:
        try:
            async with node.changing:
                setup, problems = await self._prepare(node, node.catalog, Checker("the catalog"))
                await node.apply(setup, node.seen)
        except Exception as error:
            problems = [f"{error} (the old code of the plugins stays)"]
        self._report(node, problems)
        if not problems:
            logger.info("reloaded the plugins")

    async def _prepare(
        self, node: RunningNode, catalog: Catalog, checker: Checker
    ) -> tuple[Setup, list[str]]:
        """A plugin that fails to load keeps its old code, or stays out, and the rest applies."""
        code, old = code_of(catalog, checker), node.setup.bundle.code
        tried, problems = code, list[str]()
        while True:
            try:
                setup = await prepare(self._pool, catalog, code, checker, node.setup)
                self._code = tried
                return setup, problems
            except BrokenPlugin as error:
                if code.get(error.plugin) == old.get(error.plugin):
                    raise
                if error.plugin in old:
                    code = code | {error.plugin: old[error.plugin]}
                    problems.append(f"{error} (its old code stays)")
                else:
                    code = {file: source for file, source in code.items() if file != error.plugin}
                    problems.append(f"{error} (it stays out)")
            except CatalogError as error:
                raise CatalogError("; ".join([*problems, str(error)])) from None

    def _report(self, node: RunningNode, problems: list[str]) -> None:
        node.plugin_problem = "; ".join(problems) or None
        for problem in problems:
            logger.error("%s", problem)


async def _switch(node: RunningNode, setup: Setup, seen: Catalog, checker: Checker) -> None:
    try:
        await node.apply(setup, seen)
    except DatasetHoldsData as error:
        checker.refuse(("datasets", error.dataset), str(error))


def _refusal(error: Exception) -> str:
    return f"{error} (the last good catalog stays)"
