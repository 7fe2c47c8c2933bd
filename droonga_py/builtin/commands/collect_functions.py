"""Shares a `collect` with functions among the plugin workers."""

from collections import deque
from typing import Any

import trio

from droonga_py.builtin.commands.selecting import selection_of
from droonga_py.model.errors import InvalidRequest, PluginError, WorkerLost, suggestion
from droonga_py.model.values import Record
from droonga_py.plugin import Request
from droonga_py.plugin.blame import first_cause
from droonga_py.plugin.progress import Progress
from droonga_py.query.plans import Selection
from droonga_py.runtime.map_reduce_job import REDUCERS, Job, Task, tasks_of


def check_functions(request: Request[Any], job: Job) -> None:
    for name in job.functions:
        if name not in (known := request.node.plugins.functions):
            choices = [*known, *(REDUCERS if name == job.reduce else ())]
            raise InvalidRequest(f"unknown function {name[:100]!r}{suggestion(name, choices)}")


async def map_reduce(request: Request[Any], job: Job) -> tuple[Any, Record]:
    """The result, and what the reply must say about shards that are missing from it."""
    node, selection, partial = request.node, selection_of(request), request.body.partial
    reading = node.data.reading(request.dataset, selection, partial=partial, shard=request.shard)
    with node.progress(request) as progress:
        async with reading as (views, missing):
            # With nothing to read there is still one task, which checks the query's patterns.
            tasks = tasks_of(views, selection, node.plugins.size) or [Task()]
            progress.total = sum(task.events for task in tasks)
            states = await _states(request, job, selection, deque(tasks), progress)
        result = await in_worker(request, "finish", job, states)
    return result, {"missing": missing} if partial else {}


async def _states(
    request: Request[Any], job: Job, selection: Selection, tasks: deque[Task], progress: Progress
) -> list[bytes]:
    """A lane takes its state from task to task, so the node holds no more than one a worker."""
    states: dict[int, bytes] = {}

    async def lane(number: int) -> None:
        while tasks:
            task, state = tasks.popleft(), states.get(number)
            states[number] = await in_worker(request, "advance", job, selection, task.views, state)
            progress.done += task.events

    try:
        async with trio.open_nursery() as nursery:
            for number in range(request.node.plugins.size):
                nursery.start_soon(lane, number)
    except ExceptionGroup as failures:
        raise first_cause(failures) from None
    return list(states.values())


async def in_worker(request: Request[Any], step: str, job: Job, *arguments: Any) -> Any:
    plugins = request.node.plugins
    offers = [plugins.functions[name] for name in job.functions if name in plugins.functions]
    try:
        return await plugins.call(f"droonga_py.runtime.map_reduce:{step}", job, *arguments)
    except WorkerLost as error:
        if not offers:
            raise
        raise PluginError(f"{' or '.join(map(str, offers))} ended its worker: {error}") from None
