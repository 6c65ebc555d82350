"""One client's connection."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import deque
from functools import partial
from types import CoroutineType
from typing import Any

from hypercell.client.table import Table
from hypercell.client.writequeue import STUCK_SECONDS
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.rpc.credentials import ANONYMOUS, MAX_ANONYMOUS_BYTES, user_at
from hypercell.rpc.frames import FrameProtocol
from hypercell.runtime.budget import FREE_BYTES, Claim
from hypercell.runtime.eager_future import when_done
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.codec import decoded_bytes
from hypercell_thriftbroker.failures import failure_frame, unknown_method_frame
from hypercell_thriftbroker.fast_path import FastPath
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.methods import ANONYMOUS_METHODS, METHODS, USER_METHODS

OVERDUE_SECONDS = 1.5 * STUCK_SECONDS  # long enough for later calls to detect that its range is stuck

logger = logging.getLogger(__name__)


class Connection(FastPath, FrameProtocol):
    """Runs calls one at a time, in order. A call that has started runs to its end, even if the client goes away.

    No call starts while earlier replies are unsent, and nothing is read from the socket while a call waits to start.
    So it needs one claim for a request, and one for a reply.

    `FastPath` runs the small reads and writes that it can. This is the general path, which runs any call.
    """

    _caller: Caller

    def __init__(self, broker: Broker) -> None:
        super().__init__(MAX_FRAME_BYTES, broker.memory.requests)
        self._broker = broker
        self._waiting = deque()
        self._request_claim = Claim(broker.memory.requests)
        self._overdue_claim = Claim(broker.memory.overdue)
        self._overdue_timer: asyncio.TimerHandle | None = None  # while a call with a claim runs
        self._reply_claim = Claim(broker.memory.replies)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer = transport.get_extra_info("peername")  # None if it has already reset the connection
        user = user_at(transport, self._broker.credentials)
        self._caller = self._broker.join(peer[0] if peer else "", user, self.transport)
        self._methods = METHODS if user is None else USER_METHODS
        if peer:  # keepalive, so that a vanished client's handles are eventually freed
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if user == ANONYMOUS:
            self._max_frame_bytes = MAX_ANONYMOUS_BYTES
            self._methods = ANONYMOUS_METHODS | {b"login": METHODS[b"login"].handled_by(self._log_in)}
            self.expect_login(lambda: self._caller.user != ANONYMOUS)
            if not (peer and self._broker.logins.are_possible):
                self.transport.abort()
        else:
            self._open_fast_path()

    def _open_fast_path(self) -> None:
        self._batches, self._namespaces = self._broker.batches_of(self._caller), self._caller.pool.namespaces

    async def _log_in(self, anonymous: Caller, name: bytes, password: bytes) -> None:
        user = await self._broker.logins.log_in(name, password, anonymous.address)
        self._caller = self._broker.join(anonymous.address, user, self.transport)
        self._broker.leave(anonymous, self.transport)
        self._methods, self._max_frame_bytes = USER_METHODS, MAX_FRAME_BYTES
        self._open_fast_path()

    def eof_received(self) -> bool:
        """Stay open for the replies that are owed."""
        self._input_ended = True
        owes = bool(self._running or self._waiting or self.outbox.is_busy)
        return owes and self.transport.can_write_eof()  # TLS has no half-open state

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost = True
        self._waiting.clear()
        if self._running is None:
            self._request_claim.release()
            self._broker.leave(self._caller, self.transport)

    def wants_input(self) -> bool:
        return not (self._waiting or self._input_ended)

    def may_claim(self) -> bool:
        return not (self._running or self._waiting or self.outbox.is_busy)

    def output_drained(self) -> None:
        self._proceed()

    def frame_received(self, body: memoryview) -> None:
        if self.transport.is_closing():
            return
        if self._running or self._waiting or self.outbox.is_busy:
            self._waiting.append(body)
            self.regulate_input()
        elif not self._gather(body):
            self._start(body)

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        if self.may_claim() and not self.transport.is_closing():
            self._request_claim = claim
            self._start(body)
        else:
            super().claimed_frame_received(body, claim)

    def _proceed(self) -> None:
        while self._waiting and not (self._running or self.outbox.is_busy or self.transport.is_closing()):
            if self._request_claim.is_waiting:
                break
            if not self._gather(body := self._waiting.popleft()):
                self._start(body)
        if self._input_ended and self.may_claim():
            self.transport.close()
        else:
            self.regulate_input()

    def _start(self, body: memoryview) -> None:
        try:
            call = Call(body)
            method = self._methods.get(call.name)
            if method is None:
                self._send((unknown_method_frame(call),))
                return
            try:
                arguments = call.arguments(method.parameters)
            except HypercellError as error:
                self._send((failure_frame(method, call, [], error),))
                return
        except ValueError as error:
            logger.warning("closing a connection from %s: %s", self._caller.address, error)
            self.transport.abort()
            return
        if method.takes_struct and not self._request_claim.try_hold(size := decoded_bytes(arguments)):
            self._waiting.appendleft(body)  # to be decoded again
            self._request_claim.hold_then(size, partial(asyncio.get_running_loop().call_soon, self._proceed))
            self.regulate_input()
            return
        try:
            if method.wants_claim:
                result = method.handler(self._caller, *arguments, claim=self._reply_claim)
            elif method.wants_request:
                result = method.handler(self._caller, *arguments, request=self._request_claim)
            else:
                result = method.handler(self._caller, *arguments)
            if type(result) is CoroutineType:
                result = self._broker.tasks.start(result)
            if isinstance(result, asyncio.Future):
                self._running = method, call, arguments
                if self._request_claim.size > FREE_BYTES:
                    self._watch_running_call()
                when_done(result, self._finish)
                return
            reply = method.reply(call, result)
        except Exception as error:
            reply = (failure_frame(method, call, arguments, error),)
        self._send(reply)

    def _start_over(self, body: bytes | memoryview) -> None:
        """Run a read that the fast path could not answer."""
        self._running = None
        self._start(memoryview(body))
        if not self._running:
            self._call_ended()

    def _finish_row(
        self, body: bytes | memoryview, table: Table, row: bytes, packed: bytes | None, families: Families
    ) -> None:
        """Go on with a `get_row` whose first try on the fast path failed, or whose reply needs a claim."""
        self._take_over(body, table.finish_row(row, packed, families, self._reply_claim))

    def _take_over(self, body: bytes | memoryview, result: asyncio.Future[Any]) -> None:
        """Answer the fast path's call with the outcome of a future."""
        call = Call(body)
        method = self._methods[call.name]
        self._running = method, call, call.arguments(method.parameters)
        when_done(result, self._finish)

    def _finish(self, outcome: asyncio.Future[object]) -> None:
        assert isinstance(self._running, tuple)
        method, call, arguments = self._running
        self._running = None
        try:
            reply = method.reply(call, outcome.result())
        except (Exception, asyncio.CancelledError) as error:
            reply = (failure_frame(method, call, arguments, error),)
        if self._overdue_timer:
            self._overdue_timer.cancel()
            self._overdue_timer = None
            self._overdue_claim.release()
        self._send(reply)
        self._call_ended()

    def _call_ended(self) -> None:
        if self._lost:
            self._broker.leave(self._caller, self.transport)
        elif self._input_ended or not self.is_reading:
            self._proceed()

    def _watch_running_call(self) -> None:
        self._overdue_timer = asyncio.get_running_loop().call_later(OVERDUE_SECONDS, self._move_to_overdue)

    def _move_to_overdue(self) -> None:
        """Move a long-running call's memory to the `overdue` budget, so that other requests can start."""
        claim, overdue = self._request_claim, self._overdue_claim
        if claim.size and not claim.is_waiting and overdue.try_hold(claim.size):
            claim.release()
        self._watch_running_call()

    def _send(self, reply: tuple[bytes, ...]) -> None:
        if self._request_claim.size:
            self._request_claim.release()
            self._request_claim = Claim(self._broker.memory.requests)  # the last may have expected a large frame
        claim = self._reply_claim
        if claim.size > FREE_BYTES or len(reply[-1]) > FREE_BYTES:  # all but the last piece are small
            claim.charge(sum(map(len, reply)))
            self.send_claimed(reply, claim)
        else:
            if claim.size:
                claim.release()
            self.outbox.send(reply)
