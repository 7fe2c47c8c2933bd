"""Messages whose replies go where `replyTo` says, as they do over the forward protocol."""

import re
from collections.abc import Awaitable, Callable

import msgspec
import trio

from droonga_py.model.address import Address, is_loopback, plain_host
from droonga_py.model.errors import DroongaError, Forbidden, InvalidRequest, suggestion
from droonga_py.model.limits import TAG_BYTES
from droonga_py.model.messages import MESSAGE_TAG, Caller, Role, reply
from droonga_py.model.values import Record
from droonga_py.plugin.api import Replier
from droonga_py.plugin.blame import blame
from droonga_py.proxy.dispatch import Dispatcher
from droonga_py.proxy.jobs import Job

_DELIVERY_SECONDS = 10
_REPLY_ADDRESS = re.compile(r"(.+:\d+)/(.+)")
_REPLY_TO_FORMS = "replyTo must be self, host:port/tag or the name of an output"

Sender = Callable[[Record], Awaitable[None]]


async def receive(dispatcher: Dispatcher, jobs: list[Job], to_self: Replier) -> None:
    """With nobody to tell, a failure is kept in `_errors`."""
    senders: dict[Job, Sender | None] = {}  # None for `self`
    for job in jobs:
        reply_to = job.request.get("replyTo") if isinstance(job.request, dict) else None
        if reply_to is not None:
            try:
                senders[job] = None if reply_to == "self" else _sender(dispatcher, job, reply_to)
            except DroongaError as error:
                job.error = error
    for run in dispatcher.runs(jobs):
        await dispatcher.run_all(run)
        untold = [job for job in run if job.error and job not in senders]
        answers = []
        for job in filter(senders.__contains__, run):
            answer = reply(job.request, job.outcome)
            if (send := senders[job]) is None:
                answers.append((job.request, answer))
                continue
            try:
                await send(answer)
            except DroongaError as error:
                job.error, job.is_replayable = error, False  # it may have taken effect
                untold.append(job)
        await dispatcher.keep_failures(untold)
        await to_self(answers)


def _sender(dispatcher: Dispatcher, job: Job, reply_to: object) -> Sender:
    setup, tag = dispatcher.setup, MESSAGE_TAG
    # A caller who may only send events must not get the node to open connections.
    dispatcher.access.check(job.caller, None)
    if not isinstance(reply_to, str) or len(reply_to) > TAG_BYTES:
        raise InvalidRequest(_REPLY_TO_FORMS)
    if addressed := _REPLY_ADDRESS.fullmatch(reply_to):
        output, tag = setup.registry.outputs["forward"], addressed[2]
        server = str(_own_address(addressed[1], job.caller))
        settings = msgspec.convert({"server": server}, output.settings)
    elif reply_to in setup.outputs:
        dispatcher.access.check(job.caller, Role.WRITE)
        output, settings = setup.outputs[reply_to]
    else:
        raise InvalidRequest(_REPLY_TO_FORMS + suggestion(reply_to, ["self", *setup.outputs]))

    async def send(answer: Record) -> None:
        try:
            with trio.fail_after(_DELIVERY_SECONDS):
                await output.send(settings, tag, [answer])
        except (Exception, SystemExit) as error:
            raise blame(f"sending the reply to {reply_to}", error) from None

    return send


def _own_address(text: str, caller: Caller) -> Address:
    """Names are not resolved, so that a message cannot aim the node at a third party."""
    try:
        host, port = Address.parse(text)
    except ValueError as error:
        raise InvalidRequest(f"replyTo: {error}") from None
    own = plain_host(caller.host)
    if host != own and not (host == "localhost" and is_loopback(own)):
        raise Forbidden(f"replyTo must be on the sender's own address, {own}")
    return Address(own, port)
