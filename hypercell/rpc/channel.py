"""The RPC client."""

from __future__ import annotations

import asyncio
import itertools
import ssl
import time
from typing import Any, TypeVar

from msgspec import DecodeError, msgpack

from hypercell.model.errors import Code, HypercellError, Unavailable, error_for
from hypercell.rpc import local_sockets
from hypercell.rpc.address import split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES, decode_reply, frame, pieces, result_decoder
from hypercell.rpc.credentials import Credentials, calling_with
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.handshake import ReleaseMismatch, check_reply, greeting
from hypercell.rpc.outbox import Piece
from hypercell.rpc.polling import POLLER
from hypercell.runtime.backoff import NO_REPLY
from hypercell.runtime.budget import FREE_BYTES, SMALL_BYTES
from hypercell.runtime.eager_future import EagerFuture
from hypercell_idl.call import Call
from hypercell_idl.member import ActFor

R = TypeVar("R")

SWEEP_SECONDS = 0.1  # one timer looks at all deadlines this often, which is cheaper than one per call


class Channel:
    """Concurrent calls to one address. It connects on demand, and never retries."""

    def __init__(self, address: str, credentials: Credentials | None = None, *, to_storage: bool = False) -> None:
        self.address = address
        self._to_storage = to_storage
        self._credentials = credentials
        self._connections: list[_Connection | None] = [None] * 3  # for small, medium and large calls
        self._ids = itertools.count(1)

    def call(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        """Send a call. It fails with `Unavailable` if the connection does, or after `timeout` seconds."""
        connection = self._connections[0]
        if connection is None or connection.closed:
            connection = self._connect(0)
        return connection.call(call_id := next(self._ids), call, pieces(call_id, call), timeout)

    def call_in_any_order(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        """Like `call`, but large calls use other connections, as a server short of memory leaves them unread."""
        request = pieces(call_id := next(self._ids), call)
        size = len(request[0]) if len(request) == 1 else sum(map(len, request))
        connection = self._connections[number := 0 if size <= FREE_BYTES else 1 if size <= SMALL_BYTES else 2]
        if connection is None or connection.closed:
            connection = self._connect(number)
        return connection.call(call_id, call, request, timeout)

    def close(self) -> None:
        """Fail the calls in flight. A later call reconnects."""
        for connection in filter(None, self._connections):
            connection.fail(Code.COMM_BROKEN_CONNECTION, "the connection was closed")

    def _connect(self, number: int) -> _Connection:
        connection = self._connections[number] = _Connection(self.address, self._credentials, self._to_storage)
        return connection


class _Connection(FrameProtocol):
    def __init__(self, address: str, credentials: Credentials | None, to_storage: bool = False) -> None:
        super().__init__(MAX_MESSAGE_BYTES)
        self.closed = False
        self._address = address
        self._loop = asyncio.get_running_loop()
        self._pending: dict[int, tuple[asyncio.Future[Any], msgpack.Decoder[Any], float]] = {}
        self._connected = False
        self._unsent: list[Piece] = []
        self._sweeper: asyncio.TimerHandle | None = None
        self._heard = False  # whether any reply has arrived since the last timeout
        self._greeting: bytearray | None = greeting(to_storage=to_storage)  # until answered; calls wait in `_unsent`
        self._login = credentials.login if credentials else None  # likewise, until it is accepted
        self._connecting = self._loop.create_task(self._connect(*split_address(address), credentials))
        if credentials and credentials.is_service and credentials.user is not None:
            self._unsent.append(frame((0, ActFor(credentials.user))))

    def call(self, call_id: int, call: Call[R], request: tuple[Piece, ...], timeout: float) -> asyncio.Future[R]:
        reply: asyncio.Future[R] = EagerFuture(loop=self._loop)
        if self._unsent or not self._connected:
            self._unsent += request
        elif self.outbox.is_busy:
            self.outbox.send(request, key=call_id)
        elif self._pending and len(request) == 1:  # coalesce the calls of one event loop iteration
            self._unsent += request
            self._loop.call_soon(self._send_unsent)
        else:
            self.outbox.send(request)
        self._pending[call_id] = reply, result_decoder(type(call)), time.monotonic() + timeout
        if call.repeatable:
            POLLER.on_request_sent()
        else:
            POLLER.on_write_sent()
        if self._sweeper is None:
            self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep)
        return reply

    def fail(self, code: Code, why: str) -> None:
        self._end(code, f"{self._address}: {why}")

    def _send_unsent(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent:
            self.outbox.send(unsent)

    def _end(self, code: Code, cause: str, error: HypercellError | None = None) -> None:
        self.closed = True
        self._connecting.cancel()
        if self._connected:
            self.transport.abort()
        pending, self._pending = self._pending, {}
        for reply, _, _ in pending.values():
            if not reply.done():
                reply.set_exception(error or error_for(code, cause))

    async def _connect(self, host: str, port: int, credentials: Credentials | None) -> None:
        try:
            may_be_local = credentials is None and host in local_sockets.LOOPBACK
            if may_be_local and (local := local_sockets.connected_to(self._address)):
                await self._loop.create_unix_connection(lambda: self, sock=local)
            else:
                await self._loop.create_connection(lambda: self, host, port, **calling_with(credentials))
        except HypercellError as error:
            self._end(error.code, error.cause)
        except ssl.SSLCertVerificationError as error:
            assert credentials
            self._end(Code.ACCESS_DENIED, credentials.untrusted_error(self._address, error).cause)
        except OSError as error:
            self.fail(Code.COMM_NOT_CONNECTED, error.strerror or str(error) or repr(error))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._connected = True
        if self.closed:
            self.transport.abort()
        if self._greeting:
            self.outbox.send((self._greeting,))

    def _greeted(self, reply: memoryview) -> None:
        try:
            check_reply(reply, self._address)
        except ReleaseMismatch as error:
            self._end(error.code, error.cause, error)
            return
        self._greeting = None
        if self._login:
            self.outbox.send((frame((0, self._login)),))
        else:
            self._send_unsent()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.fail(Code.COMM_BROKEN_CONNECTION, "the connection was lost")

    def frame_received(self, body: memoryview) -> None:
        try:
            if self._greeting:
                self._greeted(body)
                return
            self._heard = True
            call_id, code, payload = decode_reply(body)
            waiting = self._pending.get(call_id)
            if waiting and not waiting[0].done():
                reply, decoder, _ = waiting
                if code:
                    reply.set_exception(error_for(code, msgpack.decode(payload, type=str)))
                else:
                    reply.set_result(decoder.decode(payload))
            elif self._login and code:
                refusal = error_for(code, msgpack.decode(payload, type=str))
                self._end(refusal.code, refusal.cause)
            elif self._login:
                self._login = None
                self._send_unsent()
            self._pending.pop(call_id, None)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            self.fail(Code.COMM_BROKEN_CONNECTION, f"bad reply: {error}")

    def _sweep(self) -> None:
        now = time.monotonic()
        late = [call_id for call_id, (_, _, deadline) in self._pending.items() if deadline < now]
        unsent = self.outbox.withdraw(set(late)) if late and self._connected else ()
        for call_id, (reply, _, _) in [(call_id, self._pending.pop(call_id)) for call_id in late]:
            if not reply.done():
                code = Code.BUSY if call_id in unsent else Code.COMM_NOT_CONNECTED
                reply.set_exception(Unavailable(code, f"{self._address}: {NO_REPLY}"))
        if late:
            # Reconnect: after a network partition, TCP's backoff lasts far longer than a new connection takes.
            if not self._heard and not self._pending:
                self.fail(Code.COMM_NOT_CONNECTED, NO_REPLY)
            self._heard = False
        self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep) if self._pending else None
