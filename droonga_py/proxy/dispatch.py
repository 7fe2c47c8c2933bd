"""The one path of a message: check it and its caller, adapt it, run it, and adapt its reply."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any

import msgspec
import trio

from droonga_py.model.errors import DroongaError, Timeout, UnknownType, suggestion
from droonga_py.model.messages import NODE, Message, Role, convert
from droonga_py.model.values import Record, pack
from droonga_py.plugin.api import Command, Node, Request
from droonga_py.plugin.blame import blame, first_cause
from droonga_py.plugin.setup import Setup
from droonga_py.plugin.work import Form
from droonga_py.proxy.access import Access
from droonga_py.proxy.calls import Calls
from droonga_py.proxy.claims import Claims
from droonga_py.proxy.jobs import Job, unfailed
from droonga_py.proxy.message_adapters import adapt_messages
from droonga_py.proxy.writing import Intake, RoutedWrite

logger = logging.getLogger(__name__)

_RUN_JOBS = 1024
_COMMIT_SECONDS = 30


class Dispatcher:
    def __init__(self, node: Node, access: Access, intake: Intake) -> None:
        self.access = access
        self._node = node
        self._intake = intake
        self._claims = Claims()

    @property
    def setup(self) -> Setup:
        return self._intake.version.workers.setup

    def is_command(self, type: str) -> bool:
        return type in self.setup.registry.commands

    async def run(self, job: Job) -> Any:
        await self.run_all([job])
        if job.error:
            raise job.error
        return job.result

    def runs(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """The jobs in stretches that can share one sync, before which none is answered."""
        commands = self.setup.registry.commands
        slow = {type for type, command in commands.items() if not command.pipelined}
        run: list[Job] = []
        for job in jobs:
            type = job.request.get("type") if isinstance(job.request, dict) else None
            alone = isinstance(type, str) and type in slow
            if run and (alone or len(run) == _RUN_JOBS):
                yield run
                run = []
            run.append(job)
            if alone:
                yield run
                run = []
        if run:
            yield run

    async def run_all(self, jobs: list[Job], *, internal: bool = False) -> None:
        """Gives each job its outcome. They take effect in order, and are on disk on return."""
        write = RoutedWrite(self._intake, patient=internal, internal=internal)
        for job in unfailed(jobs):
            try:
                self._admit(job)
            except DroongaError as error:
                job.error = error
        await adapt_messages(self._intake.version.workers, Form.MESSAGE, jobs)
        for (type, dataset), same in itertools.groupby(unfailed(jobs), _kind):
            await self._run_same(type, dataset, list(same), write)
        try:
            with trio.move_on_after(_COMMIT_SECONDS) as waited:
                await write.committed()
            if waited.cancelled_caught:
                raise Timeout(f"the write was not on disk after {_COMMIT_SECONDS} s")
        except DroongaError as error:
            for job in unfailed(jobs):
                job.error = error
        await adapt_messages(self._intake.version.workers, Form.REPLY, jobs)

    def _admit(self, job: Job) -> None:
        message = convert(job.request, Message, "the message")
        if message.token is not None:  # a plugin may log its message
            message = msgspec.structs.replace(message, token=None)
        if message.idempotency_key:
            job.key = pack(["message", message.idempotency_key])
        job.message = message
        setup = self.setup
        known = setup.registry.commands.get(message.type) or setup.handlers.get(message.type)
        self._check_dataset(job)
        self.access.check(job.caller, known.role if known else None)
        if known is None:
            raise self._unknown(message.type)
        if isinstance(known, Command) and not isinstance(message.body, dict | None):
            convert(message.body, known.body, "the body")  # raises, before an adapter trips on it

    def _check_dataset(self, job: Job) -> None:
        if (job.message.dataset or "").startswith("_"):
            self.access.check(job.caller, Role.ADMIN)

    def _unknown(self, type: str) -> UnknownType:
        types = [*self.setup.registry.commands, *self.setup.handlers]
        return UnknownType(f"unknown type {type!r}{suggestion(type, types)}")

    async def _run_same(
        self, type: str, dataset: str | None, jobs: list[Job], write: RoutedWrite
    ) -> None:
        try:
            if command := self.setup.registry.commands.get(type):
                for job in jobs:
                    await self._run_command(command, job, write)
            elif handler := self.setup.handlers.get(type):
                await Calls(self._intake, handler, dataset, write, self._query).run(
                    jobs, self._claims
                )
            else:  # the plugins were reloaded meanwhile
                raise self._unknown(type)
        except DroongaError as error:
            for job in jobs:
                job.error = error

    async def _run_command(self, command: Command[Any], job: Job, write: RoutedWrite) -> None:
        message = job.message
        try:  # checking the body can run a plugin's code too
            self._check_dataset(job)  # again, since an adapter may have changed it
            body = convert({} if message.body is None else message.body, command.body, "the body")
            with trio.move_on_after(body.timeout):
                if not command.pipelined:
                    await write.committed()
                request = Request(body, message, job.caller, self._node, job.key, write, job.shard)
                job.result = await command.run(request)
                return
            job.error = Timeout(
                f"the {message.type} took more than its timeout of {body.timeout:g} s"
            )
        except (Exception, SystemExit) as error:
            if isinstance(cause := first_cause(error), DroongaError):
                job.error = cause
            else:
                logger.exception("the command %s failed", message.type)
                job.error = blame(f"the command {message.type}", error)

    async def _query(self, type: str, dataset: str | None, body: Any, shard: str | None) -> Any:
        return await self.run(
            Job({"type": type, "dataset": dataset, "body": body}, NODE, shard=shard)
        )

    async def keep_failures(self, jobs: list[Job], *, internal: bool = False) -> None:
        write = RoutedWrite(self._intake, patient=True, internal=internal)
        for job in jobs:
            await write.divert([self._failure_record(job)], job.key and job.key + b"failed")
        await write.committed()

    def _failure_record(self, job: Job) -> Record:
        assert job.error is not None
        record: Record = {"name": job.error.name, "reason": str(job.error)}
        request, router = job.request, self._intake.version.router
        whole = job.is_kept_whole and isinstance(request, dict)
        if whole and router.keeps_whole(dataset=request.get("dataset")):
            record["request"] = self.access.without_secrets(request)
            # A replay runs as a writer, so it must not be open to a caller who was not one.
            if job.is_replayable and self.access.allows(job.caller, Role.WRITE):
                record["replay"] = {"key": job.key and job.key.hex()}
        return record


def _kind(job: Job) -> tuple[str, str | None]:
    return job.message.type, job.message.dataset
