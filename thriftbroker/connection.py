"""One client's connection."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import deque
from types import CoroutineType
from typing import Any

from hypercell.errors import HypercellError
from hypercell.kernels.thrift_call import Call
from hypercell.limits import MAX_FRAME_BYTES
from hypercell.prompt import when_done
from hypercell.rpc.budget import FREE_BYTES, Claim
from hypercell.rpc.frames import FrameProtocol
from hypercell.security.credentials import peer_of
from thriftbroker.broker import Broker
from thriftbroker.caller import Caller
from thriftbroker.codec import Method
from thriftbroker.failures import failure_frame, unknown_method_frame
from thriftbroker.methods import METHODS
from thriftbroker.rights import USER_METHODS

logger = logging.getLogger(__name__)


class Connection(FrameProtocol):
    """Runs calls one at a time, in order. A call that has started runs to its end, even if the client goes away.

    No call starts while earlier replies lie unread, and nothing is read from the socket while a call waits to start.
    So it needs one claim for a request, and one for a reply.
    """

    _caller: Caller

    def __init__(self, broker: Broker) -> None:
        super().__init__(MAX_FRAME_BYTES, broker.memory.requests)
        self._broker = broker
        self._waiting: deque[memoryview] = deque()
        self._running: tuple[Method, Call, list[Any]] | None = None
        self._request_claim: Claim | None = None
        self._reply_claim = Claim(broker.memory.replies)
        self._input_ended = False
        self._lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer = transport.get_extra_info("peername")  # None if it has already reset the connection
        user = peer_of(transport.get_extra_info("ssl_object")).user
        self._caller = self._broker.join(peer[0] if peer else "", user, self.transport)
        self._methods = METHODS if user is None else USER_METHODS
        if peer:  # the handles of a client that vanishes must go in the end
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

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
        else:
            self._start(body)

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        self.frame_received(body)
        if self._running and not self._request_claim:
            self._request_claim = claim
        else:
            claim.release()

    def _proceed(self) -> None:
        while self._waiting and not (self._running or self.outbox.is_busy or self.transport.is_closing()):
            self._start(self._waiting.popleft())
        if self._input_ended and self.may_claim():
            self.transport.close()
        else:
            self.regulate_input()

    def _start(self, body: memoryview) -> None:
        try:
            call = Call(body)
            method = self._methods.get(call.name)
            if method is None:
                self.transport.write(unknown_method_frame(call))
                return
            try:
                arguments = call.arguments(method.parameters)
            except HypercellError as error:
                self.transport.write(failure_frame(method, call, [], error))
                return
        except ValueError as error:
            logger.warning("closing a connection from %s: %s", self._caller.address, error)
            self.transport.abort()
            return
        self._run(method, call, arguments)

    def _run(self, method: Method, call: Call, arguments: list[Any]) -> None:
        try:
            if method.wants_claim:
                result = method.handler(self._caller, *arguments, claim=self._reply_claim)
            else:
                result = method.handler(self._caller, *arguments)
            if type(result) is CoroutineType:
                result = self._broker.tasks.start(result)
            if isinstance(result, asyncio.Future):
                self._running = method, call, arguments
                when_done(result, self._finish)
                return
            reply = method.reply(call, result)
        except Exception as error:
            reply = (failure_frame(method, call, arguments, error),)
        self._send(reply)

    def _finish(self, outcome: asyncio.Future[object]) -> None:
        assert self._running
        method, call, arguments = self._running
        self._running = None
        try:
            reply = method.reply(call, outcome.result())
        except (Exception, asyncio.CancelledError) as error:
            reply = (failure_frame(method, call, arguments, error),)
        if claim := self._request_claim:
            self._request_claim = None
            claim.release()
        self._send(reply)
        if self._lost:
            self._broker.leave(self._caller, self.transport)
        elif self._input_ended or not self.is_reading:
            self._proceed()

    def _send(self, reply: tuple[bytes, ...]) -> None:
        claim = self._reply_claim
        if claim.size or len(reply[-1]) > FREE_BYTES:  # all but the last piece are small
            claim.charge(sum(map(len, reply)))
            self.send_claimed(reply, claim)
        else:
            self.outbox.send(reply)
