"""Deletes, as log records: a nil record for a key, or the offsets that a query resolved to."""

import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from droonga_py.model.errors import InvalidRequest
from droonga_py.model.events import Batch
from droonga_py.model.values import pack, unpack
from droonga_py.shard.keyed import keyed_batch
from droonga_py.shard.shard import Shard
from droonga_py.shard.store import Store, Write

# How many of a shard's events are meant, and their offsets as tombstones.
Resolver = Callable[[Shard], Awaitable[tuple[int, bytes | None]]]


async def delete_keys(
    store: Store, name: str, keys: list[str], write: Write, receipt: bytes | None, *, dry_run: bool
) -> int:
    dataset = store.dataset(name)
    if dataset.settings.key is None:
        raise InvalidRequest(f"{name} has no key; delete its events by a query")
    by_shard = defaultdict(list)
    for key in dict.fromkeys(keys):
        by_shard[dataset.owner(key)].append(key)
    await store.wait_for_room(list(by_shard), patient=False, deleting=True)
    total = 0
    for shard, own in by_shard.items():
        count = None if dry_run else _first_count(shard, receipt)
        if count is None:
            present = [key for key in own if shard.get(key) is not None]
            count = len(present)
            if not dry_run and (present or receipt):
                batch = keyed_batch(name, present, [pack(None)] * count)
                store.append_to(shard, replace(batch, receipt=receipt, reply=pack(count)), write)
        write.include(shard, shard.end)
        total += count
    return total


async def erase(store: Store, shards: list[Shard], resolve: Resolver, receipt: bytes | None) -> int:
    """Each shard keeps its own count with the receipt, so a repeat finishes what was cut short."""
    await store.wait_for_room(shards, patient=False, deleting=True)
    total, write = 0, Write()
    for shard in shards:
        async with shard.erasing:
            if (count := _first_count(shard, receipt)) is None:
                # A record that changed after it was resolved would escape.
                with shard.holding() if shard.records else contextlib.nullcontext():
                    count, erases = await resolve(shard)
                    if erases or receipt:
                        batch = Batch([], b"", receipt, reply=pack(count))
                        store.append_to(shard, batch, write, erases=erases)
            write.include(shard, shard.end)
            total += count
    await write.committed()
    return total


def _first_count(shard: Shard, receipt: bytes | None) -> int | None:
    reply = shard.reply_for(receipt) if receipt else None
    return None if reply is None else int(unpack(reply))
