"""Sends messages and their replies through the adapters for their types."""

from typing import Any

import msgspec
import trio

from droonga_py.model.errors import DroongaError, Timeout, WorkerLost
from droonga_py.model.messages import NODE
from droonga_py.model.values import unpack
from droonga_py.plugin.work import Form, Reply
from droonga_py.proxy.adapting import death_of
from droonga_py.proxy.jobs import Job, unfailed
from droonga_py.proxy.plugins import RUNTIME, PluginWorkers

_WAIT_SECONDS = 30


async def adapt_messages(workers: PluginWorkers, form: Form, jobs: list[Job]) -> None:
    """Only clients' messages are adapted: a handler that sends one may be holding a worker."""
    adapted = workers.setup.adapted
    jobs = [j for j in unfailed(jobs) if (form, j.message.type) in adapted and j.caller is not NODE]
    if not jobs:
        return
    for job, result in zip(jobs, await _results(workers, form, jobs), strict=True):
        if isinstance(result, DroongaError):
            job.error = result
            job.is_replayable = form is Form.MESSAGE  # the other has taken effect
        elif form is Form.REPLY:
            job.result = unpack(result[1])
        else:
            job.message = msgspec.structs.replace(
                job.message, dataset=result[0], body=unpack(result[1])
            )


async def _results(workers: PluginWorkers, form: Form, jobs: list[Job]) -> list[Any]:
    subjects = [
        job.as_call() if form is Form.MESSAGE else Reply(job.as_call(), job.result) for job in jobs
    ]
    results: list[Any] = []
    is_wary = False  # once a worker has died, they go one by one
    while rest := subjects[len(results) : len(results) + 1 if is_wary else None]:
        try:
            with trio.fail_after(_WAIT_SECONDS):
                results += await workers.call(f"{RUNTIME}.messages:adapt_messages", form, rest)
        except WorkerLost as lost:
            if is_wary:
                kind = form, jobs[len(results)].message.type
                suspects = (
                    a for a in workers.setup.adapters.values() if (a.form, a.adapts) == kind
                )
                results.append(death_of(" or ".join(map(str, suspects)), lost))
            is_wary = True
        except trio.TooSlowError:
            late = Timeout(f"adapting the message took more than {_WAIT_SECONDS} s")
            results += [late] * (len(jobs) - len(results))
        except DroongaError as error:
            results += [error] * len(rest)
    return results
