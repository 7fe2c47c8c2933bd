"""Sends batches through their adapters, in workers that may die on the way."""

from droonga_py.model.errors import DroongaError, PluginError, WorkerLost
from droonga_py.model.events import Batch
from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.results import Adapted, Rejected
from droonga_py.proxy.plugins import RUNTIME, PluginWorkers

_MAX_DEATHS = 24  # for one batch, whose remaining suspects are then all rejected
_PARTS = 32  # many, since each death can take the seconds of a hang


class Adaptation:
    """When a worker dies, the batch is split until the event at fault is alone."""

    def __init__(
        self, workers: PluginWorkers, dataset: str, route: int | None, passed: tuple[str, ...]
    ) -> None:
        self._workers = workers
        self._chain = (dataset, route, passed)
        self._passed = passed
        self._deaths = 0
        self._running = ""
        self._failure: DroongaError | None = None

    async def run(self, batch: Batch) -> Adapted:
        if self._failure and self._deaths >= _MAX_DEATHS:
            return self._rejected(batch, self._failure)
        is_retry = self._deaths > 0  # the first death can be a kill from outside
        try:
            return await self._attempt(batch, trace=is_retry)
        except WorkerLost as lost:
            self._deaths += 1
            if is_retry:
                self._failure = self._blame(lost)
                if batch.count == 1:
                    return self._rejected(batch, self._failure)
        return await self._run_in_parts(batch)

    async def _run_in_parts(self, batch: Batch) -> Adapted:
        tags, entries, size = list(batch.each_tag()), batch.split(), batch.count // _PARTS + 1
        parts = [
            await self.run(batch.holding(tags[at : at + size], entries[at : at + size]))
            for at in range(0, batch.count, size)
        ]
        joined = batch.holding(
            [tag for part in parts for tag in part.batch.each_tag()],
            [part.batch.entries for part in parts],
        )
        rejected = [one for part in parts for one in part.rejected]
        return Adapted(joined, rejected, max((part.passed for part in parts), key=len, default=()))

    async def _attempt(self, batch: Batch, *, trace: bool) -> Adapted:
        async def answer(question: str, name: str) -> None:
            self._running = name if question == "entering" else ""

        self._running = ""
        function = f"{RUNTIME}.adapting:adapt_events"
        adapted: Adapted = await self._workers.call(
            function, batch, *self._chain, trace, answer=answer
        )
        return adapted

    def _blame(self, lost: WorkerLost) -> DroongaError:
        if (adapter := self._workers.setup.adapters.get(self._running)) is None:
            raise lost
        return death_of(adapter, lost)

    def _rejected(self, batch: Batch, error: DroongaError) -> Adapted:
        events = zip(batch.each_tag(), batch.split(), strict=True)
        # What earlier adapters made of these events died too, so a replay runs those again.
        rejected = [Rejected(self._passed, error, tag, bytes(entry)) for tag, entry in events]
        return Adapted(batch.holding([], []), rejected)


def death_of(culprit: Offer | str, lost: WorkerLost) -> DroongaError:
    return PluginError(
        f"{culprit} ended its process, or hung where it could not be stopped: {lost}"
    )
