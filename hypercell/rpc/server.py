"""Serves internal calls on the event loop."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc import local_sockets
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES, request_decoder
from hypercell.rpc.credentials import ANONYMOUS, MAX_ANONYMOUS_BYTES, Credentials, name_of, peer_of, serving_with
from hypercell.rpc.dispatcher import Dispatcher
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.handshake import Reception
from hypercell.runtime.budget import Budgets, Claim
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell_idl.call import Call
from hypercell_idl.member import ActFor, LogIn

BACKLOG = 1024

# A handler returns its result, a future of it, or a coroutine. Only the last costs a task. A result that is itself a
# future is waited for without the request's memory, so it may depend on other calls that need some.
Handlers = Mapping[type[Call[Any]], Callable[[Any], object]]
CheckLogin = Callable[[LogIn, str], Awaitable[str]]  # given the peer's host, it returns the user or raises


class RpcServer:
    """A call runs to completion even if its caller disconnects.

    `handlers` serve other services. Under TLS, a user gets only the handlers that `for_user` returns for its name.
    A connection without a certificate has one try at `LogIn`, and any other call ends it.
    """

    address: str

    def __init__(
        self,
        handlers: Handlers,
        credentials: Credentials | None = None,
        for_user: Callable[[str], Handlers] = lambda user: {},
        capacity: int = Settings.memory_in_flight,
        check_login: CheckLogin | None = None,
    ) -> None:
        self.handlers = handlers
        self.for_user = for_user
        self.check_login = check_login
        self.decode = request_decoder([*handlers, ActFor, LogIn]).decode
        self._credentials = credentials
        self.budgets = Budgets.of(capacity)
        self.room_for_small_calls = capacity  # bytes left for pending calls that are too small to need a claim
        self.tasks = Tasks()
        self.connections: set[_Connection] = set()
        self._listeners: list[asyncio.Server] = []

    async def listen(self, address: str) -> None:
        host, port = split_address(address)
        loop = asyncio.get_running_loop()
        tls = serving_with(self._credentials)
        self._listeners = [await loop.create_server(partial(_Connection, self), host, port, backlog=BACKLOG, **tls)]
        self.address = join_address(host, self._listeners[0].sockets[0].getsockname()[1])
        if self._credentials is None and host in local_sockets.LOOPBACK:
            local = local_sockets.bound_to(self.address)
            self._listeners.append(
                await loop.create_unix_server(partial(_Connection, self), sock=local, backlog=BACKLOG)
            )

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in list(self.connections):
            connection.transport.abort()
        await self.tasks.close()


class _Connection(Dispatcher, FrameProtocol):
    """It decides which handlers its peer gets."""

    def __init__(self, server: RpcServer) -> None:
        super().__init__(MAX_MESSAGE_BYTES, server.budgets.requests)
        self._server = server
        self._has_logged_in = False  # with a password
        self._handlers = {
            **server.handlers,
            ActFor: lambda call: self._limit_to(call.user),
            LogIn: _refuse_login,
        }

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._server.connections.add(self)
        peer = transport.get_extra_info("peername")
        if not peer and (end := transport.get_extra_info("socket")) and end.family == socket.AF_UNIX:
            local_sockets.widen(end)
        self._reception = Reception(peer[0] if peer else "a caller on this machine")
        user = peer_of(transport.get_extra_info("ssl_object")).user
        self._needs_login = user == ANONYMOUS
        if self._needs_login:
            self._max_frame_bytes = MAX_ANONYMOUS_BYTES
            self._handlers = {**dict.fromkeys(self._handlers, self._hang_up), LogIn: self._log_in}
            self.expect_login(lambda: self._has_logged_in)
        elif user is not None:
            self._limit_to(user)

    def _hang_up(self, call: object) -> None:
        self.transport.abort()

    def _log_in(self, call: LogIn) -> object:
        async def admit(checked: Awaitable[str]) -> None:
            self._limit_to(await checked)
            self._max_frame_bytes, self._has_logged_in = MAX_MESSAGE_BYTES, True

        self._handlers = dict.fromkeys(self._handlers, self._hang_up)
        check, peer = self._server.check_login, self.transport.get_extra_info("peername")
        if check and peer:
            return admit(check(call, peer[0]))
        self.transport.abort()
        return None

    def _limit_to(self, user: str) -> None:
        self._handlers = {**dict.fromkeys(self._handlers, partial(_refuse, user)), **self._server.for_user(user)}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._server.connections.discard(self)

    def _receive(self, reception: Reception, body: memoryview, claim: Claim | None) -> None:
        """Answer a frame of a connection that has not been accepted."""
        reply = reception.answer(body)
        if claim:
            claim.release()
        if self._needs_login and not reception.was_greeted:
            self.transport.abort()
            return
        self.outbox.send((reply,))
        if reception.is_accepted:
            self._reception = None


def _refuse_login(call: LogIn) -> None:
    raise HypercellError(Code.INVALID_OPERATION, "this connection needs no password")


def _refuse(user: str, call: object) -> None:
    cause = f"{type(call).__name__} is for services only, and {name_of(user)} is a user"
    raise HypercellError(Code.ACCESS_DENIED, cause)
