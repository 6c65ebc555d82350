"""The RPC client."""

from __future__ import annotations

import asyncio
import itertools
import ssl
import time
from typing import TypeVar

from msgspec import Raw, msgpack

from hypercell.model.errors import Code, HypercellError, Unavailable, error_for
from hypercell.rpc import in_process, local_sockets
from hypercell.rpc.address import split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES
from hypercell.rpc.credentials import Credentials, calling_with
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.handshake import ReleaseMismatch, check_reply, greeting
from hypercell.rpc.kernels.message import frame, pieces
from hypercell.rpc.requester import Requester
from hypercell.runtime.backoff import NO_REPLY
from hypercell.runtime.budget import FREE_BYTES, SMALL_BYTES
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
        self._in_process = in_process.caller_for(address, credentials)

    def call(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        """Send a call. It fails with `Unavailable` if the connection does, or after `timeout` seconds."""
        connection = self._connections[0]
        if connection is None or connection.closed:
            connection = self._connect(0)
        return connection.call(call_id := next(self._ids), call, pieces(call_id, call), timeout)

    def call_in_any_order(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        """Like `call`, but large calls use other connections, as a server short of memory leaves them unread."""
        if self._in_process and type(call) in self._in_process.handlers:
            return self._in_process.call(call, timeout)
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


class _Connection(Requester, FrameProtocol):
    """It connects, logs in, and fails the calls that get no result."""

    def __init__(self, address: str, credentials: Credentials | None, to_storage: bool = False) -> None:
        super().__init__(MAX_MESSAGE_BYTES)
        self.closed = self._connected = False
        self._address = address
        self._loop = asyncio.get_running_loop()
        self._greeting = greeting(to_storage=to_storage)
        self._login = credentials.login if credentials else None  # until it is accepted
        self._acts_for = credentials.user if credentials and credentials.is_service else None
        self._connecting = self._loop.create_task(self._connect(*split_address(address), credentials))

    def fail(self, code: Code, why: str) -> None:
        self._end(code, f"{self._address}: {why}")

    def _end(self, code: Code, cause: str, error: HypercellError | None = None) -> None:
        self.closed = True
        self._connecting.cancel()
        if self._connected:
            self.transport.abort()
        pending, self._pending, self._held = self._pending, {}, {}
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
            self._send_held()

    def _send_held(self) -> None:
        """Each call goes with its key, so that it can still be withdrawn if the server stops reading."""
        held, self._held = self._held or {}, None
        if self._acts_for is not None:
            self.outbox.send((frame((0, ActFor(self._acts_for))),))
        for call_id, request in held.items():
            self.outbox.send(request, key=call_id)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.fail(Code.COMM_BROKEN_CONNECTION, "the connection was lost")

    def _other_reply_received(self, call_id: int, code: int, payload: Raw) -> None:
        """It is an error, or no call waits for it."""
        waiting = self._pending.get(call_id)
        if waiting and not waiting[0].done():
            waiting[0].set_exception(error_for(code, msgpack.decode(payload, type=str)))
        elif self._login and code:
            refusal = error_for(code, msgpack.decode(payload, type=str))
            self._end(refusal.code, refusal.cause)
        elif self._login:
            self._login = None
            self._send_held()

    def _sweep_later(self) -> None:
        self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep) if self._pending else None

    def _sweep(self) -> None:
        now = time.monotonic()
        late = [call_id for call_id, (_, _, deadline) in self._pending.items() if deadline < now]
        unsent = self.outbox.withdraw(set(late)) if late and self._connected else ()
        for call_id, (reply, _, _) in [(call_id, self._pending.pop(call_id)) for call_id in late]:
            if self._held:
                self._held.pop(call_id, None)
            if not reply.done():
                code = Code.BUSY if call_id in unsent else Code.COMM_NOT_CONNECTED
                reply.set_exception(Unavailable(code, f"{self._address}: {NO_REPLY}"))
        if late:
            # Reconnect: after a network partition, TCP's backoff lasts far longer than a new connection takes.
            if not self._heard and not self._pending:
                self.fail(Code.COMM_NOT_CONNECTED, NO_REPLY)
            self._heard = False
        self._sweep_later()
