"""Sends batches through their adapters, in workers that may die on the way."""

from droonga_py.model.errors import DroongaError, PluginError, WorkerLost
from droonga_py.model.events import Batch
from droonga_py.plugin.bundle import Offer
from droonga_py.plugin.results import Adapted, Rejected
from droonga_py.proxy.plugins import RUNTIME, PluginWorkers

_MAX_DEATHS = 24  # for one batch, whose remaining suspects are then all rejected


class Adaptation:
    """When a worker dies, the batch is halved until the event at fault is alone."""

    def __init__(
        self, workers: PluginWorkers, dataset: str, route: int | None, resume: str | None
    ) -> None:
        self._workers = workers
        self._chain = (dataset, route, resume)
        self._deaths = 0
        self._running = ""

    async def run(self, batch: Batch) -> Adapted:
        try:
            return await self._attempt(batch, trace=False)
        except WorkerLost:
            self._deaths += 1
        if batch.count == 1 or self._deaths > _MAX_DEATHS:
            try:  # once more, since a worker can also be killed from outside
                return await self._attempt(batch, trace=True)
            except WorkerLost as error:
                return self._rejected(batch, error)
        tags, entries, half = list(batch.each_tag()), batch.split(), batch.count // 2
        first = await self.run(batch.holding(tags[:half], entries[:half]))
        second = await self.run(batch.holding(tags[half:], entries[half:]))
        tags = [*first.batch.each_tag(), *second.batch.each_tag()]
        joined = batch.holding(tags, [first.batch.entries, second.batch.entries])
        return Adapted(joined, first.rejected + second.rejected)

    async def _attempt(self, batch: Batch, *, trace: bool) -> Adapted:
        async def answer(question: str, name: str) -> None:
            self._running = name if question == "entering" else ""

        function = f"{RUNTIME}.adapting:adapt_events"
        adapted: Adapted = await self._workers.call(
            function, batch, *self._chain, trace, answer=answer
        )
        return adapted

    def _rejected(self, batch: Batch, lost: WorkerLost) -> Adapted:
        if (adapter := self._workers.setup.adapters.get(self._running)) is None:
            raise lost
        error, events = death_of(adapter, lost), zip(batch.each_tag(), batch.split(), strict=True)
        # What earlier adapters made of these events died too, so a replay starts from the first.
        rejected = [Rejected("", error, tag, bytes(entry)) for tag, entry in events]
        return Adapted(batch.holding([], []), rejected)


def death_of(culprit: Offer | str, lost: WorkerLost) -> DroongaError:
    return PluginError(
        f"{culprit} ended its process, or hung where it could not be stopped: {lost}"
    )
