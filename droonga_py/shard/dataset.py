"""A dataset's shards: which one takes a batch, and which ones a query must ask."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from droonga_py.catalog.schema import Dataset
from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.events import Batch
from droonga_py.query.tree import Query, required_values
from droonga_py.shard.hashing import shard_of, split_by_hash
from droonga_py.shard.shard import Shard
from droonga_py.store.sources import SegmentRules


@dataclass(frozen=True)
class Generation:
    hash: str | None
    shards: list[Shard]


@dataclass(frozen=True)
class ShardedDataset:
    """New events go to the last generation. Earlier ones keep what they took, and still answer."""

    settings: Dataset
    generations: list[Generation]
    _turns: Iterator[int] = field(default_factory=itertools.count)

    @property
    def shards(self) -> list[Shard]:
        return [shard for generation in self.generations for shard in generation.shards]

    @property
    def rules(self) -> SegmentRules:
        settings = self.settings
        return SegmentRules(settings.partition.span, settings.text, settings.key is not None)

    def owner(self, key: str) -> Shard:
        shards = self.generations[-1].shards
        return shards[shard_of(key, len(shards))]

    def place(self, batch: Batch) -> list[tuple[Shard, Batch, bool]]:
        """Each shard's part of the batch. A resent batch is placed as it was the first time."""
        if batch.tags and (batch.keys is None) != (self.settings.key is None):
            raise ShardUnavailable("the dataset's key changed meanwhile; send again")
        generation = self._generation_for(batch.receipt)
        shards = generation.shards
        home = int.from_bytes(batch.receipt) % len(shards) if batch.receipt else self._turn(shards)
        if generation.hash is None or len(shards) == 1 or not batch.tags:
            return [(shards[home], batch, False)]
        parts = split_by_hash(batch, generation.hash, len(shards), home)
        return [(shards[number], part, strays) for number, part, strays in parts]

    def _turn(self, shards: list[Shard]) -> int:
        sound = [number for number, shard in enumerate(shards) if not shard.failure] or [0]
        return sound[next(self._turns) % len(sound)]

    def _generation_for(self, receipt: bytes | None) -> Generation:
        for generation in self.generations[:-1]:
            if receipt and any(shard.end_of(receipt) is not None for shard in generation.shards):
                return generation
        return self.generations[-1]

    def shards_for(self, query: Query) -> Iterator[Shard]:
        for generation in self.generations:
            values = required_values(query, generation.hash) if generation.hash else None
            owners = {shard_of(value, len(generation.shards)) for value in values or ()}
            for number, shard in enumerate(generation.shards):
                # A shard that failed to open cannot tell whether it has strays.
                if values is None or number in owners or shard.has_strays or shard.failure:
                    yield shard
