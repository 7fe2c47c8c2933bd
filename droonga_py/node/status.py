"""The parts of the reply to `system.status` that describe stored data."""

from collections.abc import Iterator

from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.values import Record
from droonga_py.shard.dataset import ShardedDataset
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store


def size_of(dataset: ShardedDataset) -> Record:
    return {
        "events": sum(shard.events for shard in dataset.shards),
        "bytes": sum(shard.disk_bytes for shard in dataset.shards),
    }


def describe_dataset(dataset: ShardedDataset, node: str) -> Record:
    described: Record = {
        **size_of(dataset),
        "shards": [_describe_shard(shard, node) for shard in dataset.generations[-1].shards],
    }
    if earlier := _earlier_shards(dataset):
        described["earlier_shards"] = [_describe_shard(shard, node) for shard in earlier]
    return described


def _earlier_shards(dataset: ShardedDataset) -> list[Shard]:
    shards = (shard for generation in dataset.generations[:-1] for shard in generation.shards)
    return [shard for shard in shards if shard.events or shard.failure]


def _describe_shard(shard: Shard, node: str) -> Record:
    return {
        "id": shard.id,
        "primary": None if shard.failure else node,
        "in_sync": [] if shard.failure else [node],
        "epoch": shard.ledger.progress.epoch,
        "events": shard.events,
        "bytes": shard.disk_bytes,
        "segments": len(shard.ledger.segments),
        "unsealed_events": sum(file.events for file in shard.files),
    }


def disk_free_bytes(store: Store) -> int | None:
    try:
        return store.folder.space()[0]
    except ShardUnavailable:  # which is among the problems
        return None


def is_settled(store: Store) -> bool:
    misplaced = any(map(_earlier_shards, store.datasets.values()))
    unsettled = any(
        shard.failure or shard.ledger.progress.purged < shard.deleted
        for _, shard in store.each_shard()
    )
    return not (misplaced or unsettled or store.is_dropping or store.pins.holds_deleted)


def store_problems(store: Store) -> Iterator[str]:
    for check in (store.check_space, *(shard.check_writable for _, shard in store.each_shard())):
        try:
            check()
        except ShardUnavailable as error:
            yield str(error)
