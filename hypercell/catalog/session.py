"""A ZooKeeper session for asyncio. It hides kazoo's threads, queue and errors."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kazoo import exceptions
from kazoo.client import KazooState

from hypercell.catalog.link import Link
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.credentials import Credentials

CALL_TIMEOUT_SECONDS = 10  # for a connection, and again for the reply
CLOSE_SECONDS = 1  # for a server that does not answer; the session then expires by itself
RETRY_SECONDS = 0.05
MAX_CALLS_AT_ONCE = 64  # further calls wait, so that a call's timeout is not spent in kazoo's queue

Watch = Callable[[], None]


class Session:
    """One event loop's use of a `Link`. An expired session is replaced, unless `never_renew` was called."""

    def __init__(self, servers: str, timeout: float, credentials: Credentials | None, group: str | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._settled = asyncio.Event()  # set while a call has nothing to wait for: it can be sent, or must fail
        self._closed = False
        self._has_expired = False  # set only after `never_renew`
        self._credentials = credentials
        self._on_move: Callable[[], None] = lambda: None
        self._call_slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._is_shared = group is not None
        self.link = Link.acquire(self, servers, timeout, credentials, group)
        self._settle()

    async def start(self) -> None:
        """Wait for the server to answer. A shared link may only seem to be connected, so that takes a call."""
        await self._settled.wait()
        if refusal := self.link.refusal:
            raise HypercellError(refusal.code, refusal.cause)
        while self._is_shared:
            with contextlib.suppress(Unavailable):
                await self.call(self.link.kazoo.sync_async, "/")
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._settle()
        if self.link.release(self):
            stopped = self._loop.create_future()
            threading.Thread(target=self._stop, args=[stopped], daemon=True).start()
            await asyncio.wait([stopped], timeout=CLOSE_SECONDS)
        else:
            self.link.drop_watchers(lambda each: isinstance(each, _Watcher) and each.session._closed)

    def never_renew(self, expired: Callable[[], None]) -> None:
        """Once this session has expired, call `expired` and fail every call."""
        assert not self._is_shared, "a member's session must end with it"

        def notice(state: str) -> None:
            if state == KazooState.LOST and not self._closed:
                self._has_expired = True  # on kazoo's thread, so before it can open the next session
                self._on_loop(expired)

        self.link.kazoo.add_listener(notice)

    def follow(self, find_servers: Callable[[], str | None], on_move: Callable[[], None]) -> None:
        self._on_move = on_move
        self.link.follow(find_servers)

    def link_changed(self) -> None:
        self._on_loop(self._settle)

    def link_moved(self) -> None:
        self._on_loop(self._on_move)

    async def call(self, send: Callable[..., Any], *arguments: object, **options: object) -> Any:
        """Make one of kazoo's `_async` calls. Of its errors, only NoNodeError is passed on as it is."""
        try:
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                await self._settled.wait()
            async with self._call_slots:
                if self._closed or not self.link.kazoo.connected:
                    raise exceptions.ConnectionLoss
                if self._has_expired:
                    raise exceptions.SessionExpiredError
                return await self._reply(send(*arguments, **options))
        except exceptions.NoNodeError:
            raise
        except (exceptions.KazooException, TimeoutError) as error:
            raise self.translate(error) from error

    def translate(self, error: Exception) -> HypercellError:
        where = f"the catalog at {self.link.servers}"
        match error:
            case exceptions.NoAuthError() if self._credentials and not self._credentials.is_service:
                return HypercellError(Code.ACCESS_DENIED, f"{where} keeps that for services")
            case exceptions.NoAuthError():
                return HypercellError(Code.BAD_CONFIGURATION, f"an ACL in {where} shuts Hypercell out")
            case exceptions.AuthFailedError() if self._credentials:  # hyperspace's answer to a revoked certificate
                cause = f"the certificate in {self._credentials.path} has been revoked; ask for a new one"
                return HypercellError(Code.ACCESS_DENIED, cause)
            case exceptions.BadArgumentsError() | exceptions.NoChildrenForEphemeralsError():
                return HypercellError(Code.BAD_CONFIGURATION, f"{where} refuses a node's path: {error!r}")
            case exceptions.SystemZookeeperError():
                return Unavailable(Code.STORAGE_FAILED, f"{where} cannot write to its disk")
        return Unavailable(Code.COMM_NOT_CONNECTED, f"{where}: {error!r}{self.link.sockets.hint}")

    def watcher(self, watch: Watch | None) -> Callable[[object], None] | None:
        return None if watch is None else _Watcher(self, watch)

    async def _reply(self, result: Any) -> Any:
        """Wait for a reply. Break the connection if the server owes one and has sent none, to any user, for too long.

        kazoo pings only when idle, so under steady calls it would never notice.
        """
        done, break_connection = self._loop.create_future(), self.link.breaker()
        patience = min(self.link.sockets.patience, CALL_TIMEOUT_SECONDS)
        silence: asyncio.TimerHandle

        def note_reply(_: object) -> None:
            self.link.last_reply = time.monotonic()
            self._on_loop(_wake, done)

        def leave_if_silent() -> None:
            nonlocal silence
            if result.ready():
                return
            if (left := self.link.last_reply + patience - time.monotonic()) > 0:
                silence = self._loop.call_later(left, leave_if_silent)
            else:
                break_connection()

        result.rawlink(note_reply)
        silence = self._loop.call_later(patience, leave_if_silent)
        async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
            await done
        silence.cancel()  # not if the caller gave up: the server still owes the reply
        return result.get_nowait()

    def _settle(self) -> None:
        if self._closed or self.link.is_connected or (self.link.refusal and not self.link.was_connected):
            self._settled.set()
        else:
            self._settled.clear()

    def _stop(self, stopped: asyncio.Future[None]) -> None:
        self.link.stop()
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
