"""The one path of a message: check the envelope, the caller and the body, run it, and reply."""

import logging
import re
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from droonga_py.model.address import Address, is_loopback, plain_host
from droonga_py.model.errors import (
    DroongaError,
    Forbidden,
    InvalidRequest,
    Timeout,
    UnknownType,
    suggestion,
)
from droonga_py.model.limits import TAG_BYTES
from droonga_py.model.messages import MESSAGE_TAG, Caller, Message, Role, convert, reply
from droonga_py.model.values import Record, pack
from droonga_py.plugin.api import Node, Request
from droonga_py.plugin.blame import blame, first_cause
from droonga_py.plugin.setup import Setup
from droonga_py.proxy.access import Access
from droonga_py.proxy.router import Intake, RoutedWrite

logger = logging.getLogger(__name__)

_DELIVERY_SECONDS = 10
_REPLY_ADDRESS = re.compile(r"(.+:\d+)/(.+)")
_REPLY_TO_FORMS = "replyTo must be self, host:port/tag or the name of an output"


class Dispatcher:
    def __init__(
        self, node: Node, access: Access, intake: Intake, setup: Callable[[], Setup]
    ) -> None:
        self._node = node
        self._access = access
        self._intake = intake
        self._setup = setup

    async def run(self, request: Any, caller: Caller, key: bytes | None) -> Any:
        message = convert(request, Message, "the message")
        caller = _with_token(caller, request)
        message = msgspec.structs.replace(message, token=None)  # a plugin may log its message
        commands = self._setup().registry.commands
        command = commands.get(message.type)
        is_system = (message.dataset or "").startswith("_")
        self._access.check(caller, Role.ADMIN if is_system else command.role if command else None)
        if command is None:
            raise UnknownType(f"unknown type {message.type!r}{suggestion(message.type, commands)}")
        if message.idempotency_key:
            key = pack(["message", message.idempotency_key])
        try:  # checking the body can run a plugin's code too
            body = convert({} if message.body is None else message.body, command.body, "the body")
            with trio.move_on_after(body.timeout):
                return await command.run(Request(body, message, caller, self._node, key))
        except (Exception, SystemExit) as error:
            if isinstance(cause := first_cause(error), DroongaError):
                raise cause from None
            logger.exception("the command %s failed", message.type)
            raise blame(f"the command {message.type}", error) from None
        raise Timeout(f"the {message.type} took more than its timeout of {body.timeout:g} s")

    async def receive(self, request: Any, caller: Caller, key: bytes | None) -> Record | None:
        """With nobody to tell, a failure is kept in `_errors`."""
        reply_to = request.get("replyTo") if isinstance(request, dict) else None
        try:
            if reply_to is None:
                await self.run(request, caller, key)
            elif reply_to == "self":
                return await self._answer(request, caller, key)
            else:
                await self._answer_elsewhere(request, caller, key)
        except DroongaError as error:
            await self._keep_failure(request, error, key)
        return None

    async def _answer(self, request: Any, caller: Caller, key: bytes | None) -> Record:
        try:
            return reply(request, await self.run(request, caller, key))
        except DroongaError as error:
            return reply(request, error)

    async def _answer_elsewhere(self, request: Any, caller: Caller, key: bytes | None) -> None:
        reply_to, tag, setup = request["replyTo"], MESSAGE_TAG, self._setup()
        # A caller who may only send events must not get the node to open connections.
        self._access.check(_with_token(caller, request), None)
        if not isinstance(reply_to, str) or len(reply_to) > TAG_BYTES:
            raise InvalidRequest(_REPLY_TO_FORMS)
        if addressed := _REPLY_ADDRESS.fullmatch(reply_to):
            output, tag = setup.registry.outputs["forward"], addressed[2]
            server = str(_own_address(addressed[1], caller))
            settings = msgspec.convert({"server": server}, output.settings)
        elif reply_to in setup.outputs:
            self._access.check(_with_token(caller, request), Role.WRITE)
            output, settings = setup.outputs[reply_to]
        else:
            raise InvalidRequest(_REPLY_TO_FORMS + suggestion(reply_to, ["self", *setup.outputs]))
        answer = await self._answer(request, caller, key)
        try:
            with trio.fail_after(_DELIVERY_SECONDS):
                await output.send(settings, tag, [answer])
        except (Exception, SystemExit) as error:
            raise blame(f"sending the reply to {reply_to}", error) from None

    async def _keep_failure(self, request: Any, error: DroongaError, key: bytes | None) -> None:
        record: Record = {"name": error.name, "reason": str(error)}
        if isinstance(request, dict) and self._intake.router.keeps_whole(
            dataset=request.get("dataset")
        ):
            record["request"] = self._access.without_secrets(request)
        write = RoutedWrite(self._intake, patient=True)
        await write.divert([record], key)
        await write.committed()


def _with_token(caller: Caller, request: Record) -> Caller:
    token = request.get("token")
    return Caller(caller.host, token) if token and isinstance(token, str) else caller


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
