"""Keeps a replaced file until every query that might read it has ended."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from droonga_py.store import files

logger = logging.getLogger(__name__)


class Pins:
    def __init__(self) -> None:
        self._active: set[object] = set()
        self._retired: dict[int, tuple[set[object], list[Path]]] = {}
        self.retirements = 0
        self.purged_at = 0  # the retirements before this one may hold deleted records

    @contextmanager
    def pinned(self) -> Iterator[None]:
        token = object()
        self._active.add(token)
        try:
            yield
        finally:
            self._active.remove(token)

    def retire(self, paths: Iterable[Path]) -> None:
        self._retired[self.retirements] = set(self._active), list(paths)
        self.retirements += 1

    def has_deleted(self, retirements: int) -> bool:
        """Whether the files of the first so many retirements are gone."""
        return next(iter(self._retired), retirements) >= retirements

    @property
    def holds_deleted(self) -> bool:
        return not self.has_deleted(self.purged_at)

    @property
    def has_retired(self) -> bool:
        return bool(self._retired)

    async def delete_unused(self) -> None:
        unused = [n for n, (pins, _) in self._retired.items() if not pins & self._active]
        if unused:
            await trio.to_thread.run_sync(delete, [p for n in unused for p in self._retired[n][1]])
        for number in unused:
            self._retired.pop(number, None)


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            files.remove(path)
        except OSError as error:
            logger.warning("%s stays until the next start: %s", path, error)
