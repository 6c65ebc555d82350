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

    Memory is bounded by two rules. No call starts while earlier replies lie unread, and nothing
    is read from the socket while a call waits to start.
    """

    _caller: Caller

    def __init__(self, broker: Broker) -> None:
        super().__init__(MAX_FRAME_BYTES)
        self._broker = broker
        self._waiting: deque[memoryview] = deque()
        self._running: tuple[Method, Call, list[Any]] | None = None
        self._congested = False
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
        return bool(self._running or self._waiting) and self.transport.can_write_eof()  # TLS has no half-open state

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True
        self._waiting.clear()
        if self._running is None:
            self._broker.leave(self._caller, self.transport)

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        asyncio.get_running_loop().call_soon(self._proceed)  # not from within the transport's own write

    def frame_received(self, body: memoryview) -> None:
        if self.transport.is_closing():
            return
        if self._running or self._congested or self._waiting:
            self._waiting.append(body)
            self.transport.pause_reading()
        else:
            self._start(body)

    def _proceed(self) -> None:
        while self._waiting and not (self._running or self._congested or self.transport.is_closing()):
            self._start(self._waiting.popleft())
        if self._waiting or self.transport.is_closing():
            return
        if not self._input_ended:
            self.transport.resume_reading()
        elif not self._running:
            self.transport.close()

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
        self.transport.writelines(reply)

    def _finish(self, outcome: asyncio.Future[object]) -> None:
        assert self._running
        method, call, arguments = self._running
        self._running = None
        try:
            reply = method.reply(call, outcome.result())
        except (Exception, asyncio.CancelledError) as error:
            reply = (failure_frame(method, call, arguments, error),)
        if self._lost:
            self._broker.leave(self._caller, self.transport)
        elif not self.transport.is_closing():
            self.transport.writelines(reply)
            if self._waiting or self._input_ended:
                self._proceed()
