"""Serves internal calls on the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from types import CoroutineType
from typing import Any

from msgspec import DecodeError

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc import local_sockets
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES, error_frame, pieces, request_decoder
from hypercell.rpc.credentials import ANONYMOUS, MAX_ANONYMOUS_BYTES, Credentials, name_of, peer_of, serving_with
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.handshake import Reception
from hypercell.rpc.outbox import Piece
from hypercell.runtime.budget import FREE_BYTES, Budgets, Claim
from hypercell.runtime.eager_future import when_done
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell_idl.call import Call
from hypercell_idl.member import ActFor, LogIn

BACKLOG = 1024
CALL_OVERHEAD_BYTES = 1024  # the memory charged for a pending call, on top of its frame
MAX_UNREAD_BYTES = FREE_BYTES  # of small replies queued on a connection; further ones need a claim
MAX_POSTPONED_CALLS = 1024  # per connection: calls that wait for memory for their replies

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


class _Connection(FrameProtocol):
    def __init__(self, server: RpcServer) -> None:
        super().__init__(MAX_MESSAGE_BYTES, server.budgets.requests)
        self._server = server
        self._replies: list[Piece] | None = None  # small replies, coalesced while one read is processed
        self._gathered_bytes = 0
        self._postponed = 0
        self._has_logged_in = False  # with a password
        self._small_call_bytes = 0  # of pending small calls
        self._handlers: Handlers = {
            **server.handlers,
            ActFor: lambda call: self._limit_to(call.user),
            LogIn: _refuse_login,
        }

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._server.connections.add(self)
        peer = transport.get_extra_info("peername")
        self._reception: Reception | None = Reception(peer[0] if peer else "a caller on this machine")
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

    def wants_input(self) -> bool:
        """Stop reading from a peer that does not read its replies. A few large replies do not block small calls."""
        return self.outbox.unclaimed_bytes <= MAX_UNREAD_BYTES and self._postponed <= MAX_POSTPONED_CALLS

    def buffer_updated(self, nbytes: int) -> None:
        self._replies = []
        try:
            super().buffer_updated(nbytes)
        finally:
            replies, self._replies, self._gathered_bytes = self._replies, None, 0
        if replies:
            self.outbox.send(replies)
        if self.outbox.is_busy or self._postponed:
            self.regulate_input()

    def frame_received(self, body: memoryview, claim: Claim | None = None) -> None:
        try:
            if self._reception:
                self._receive(self._reception, body, claim)
                return
            call_id, call = self._server.decode(body)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            if claim:
                claim.release()
            self.transport.abort()
            return
        if self._small_call_bytes > FREE_BYTES and self._server.room_for_small_calls < 0 and not claim:
            self.outbox.send((error_frame(call_id, Unavailable(Code.BUSY, "too many calls wait at this server")),))
        else:
            self._run(call_id, call, claim or len(body), None)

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

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        self.frame_received(body, claim)

    def _run(self, call_id: int, call: Call[Any], holds: Claim | int, room: Claim | None) -> None:
        """`holds` is a large frame's claim, or a small frame's size. `room` is the reply's claim, on a rerun."""
        repeat = call if call.repeatable else None  # other calls are not kept, so their frames can be freed
        try:
            result = self._handlers[type(call)](call)
        except Exception as error:
            self._reply(call_id, None, holds, room, (error_frame(call_id, error),))
            return
        if type(result) is CoroutineType:
            result = self._server.tasks.start(result)
        if isinstance(result, asyncio.Future):
            self._count_waiting(holds, 1)
            when_done(result, partial(self._finish, call_id, repeat, holds, room))
        else:
            self._reply(call_id, repeat, holds, room, pieces(call_id, 0, result))

    def _finish(
        self,
        call_id: int,
        repeat: Call[Any] | None,
        holds: Claim | int,
        room: Claim | None,
        outcome: asyncio.Future[object],
    ) -> None:
        self._count_waiting(holds, -1)
        if outcome.cancelled():  # not NOT_SERVING, which promises that nothing was done
            error: BaseException | None = Unavailable(Code.COMM_BROKEN_CONNECTION, "the server is stopping")
        else:
            error = outcome.exception()
        if not error and isinstance(later := outcome.result(), asyncio.Future):
            if type(holds) is Claim:
                holds.release()
            self._count_waiting(0, 1)
            when_done(later, partial(self._finish, call_id, None, 0, room))
            return
        reply = (error_frame(call_id, error),) if error else pieces(call_id, 0, outcome.result())
        self._reply(call_id, repeat, holds, room, reply)

    def _reply(
        self, call_id: int, repeat: Call[Any] | None, holds: Claim | int, room: Claim | None, reply: tuple[Piece, ...]
    ) -> None:
        is_small = room is None and len(reply) == 1 and len(reply[0]) <= FREE_BYTES
        if is_small and self.outbox.unclaimed_bytes <= MAX_UNREAD_BYTES:
            if self._replies is None or self._gathered_bytes > FREE_BYTES:
                self.outbox.send(reply)
            else:
                self._replies += reply
                self._gathered_bytes += len(reply[0])
        else:
            room, size = room or Claim(self._server.budgets.replies), max(sum(map(len, reply)), FREE_BYTES + 1)
            if repeat and not self.transport.is_closing() and not room.try_hold(size):
                again = partial(self._run_again, call_id, repeat, holds, room)
                room.hold_then(size, partial(asyncio.get_running_loop().call_soon, again))
                self._count_waiting(holds, 1)
                self._postponed += 1
                return
            room.charge(size)
            self.send_claimed(reply, room)
        if type(holds) is Claim:
            holds.release()

    def _run_again(self, call_id: int, call: Call[Any], holds: Claim | int, room: Claim) -> None:
        self._count_waiting(holds, -1)
        self._postponed -= 1
        self.regulate_input()
        if self.transport.is_closing():
            self._reply(call_id, None, holds, room, ())  # releases both claims
        else:
            self._run(call_id, call, holds, room)

    def _count_waiting(self, holds: Claim | int, calls: int) -> None:
        if type(holds) is int:
            size = calls * (holds + CALL_OVERHEAD_BYTES)
            self._small_call_bytes += size
            self._server.room_for_small_calls -= size


def _refuse_login(call: LogIn) -> None:
    raise HypercellError(Code.INVALID_OPERATION, "this connection needs no password")


def _refuse(user: str, call: object) -> None:
    cause = f"{type(call).__name__} is for services only, and {name_of(user)} is a user"
    raise HypercellError(Code.ACCESS_DENIED, cause)
