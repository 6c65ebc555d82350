"""Serves internal calls on the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from types import CoroutineType
from typing import Any

from msgspec import DecodeError

from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.prompt import when_done
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES, Piece, error_frame, pieces, request_decoder
from hypercell.rpc.frames import FrameProtocol
from hypercell.security.credentials import Credentials, peer_of, serving_with
from hypercell.tasks import Tasks
from idl.call import Call
from idl.member import ActFor

# A handler returns its result, a future of it, or a coroutine. Only the last costs a task.
Handlers = Mapping[type[Call[Any]], Callable[[Any], object]]


class RpcServer:
    """A call runs to its end even if its caller goes away.

    `handlers` answer services. Under TLS, a user gets only those that `for_user` gives for its name.
    """

    address: str
    _listener: asyncio.Server

    def __init__(
        self,
        handlers: Handlers,
        credentials: Credentials | None = None,
        for_user: Callable[[str], Handlers] = lambda user: {},
    ) -> None:
        self.handlers = handlers
        self.for_user = for_user
        self.decode = request_decoder([*handlers, ActFor]).decode
        self._credentials = credentials
        self.tasks = Tasks()
        self.connections: set[_Connection] = set()

    async def listen(self, address: str) -> None:
        host, port = split_address(address)
        loop = asyncio.get_running_loop()
        tls = serving_with(self._credentials)
        self._listener = await loop.create_server(lambda: _Connection(self), host, port, backlog=1024, **tls)
        self.address = join_address(host, self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._listener.close()
        for connection in list(self.connections):
            connection.transport.abort()
        await self.tasks.close()


class _Connection(FrameProtocol):
    def __init__(self, server: RpcServer) -> None:
        super().__init__(MAX_MESSAGE_BYTES)
        self._server = server
        self._replies: list[Piece] | None = None  # while calls that came together are handled
        self._handlers: Handlers = {**server.handlers, ActFor: lambda call: self._limit_to(call.user)}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._server.connections.add(self)
        if (user := peer_of(transport.get_extra_info("ssl_object")).user) is not None:
            self._limit_to(user)

    def _limit_to(self, user: str) -> None:
        self._handlers = {**dict.fromkeys(self._handlers, partial(_refuse, user)), **self._server.for_user(user)}

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)

    def pause_writing(self) -> None:
        """Take no more calls from a peer that does not read its replies."""
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def buffer_updated(self, nbytes: int) -> None:
        replies: list[Piece] = []
        self._replies = replies
        try:
            super().buffer_updated(nbytes)
        finally:
            self._replies = None
        if replies:
            self._send(*replies)

    def frame_received(self, body: memoryview) -> None:
        try:
            call_id, call = self._server.decode(body)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            self.transport.abort()
            return
        try:
            result = self._handlers[type(call)](call)
        except Exception as error:
            self._send(error_frame(call_id, error))
            return
        if type(result) is CoroutineType:
            result = self._server.tasks.start(result)
        if isinstance(result, asyncio.Future):
            when_done(result, partial(self._finish, call_id))
        else:
            self._send(*pieces(call_id, 0, result))

    def _finish(self, call_id: int, outcome: asyncio.Future[object]) -> None:
        if outcome.cancelled():  # not NOT_SERVING, which promises that nothing was done
            error: BaseException | None = Unavailable(Code.COMM_BROKEN_CONNECTION, "the server is stopping")
        else:
            error = outcome.exception()
        if error:
            self._send(error_frame(call_id, error))
        else:
            self._send(*pieces(call_id, 0, outcome.result()))

    def _send(self, *reply: Piece) -> None:
        if self._replies is not None and len(reply) == 1:
            self._replies += reply
        elif not self.transport.is_closing():
            self.transport.writelines(reply)


def _refuse(user: str, call: object) -> None:
    raise HypercellError(Code.ACCESS_DENIED, f"{type(call).__name__} is for services only, and {user} is a user")
