"""Which shards a dataset has once its settings change."""

from collections.abc import Sequence
from pathlib import Path

from droonga_py.catalog.schema import Dataset
from droonga_py.model.errors import DatasetHoldsData
from droonga_py.shard.shard import Shard, create_shard
from droonga_py.store.folder import Layout


def must_start_afresh(
    name: str, layout: Layout, settings: Dataset, shards: Sequence[Shard]
) -> bool:
    """A key has one place, so keyed shards cannot stand beside others. Raises if they hold data."""
    if layout.key != settings.key:
        old, new = (repr(key) if key else "none" for key in (layout.key, settings.key))
        change = f"key cannot change from {old} to {new}"
    elif layout.key and len(layout.shards) != settings.partition.shards:
        change = f"shards cannot change from {len(layout.shards)} to {settings.partition.shards}"
    else:
        return False
    if not all(shard.is_empty for shard in shards):
        raise DatasetHoldsData(
            f"the dataset {name} holds data, so its {change}; use another name, or dataset.drop",
            name,
        )
    return True


def with_layout(parent: Path, layouts: list[Layout], settings: Dataset) -> list[Layout]:
    """`layouts`, ending in the one that `settings` asks for. An earlier one may come back."""
    count, key = settings.partition.shards, settings.key
    field = (key or settings.partition.hash) if count > 1 else None
    fitting = [old for old in layouts if (old.hash, len(old.shards)) == (field, count)]
    if not fitting:
        shards = tuple(create_shard(parent, keyed=key is not None) for _ in range(count))
        fitting = [Layout(field, shards, key)]
    return [old for old in layouts if old not in fitting] + fitting
