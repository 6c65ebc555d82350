"""A ZooKeeper session for asyncio. It hides kazoo's threads, queue and errors."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kazoo import exceptions
from kazoo.client import KazooClient, KazooState
from kazoo.retry import KazooRetry

from hypercell.catalog.tls_sockets import TlsSocketHandler
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.credentials import Credentials

CALL_TIMEOUT_SECONDS = 10  # for a connection, and again for the reply
CLOSE_SECONDS = 1  # for a server that does not answer; the session then expires by itself
RECONNECT_SECONDS = (0.02, 0.25)  # the first pause, and the longest
# Further calls wait. With a few hundred calls in kazoo's queue, adding another blocks the event loop.
MAX_CALLS_AT_ONCE = 64

logging.getLogger("kazoo").setLevel(logging.ERROR)  # it warns of every try to reconnect

Watch = Callable[[], None]


class Session:
    """It reconnects by itself. When it has expired it is replaced by a new one, unless `never_renew` was called."""

    def __init__(self, servers: str, timeout: float, credentials: Credentials | None) -> None:
        self.servers = servers
        self.timeout = timeout  # seconds; once connected, what the server granted
        self._loop = asyncio.get_running_loop()
        self._connected = asyncio.Event()
        self._closed = False
        self._has_expired = False  # set only after `never_renew`
        self._refusal: HypercellError | None = None  # a permanent handshake failure, if any
        self._started = False  # whether it has ever been connected
        self._credentials = credentials
        self.sockets = TlsSocketHandler(credentials, lambda error: self._on_loop(self._refuse, error))
        self._call_slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        first, longest = RECONNECT_SECONDS
        retry = KazooRetry(max_tries=-1, delay=first, max_delay=longest, ignore_expire=True)
        try:
            self.kazoo = KazooClient(servers, timeout=timeout, handler=self.sockets, connection_retry=retry)
        except ValueError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"'{servers}' is not a list of HOST:PORT: {error}") from error
        self._follow_connections()

    async def start(self) -> None:
        self.kazoo.start_async()
        await self._connected.wait()
        if self._refusal:
            raise self._refusal

    async def close(self) -> None:
        self._closed = True
        self._connected.set()  # so that calls fail at once
        stopped = self._loop.create_future()
        threading.Thread(target=self._stop, args=[stopped], daemon=True).start()
        await asyncio.wait([stopped], timeout=CLOSE_SECONDS)

    def never_renew(self, expired: Callable[[], None]) -> None:
        """Once this session has expired, call `expired` and fail every call."""

        def notice(state: str) -> None:
            if state == KazooState.LOST and not self._closed:
                self._has_expired = True  # on kazoo's thread, so before it can open the next session
                self._on_loop(expired)

        self.kazoo.add_listener(notice)

    def follow(self, find_servers: Callable[[], str | None], on_move: Callable[[], None]) -> None:
        """Ask where the servers are before each new connection, on kazoo's thread. None means that there are none."""

        def check_address() -> None:
            if (servers := find_servers()) is None:  # the old port may be another cluster's by now
                raise ConnectionRefusedError("the cluster is not running")
            if servers != self.servers:
                self.servers = servers
                self.kazoo.set_hosts(servers)
                self._on_loop(on_move)
                raise ConnectionRefusedError("the cluster has moved")

        self.sockets.check_address = check_address

    async def call(self, send: Callable[..., Any], *arguments: object, **options: object) -> Any:
        """Make one of kazoo's `_async` calls. Of its errors, only NoNodeError is passed on as it is."""
        try:
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                await self._connected.wait()
            async with self._call_slots:
                if self._closed or not self.kazoo.connected:
                    raise exceptions.ConnectionLoss
                if self._has_expired:
                    raise exceptions.SessionExpiredError
                return await self._reply(send(*arguments, **options))
        except exceptions.NoNodeError:
            raise
        except (exceptions.KazooException, TimeoutError) as error:
            raise self.translate(error) from error

    def translate(self, error: Exception) -> HypercellError:
        where = f"the catalog at {self.servers}"
        match error:
            case exceptions.NoAuthError() if self._credentials and not self._credentials.is_service:
                return HypercellError(Code.ACCESS_DENIED, f"{where} keeps that for services")
            case exceptions.NoAuthError():
                return HypercellError(Code.BAD_CONFIGURATION, f"an ACL in {where} shuts Hypercell out")
            case exceptions.BadArgumentsError() | exceptions.NoChildrenForEphemeralsError():
                return HypercellError(Code.BAD_CONFIGURATION, f"{where} refuses a node's path: {error!r}")
            case exceptions.SystemZookeeperError():
                return Unavailable(Code.STORAGE_FAILED, f"{where} cannot write to its disk")
        return Unavailable(Code.COMM_NOT_CONNECTED, f"{where}: {error!r}")

    def watcher(self, watch: Watch | None) -> Callable[[object], None] | None:
        return None if watch is None else _Watcher(self, watch)

    async def _reply(self, result: Any) -> Any:
        done, current = self._loop.create_future(), self.kazoo._connection._socket
        result.rawlink(lambda _: self._on_loop(_wake, done))
        try:
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                await done
        except TimeoutError:
            # kazoo pings only when idle, so under steady calls it would never notice a dead server.
            if current and not result.ready():
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(current, socket.SHUT_RDWR)  # SSLSocket.shutdown is not thread-safe
            raise
        return result.get_nowait()

    def _follow_connections(self) -> None:
        """Wrap kazoo's private `_connect`, the only place that sees the session timeout that the server granted."""
        connect = self.kazoo._connection._connect

        def connect_and_learn(host: str, address: str, port: int) -> Any:
            try:
                read_timeout_ms, connect_timeout_ms = connect(host, address, port)
            except exceptions.ConnectionDropped:
                if self.kazoo._connection._socket and not self._started:
                    self.sockets.diagnose_disconnect((address, port))
                raise
            self._started = True
            self.timeout = read_timeout_ms * 3 / 2 / 1000
            self._on_loop(self._connected.set)
            return read_timeout_ms, connect_timeout_ms

        self.kazoo._connection._connect = connect_and_learn
        self.kazoo.add_listener(lambda state: self._on_loop(self._state_changed, state))

    def _refuse(self, error: HypercellError) -> None:
        if not self._started:
            self._refusal = error
            self._connected.set()

    def _state_changed(self, state: str) -> None:
        if state != KazooState.CONNECTED and not self._closed:
            self._connected.clear()

    def _stop(self, stopped: asyncio.Future[None]) -> None:
        self.kazoo.stop()
        self.kazoo.close()
        self._on_loop(_wake, stopped)

    def _fire(self, watch: Watch) -> None:
        if not self._closed:
            watch()

    def _on_loop(self, callback: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *arguments)


@dataclass(frozen=True)
class _Watcher:
    """Compares equal for the same callback, so that kazoo keeps one watch however often a node is read."""

    session: Session
    watch: Watch

    def __call__(self, event: object) -> None:
        self.session._on_loop(self.session._fire, self.watch)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
