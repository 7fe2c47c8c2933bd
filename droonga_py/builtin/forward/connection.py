"""One client of the forward input: read requests, hand them to the node, and acknowledge them."""

import contextlib
import itertools
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import trio
from msgspec import Raw

from droonga_py.builtin.forward.outbox import Outbox
from droonga_py.forward.framing import Framer, MsgpackFramer, framer_for
from droonga_py.forward.inflate import INFLATING_BYTES
from droonga_py.forward.requests import Events, RefusedMessage, read_messages, read_requests
from droonga_py.model.errors import DroongaError, InvalidRequest, PluginError, ProtocolError
from droonga_py.model.events import Batch, Malformed
from droonga_py.model.limits import KIB
from droonga_py.model.messages import MESSAGE_TAG, reply
from droonga_py.model.values import Record
from droonga_py.plugin import Caller, Node
from droonga_py.plugin.budget import Account

logger = logging.getLogger(__name__)

_READ_BYTES = 64 * KIB
_LARGE_READ_BYTES = 512 * KIB  # once a frame has proved to be large
_MAX_UNACKED = 1024
_ACK_PATIENCE_SECONDS = 2  # shorter than for a reply, since reading stalls meanwhile
_MAX_MALFORMED_IN_A_ROW = 8
_NOT_FORWARD = "it sends something other than forward requests"
_ASTRAY_SECONDS = 1  # garbage tends to read as the start of a long value, whose end never comes
_LAST_WORDS_SECONDS = 0.2  # when the node stops, a connection is read until it is this quiet


class Connection:
    def __init__(self, stream: trio.SocketStream, caller: Caller, node: Node) -> None:
        self._stream = stream
        self._caller = caller
        self._node = node
        self._write = node.write(patient=True)
        self._outbox = Outbox(stream)
        self._framer: Framer = MsgpackFramer()
        self._acks, self._due_acks = trio.open_memory_channel[Raw](_MAX_UNACKED)
        self._malformed_in_a_row = 0
        self._reading = trio.CancelScope()
        self._stopping = False
        self._waiting = trio.CancelScope()

    async def serve(self) -> None:
        """Returns when the connection is over and all that it sent whole is queued."""
        async with trio.open_nursery() as writer:
            writer.start_soon(self._outbox.run)
            async with trio.open_nursery() as acker:
                acker.start_soon(self._acknowledge)
                with self._acks, self._reading, self._node.read_budget.account() as account:
                    try:
                        await self._read(account)
                    except DroongaError as error:
                        self._log_closing(error)
            await self._outbox.flush()
            writer.cancel_scope.cancel()

    def stop(self, deadline: float) -> None:
        """Take what the client has already sent, until `deadline` at the latest."""
        self._stopping = True
        self._waiting.deadline = trio.current_time() + _LAST_WORDS_SECONDS
        self._reading.deadline = deadline

    async def _read(self, account: Account) -> None:
        if not (data := await self._receive()):
            return  # Fluentd's heartbeat
        self._framer = framer_for(data[0])
        while data:
            await self._take(data, account)
            del data  # an idle connection would keep its last read
            # Room is taken before a large read, or every connection could exceed its share by one.
            await account.hold(self._framer.pending_bytes + self._is_large * _LARGE_READ_BYTES)
            data = await account.receive(self._receive)
        if self._framer.is_astray:
            raise ProtocolError(_NOT_FORWARD)
        if self._framer.pending_bytes:
            raise ProtocolError("the connection ended in the middle of a frame")

    @property
    def _is_large(self) -> bool:
        return self._framer.pending_bytes > _READ_BYTES

    async def _receive(self) -> bytes | bytearray:
        size = _LARGE_READ_BYTES if self._is_large else _READ_BYTES
        self._waiting = trio.CancelScope()
        if self._stopping:
            self._waiting.relative_deadline = _LAST_WORDS_SECONDS
        elif self._framer.is_astray:
            self._waiting.relative_deadline = _ASTRAY_SECONDS
        with self._waiting, contextlib.suppress(trio.BrokenResourceError):
            return await self._stream.receive_some(size)
        return b""

    async def _take(self, data: bytes | bytearray, account: Account) -> None:
        held = self._framer.pending_bytes + len(data)
        frames, fault = self._framer.feed(data)
        for request in read_requests(frames):
            if isinstance(request, Malformed):
                self._malformed_in_a_row += 1
                if self._malformed_in_a_row > _MAX_MALFORMED_IN_A_ROW:
                    raise ProtocolError(_NOT_FORWARD)
                await self._write.ingest(request)
                continue
            self._malformed_in_a_row = 0
            if request.compressed:
                await account.hold(held + INFLATING_BYTES)
            async for events in _batches(request):
                if request.tag == MESSAGE_TAG and isinstance(events, Batch):
                    await self._run_messages(events)
                else:
                    await self._write.ingest(events)
            if request.ack is not None:
                try:  # a checkpoint costs more than a small chunk
                    self._acks.send_nowait(request.ack)
                except trio.WouldBlock:
                    await self._acks.send(request.ack)
        if fault:
            raise fault

    async def _run_messages(self, batch: Batch) -> None:
        await self._write.committed()  # a message sees the events that were sent before it
        requests: list[tuple[Any, bytes | None]] = []
        for request, key in read_messages(batch):
            if not isinstance(request, RefusedMessage):
                requests.append((request, key))
            elif request.envelope is None:
                await self._write.ingest(request)
            else:  # replies keep their order
                await self._node.receive(requests, self._caller, self._send_replies)
                requests = []
                refusal = reply(request.envelope, InvalidRequest(request.reason))
                await self._send_replies([(request.envelope, refusal)])
        await self._node.receive(requests, self._caller, self._send_replies)

    async def _send_replies(self, answers: list[tuple[Record, Record]]) -> None:
        if answers:
            await self._outbox.put(b"".join(itertools.starmap(self._reply_frame, answers)))

    def _reply_frame(self, request: Record, answer: Record) -> bytes:
        try:
            return self._framer.encode([MESSAGE_TAG, int(time.time()), answer])
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            failure = PluginError(f"the reply cannot be encoded: {error}")
            return self._reply_frame(request, reply(request, failure))

    async def _acknowledge(self) -> None:
        async for first in self._due_acks:
            acks = [first]
            with contextlib.suppress(trio.WouldBlock, trio.EndOfChannel):
                while True:
                    acks.append(self._due_acks.receive_nowait())
            try:
                await self._write.committed()
            except DroongaError as error:
                self._log_closing(error)  # the only way to ask for a resend
                self._reading.cancel()
                return
            packed = b"".join(map(self._framer.encode_ack, acks))
            await self._outbox.put(packed, patience=_ACK_PATIENCE_SECONDS)

    def _log_closing(self, error: DroongaError) -> None:
        logger.warning("closing the connection from %s: %s", self._caller.host, error)


async def _batches(request: Events) -> AsyncIterator[Batch | Malformed]:
    if not request.compressed:
        for events in request.batches:
            yield events
        return
    while inflated := await trio.to_thread.run_sync(lambda: next(request.batches, None)):
        yield inflated
