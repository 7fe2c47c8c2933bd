"""Keeps a replaced file until every query that might read it has ended."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class Pins:
    def __init__(self) -> None:
        self._active: set[object] = set()
        self._retired: list[tuple[set[object], list[Path]]] = []

    @contextmanager
    def pinned(self) -> Iterator[None]:
        token = object()
        self._active.add(token)
        try:
            yield
        finally:
            self._active.remove(token)

    def retire(self, paths: Iterable[Path]) -> None:
        self._retired.append((set(self._active), list(paths)))

    @property
    def has_retired(self) -> bool:
        return bool(self._retired)

    def take_unused(self) -> list[Path]:
        unused = [p for pins, paths in self._retired if not pins & self._active for p in paths]
        self._retired = [(pins, paths) for pins, paths in self._retired if pins & self._active]
        return unused
