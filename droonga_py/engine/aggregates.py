"""The functions of `collect`. Each keeps a state for every group, and states can be merged."""

import abc
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from droonga_py.columns.column import Column, Kind, Numbers
from droonga_py.columns.frame import Frame
from droonga_py.engine.field_values import Labels, field_values
from droonga_py.engine.grouping import group, renumber
from droonga_py.engine.scalars import NUMERIC_KINDS, numbers_in
from droonga_py.query.plans import Aggregate


class State(abc.ABC):
    def __init__(self, aggregate: Aggregate, size: int) -> None:
        self.aggregate = aggregate
        self.size = size
        self.start()

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def add(self, frame: Frame, groups: Numbers) -> None:
        """Take in the rows of `frame`, each of which belongs to one of `groups`."""

    @abc.abstractmethod
    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        """Take in other states, each with the numbers that its groups have here."""

    @abc.abstractmethod
    def results(self) -> list[Any]: ...

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())

    def _values(
        self, frame: Frame, groups: Numbers, *, coded: bool = False
    ) -> Iterator[tuple[Kind, Column, Numbers]]:
        for kind, column in field_values(frame, str(self.aggregate.field), coded=coded):
            yield kind, column, groups if column.rows is None else groups[column.rows]

    def _numbers(self, frame: Frame, groups: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
        """Runs of the field's numbers, each all integers or all floats, and their groups."""
        for kind, column, owners in self._values(frame, groups):
            if kind in NUMERIC_KINDS:
                for positions, numbers in numbers_in(kind, column.values):
                    if len(numbers):
                        yield numbers, owners[positions]

    def _totals(self, groups: Numbers, weights: Numbers | None = None) -> Numbers:
        return np.bincount(groups, weights, self.size)


class Count(State):
    def start(self) -> None:
        self.counts = np.zeros(self.size, np.int64)

    def add(self, frame: Frame, groups: Numbers) -> None:
        if self.aggregate.field is None:
            self.counts += self._totals(groups)
            return
        for _, _, owners in self._values(frame, groups):
            self.counts += self._totals(owners)

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        for groups, other in parts:
            self.counts[groups] += other.counts

    def results(self) -> list[Any]:
        return list(self.counts.tolist())


class Sum(State):
    """Integers are summed apart from floats, exactly, however large."""

    def start(self) -> None:
        self.counts = np.zeros(self.size, np.int64)
        self.integers: Numbers = np.zeros(self.size, np.int64)
        self.floats = np.zeros(self.size)
        self.has_floats = np.zeros(self.size, np.bool_)

    def add(self, frame: Frame, groups: Numbers) -> None:
        for numbers, owners in self._numbers(frame, groups):
            counts = self._totals(owners)
            self.counts += counts
            if numbers.dtype.kind == "f":
                self.floats += self._totals(owners, numbers)
                self.has_floats |= counts > 0
            else:
                self._add_integers(owners, numbers)

    def _add_integers(self, groups: Numbers, numbers: Numbers) -> None:
        if _reach(self.integers) + _reach(numbers) * len(numbers) >= 2**63:
            self.integers = self.integers.astype(object, copy=False)
        np.add.at(self.integers, groups, numbers.astype(self.integers.dtype, copy=False))

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        for groups, other in parts:
            self.counts[groups] += other.counts
            self.floats[groups] += other.floats
            self.has_floats[groups] |= other.has_floats
            self._add_integers(groups, other.integers)

    def results(self) -> list[Any]:
        columns = (self.counts, self.integers, self.floats, self.has_floats)
        return [
            (whole + rest if mixed else whole) if count else None
            for count, whole, rest, mixed in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _reach(integers: Numbers) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


class Average(Sum):
    def results(self) -> list[Any]:
        totals = zip(super().results(), self.counts.tolist(), strict=True)
        return [total / count if count else None for total, count in totals]


class Extreme(State):
    """`min` and `max`. The few candidates are Python numbers, which compare exactly."""

    def start(self) -> None:
        self.best: Numbers = np.zeros(self.size, object)
        self.seen = np.zeros(self.size, np.bool_)
        self._choose = np.minimum if self.aggregate.function == "min" else np.maximum

    def add(self, frame: Frame, groups: Numbers) -> None:
        for numbers, owners in self._numbers(frame, groups):
            best = np.zeros(self.size, numbers.dtype)
            best[owners] = numbers
            self._choose.at(best, owners, numbers)
            present = np.flatnonzero(self._totals(owners))
            self._offer(present, best[present].astype(object))

    def _offer(self, groups: Numbers, candidates: Numbers) -> None:
        held = np.where(self.seen[groups], self.best[groups], candidates)
        self.best[groups] = self._choose(held, candidates)
        self.seen[groups] = True

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        for groups, other in parts:
            self._offer(groups[other.seen], other.best[other.seen])

    def results(self) -> list[Any]:
        return list(np.where(self.seen, self.best, np.array(None)).tolist())


class Deviation(State):
    """The sample standard deviation, from means and sums of squares about them (Chan et al.)."""

    def start(self) -> None:
        self.counts, self.means, self.squares = np.zeros((3, self.size))

    def add(self, frame: Frame, groups: Numbers) -> None:
        for numbers, owners in self._numbers(frame, groups):
            floats, counts = numbers.astype(np.float64), self._totals(owners)
            means = self._totals(owners, floats) / np.maximum(counts, 1)
            squares = self._totals(owners, (floats - means[owners]) ** 2)
            self._absorb(np.arange(self.size), counts, means, squares)

    def _absorb(self, groups: Numbers, counts: Numbers, means: Numbers, squares: Numbers) -> None:
        share = counts / np.maximum(self.counts[groups] + counts, 1)
        shift = means - self.means[groups]
        self.squares[groups] += squares + (shift * share) * (shift * self.counts[groups])
        self.means[groups] += shift * share
        self.counts[groups] += counts

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        for groups, other in parts:
            self._absorb(groups, other.counts, other.means, other.squares)

    def results(self) -> list[Any]:
        deviations = np.sqrt(self.squares / np.maximum(self.counts - 1, 1))
        return list(np.where(self.counts > 1, deviations, np.array(None)).tolist())


class Distinct(State):
    """Keeps every pair of a group and a value."""

    def start(self) -> None:
        self.groups: Numbers = np.zeros(0, np.intp)
        self.values: Labels | None = None

    def add(self, frame: Frame, groups: Numbers) -> None:
        leaves = self._values(frame, groups, coded=True)
        self._keep([(owners, Labels.of(kind, column.values)) for kind, column, owners in leaves])

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        self._keep(
            [(groups[other.groups], other.values) for groups, other in parts if other.values]
        )

    def _keep(self, pairs: list[tuple[Numbers, Labels]]) -> None:
        if pairs:
            owners = np.concatenate([owners for owners, _ in pairs])
            values = Labels.joined([values for _, values in pairs])
            columns = [(owners, self.size), (values.codes, len(values.labels))]
            _, (self.groups, codes) = group(len(owners), columns)
            self.values = values.with_codes(codes)

    def results(self) -> list[Any]:
        return list(self._totals(self.groups).tolist())


class Quantile(State):
    """Counts the numbers that share their first bits, and keeps the largest of each such bucket.

    The answer is therefore a real value, within 1/128 of the one at the exact rank.
    """

    _DROPPED_BITS = 52 - 7

    def start(self) -> None:
        self.groups: Numbers = np.zeros(0, np.intp)
        self.largest: Numbers = np.zeros(0)
        self.counts: Numbers = np.zeros(0, np.int64)

    def add(self, frame: Frame, groups: Numbers) -> None:
        runs = self._numbers(frame, groups)
        self._keep([self._bucketed(owners, n.astype(np.float64, copy=False)) for n, owners in runs])

    def merge(self, parts: list[tuple[Numbers, Self]]) -> None:
        self._keep([(groups[other.groups], other.largest, other.counts) for groups, other in parts])

    def _keep(self, parts: list[tuple[Numbers, Numbers, Numbers]]) -> None:
        if parts:
            joined = (np.concatenate(column) for column in zip(*parts, strict=True))
            self.groups, self.largest, self.counts = self._bucketed(*joined)

    def _bucketed(
        self, groups: Numbers, floats: Numbers, counts: Numbers | None = None
    ) -> tuple[Numbers, Numbers, Numbers]:
        buckets = floats.view(np.int64) >> self._DROPPED_BITS
        buckets -= buckets.min() if len(buckets) else 0
        width = int(buckets.max(initial=0)) + 1
        cells = groups * width
        cells += buckets
        if self.size * width <= len(cells):  # a table of every possible cell is small enough
            numbered = np.arange(self.size * width)
        else:
            cells, numbered = renumber(cells)
        largest = np.full(len(numbered), -np.inf)
        np.maximum.at(largest, cells, floats)
        totals = np.bincount(cells, counts, len(numbered)).astype(np.int64)
        used = np.flatnonzero(totals)
        return numbered[used] // width, largest[used], totals[used]

    def results(self) -> list[Any]:
        if not len(self.groups):
            return [None] * self.size
        order = np.lexsort((self.largest, self.groups))
        totals = self._totals(self.groups, self.counts)
        # Rounding first keeps 0.07 * 100 from counting as more than 7.
        ranks = np.maximum(np.ceil(np.round(self.aggregate.fraction * totals, 6)), 1)
        cells = np.searchsorted(np.cumsum(self.counts[order]), np.cumsum(totals) - totals + ranks)
        found = self.largest[order].take(cells, mode="clip")
        return list(np.where(totals > 0, found, np.array(None)).tolist())


_STATES: dict[str, type[State]] = {
    "count": Count,
    "sum": Sum,
    "avg": Average,
    "min": Extreme,
    "max": Extreme,
    "stddev": Deviation,
    "distinct": Distinct,
    "quantile": Quantile,
}


def empty_state(aggregate: Aggregate, size: int) -> State:
    return _STATES[aggregate.function](aggregate, size)
