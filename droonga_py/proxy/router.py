"""Finds where events go, by their tags."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Raw

from droonga_py.catalog.routes import compile_pattern
from droonga_py.catalog.schema import SYSTEM_DATASETS, Catalog, Route
from droonga_py.model.events import Batch, Follow

_REMEMBERED_TAGS = 16_384  # tags are unbounded: Docker's are container ids


@dataclass(frozen=True)
class Target:
    """Routes that treat events alike share a target, so that those events stay in order."""

    dataset: str
    route: int | None = None  # set if it has adapters
    follow: Follow | None = None


class Router:
    """The routes of one version of the catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self.datasets = catalog.datasets | SYSTEM_DATASETS
        self._routes = [
            (compile_pattern(r.match), r, Target(r.dataset, n if r.adapters else None, r.handle))
            for n, r in enumerate(catalog.routes)
        ]
        self._find = functools.lru_cache(_REMEMBERED_TAGS)(self._first_route)

    def _first_route(self, tag: str) -> tuple[Route | None, Target | None]:
        fitting = ((route, target) for matches, route, target in self._routes if matches(tag))
        return next(fitting, (None, None))

    def split(self, batch: Batch) -> Iterator[tuple[Target | None, Batch]]:
        """Each target's part of the batch; None's is what no route matches."""
        targets = {tag: self.target_of(tag) for tag in {tag for tag, _ in batch.tags}}
        numbers = {target: n for n, target in enumerate(dict.fromkeys(targets.values()))}
        if len(numbers) == 1:
            yield next(iter(numbers)), batch
            return
        number_of = {tag: numbers[target] for tag, target in targets.items()}
        parts: defaultdict[int, tuple[list[str], list[Raw]]] = defaultdict(lambda: ([], []))
        for tag, entry in zip(batch.each_tag(), batch.split(), strict=True):
            tags, entries = parts[number_of[tag]]
            tags.append(tag)
            entries.append(entry)
        yield from ((targets[part[0][0]], batch.holding(*part)) for part in parts.values())

    def target_of(self, tag: str) -> Target | None:
        return self._find(tag)[1]

    def keeps_whole(self, tag: str = "", dataset: object = None) -> bool:
        """Whether `_errors` may hold the data of what failed on its way here."""
        route = self._find(tag)[0] if tag else None
        name = route.dataset if route else dataset
        settings = (route, self.datasets.get(name) if isinstance(name, str) else None)
        return all(one is None or one.on_error == "whole" for one in settings)
