"""Finds an event that keeps a log file from being sealed, and moves it to `_errors`."""

from collections.abc import Sequence

import trio

from droonga_py.catalog.schema import ERRORS
from droonga_py.model.errors import DroongaError, Timeout
from droonga_py.model.events import ERROR_TAG, batches_of
from droonga_py.model.values import Record, pack
from droonga_py.shard.store import Store
from droonga_py.store import log
from droonga_py.store.sources import LogRange
from droonga_py.workers.pool import Pool

JOBS = "droonga_py.columns.jobs"
_TRY_SECONDS = 300


async def find_culprit(
    pool: Pool, ranges: list[LogRange], suspects: Sequence[int]
) -> tuple[int, DroongaError] | None:
    """Halve the offsets until one fails alone. None if the fault lies in no single event."""

    async def failure(offsets: Sequence[int]) -> DroongaError | None:
        try:
            with trio.fail_after(_TRY_SECONDS):
                await pool.call(f"{JOBS}:try_decoding", ranges, offsets)
        except trio.TooSlowError:
            return Timeout(f"decoding it took more than {_TRY_SECONDS} s")
        except DroongaError as error:
            return error
        return None

    if await failure([]) or not await failure(suspects):
        return None
    while len(suspects) > 1:
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = first if await failure(first) else second
    # A worker can die of something else at any step, so the verdict is tested from both sides.
    if await failure(suspects) and not await failure([]) and (error := await failure(suspects)):
        return suspects[0], error
    return None


async def divert_culprit(
    store: Store, ranges: list[LogRange], offset: int, error: DroongaError, *, whole: bool
) -> None:
    def read() -> tuple[str, bytes]:
        events = log.single_events(log.read(ranges))
        return next((h.tags[0][0], bytes(entry)) for h, entry in events if h.offset == offset)

    tag, entry = await trio.to_thread.run_sync(read)
    record: Record = {
        "name": "Unstorable",
        "reason": f"no worker can store it: {error}",
        "tag": tag,
    }
    if whole:
        record |= {"data": entry, "bytes": len(entry)}
    (batch,) = batches_of(ERROR_TAG, [pack(record)], pack(["culprit", ranges[0].log, offset]))
    # Past the limit on the backlog, which the stuck file may itself have filled.
    (errors,) = store.dataset(ERRORS).shards
    errors.check_writable()
    await errors.wait_committed(errors.append(batch))
