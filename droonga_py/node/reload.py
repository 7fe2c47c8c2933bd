"""Follows catalog.yaml."""

import logging
from functools import partial
from pathlib import Path

import trio

from droonga_py.catalog.checking import Checker
from droonga_py.catalog.file import read_bytes
from droonga_py.catalog.schema import DEFAULT_CATALOG, Catalog
from droonga_py.model.errors import CatalogError
from droonga_py.node.check import setup_for, setup_from_file
from droonga_py.node.node import RunningNode
from droonga_py.plugin.setup import Setup

logger = logging.getLogger(__name__)

# Reading the file, where notifications would do, also follows symlinks and network mounts.
_POLL_SECONDS = 0.25
_RETRY_POLLS = 20


class CatalogWatcher:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._applied: bytes | None = None

    def first_setup(self, stored: Catalog | None) -> tuple[Setup, str | None]:
        """What to start with, and the problem with the file if that is the stored catalog."""
        problem = None
        if self._path is not None:
            content = read_bytes(self._path)
            try:
                setup = setup_from_file(self._path, content)
                self._applied = content
                return setup, None
            except CatalogError as error:
                if stored is None:
                    raise
                problem = _refusal(error)
        setup = setup_for(stored or DEFAULT_CATALOG, Checker("the stored catalog"))
        if problem:
            logger.error("%s", problem)
        return setup, problem

    async def run(self, node: RunningNode, inputs: trio.Nursery) -> None:
        if self._path is None:
            return
        seen, unchanged = self._applied, 0
        while True:
            await trio.sleep(_POLL_SECONDS)
            try:
                content = read_bytes(self._path)
                unchanged = unchanged + 1 if content == seen else 0
                seen = content
                if content == self._applied:
                    node.catalog_problem = None
                # Seen twice, it is not half saved. A refused one may work once its cause is gone.
                elif unchanged % _RETRY_POLLS == 1:
                    check = partial(setup_from_file, self._path, content, node.setup.registry)
                    # A plugin that hangs while it loads must not keep the node from stopping.
                    setup = await trio.to_thread.run_sync(check, abandon_on_cancel=True)
                    await node.apply(setup, inputs)
                    self._applied, node.catalog_problem = content, None
                    logger.info("applied %s", self._path)
            except Exception as error:  # whatever a save holds, the node goes on
                if node.catalog_problem != (problem := _refusal(error)):
                    logger.error("%s", problem)
                node.catalog_problem = problem


def _refusal(error: Exception) -> str:
    return f"{error} (the last good catalog stays)"
