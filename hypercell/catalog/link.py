"""One connection to ZooKeeper or hyperspace. Event loops on any threads of a process may share it.

ZooKeeper accepts only `maxClientCnxns` connections from an address, so a program cannot have one for each `connect()`.
"""

from __future__ import annotations

import contextlib
import logging
import math
import os
import socket
import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from kazoo import exceptions
from kazoo.client import KazooClient, KazooState
from kazoo.retry import KazooRetry

from hypercell.catalog.tls_sockets import TlsSocketHandler
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import Credentials

RECONNECT_SECONDS = (0.02, 0.25)  # the first pause, and the longest
PATIENCE_SHARE, MIN_PATIENCE_SECONDS = 1 / 3, 1  # of the session timeout, for one node of an ensemble

logging.getLogger("kazoo").setLevel(logging.ERROR)  # it warns of every try to reconnect

_lock = threading.Lock()  # guards `_shared`, and changes to each link's users
_shared: dict[Link, Hashable] = {}  # with what another user must have in common to join it


class User(Protocol):
    """It is called on kazoo's thread."""

    def link_changed(self) -> None: ...

    def link_moved(self) -> None: ...


class Link:
    """It reconnects by itself, with a new session if the old one has expired."""

    def __init__(self, servers: str, timeout: float, credentials: Credentials | None) -> None:
        self.servers = servers
        self.timeout = timeout  # seconds; once connected, what the server granted
        self.is_connected = False
        self.was_connected = False
        self.last_reply = -math.inf  # when any user's call last ended, by time.monotonic()
        self.refusal: HypercellError | None = None  # a permanent failure of the first handshake, if any
        self.sockets = TlsSocketHandler(credentials, self._refuse)
        self._users: set[User] = set()
        first, longest = RECONNECT_SECONDS
        retry = KazooRetry(max_tries=-1, delay=first, max_delay=longest, ignore_expire=True)
        try:
            self.kazoo = KazooClient(servers, timeout=timeout, handler=self.sockets, connection_retry=retry)
        except ValueError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"'{servers}' is not a list of HOST:PORT: {error}") from error
        self._set_patience()
        self._follow_connections()

    @classmethod
    def acquire(
        cls, user: User, servers: str, timeout: float, credentials: Credentials | None, group: str | None
    ) -> Link:
        """Return a started link. Users with the same `group`, servers and identity share one; None shares with no one.

        A link that has lost its server takes no new user: the address may now be another cluster's, or refuse it.
        """
        terms = None if group is None else (group, timeout, _identity(credentials))
        with _lock:
            alike = (link for link, its in _shared.items() if (its, link.servers) == (terms, servers))
            link = next((link for link in alike if link.is_connected or not (link.was_connected or link.refusal)), None)
            if link is None:
                link = cls(servers, timeout, credentials)
                link.kazoo.start_async()
                if terms:
                    _shared[link] = terms
            link._users.add(user)
        return link

    def release(self, user: User) -> bool:
        """Return whether that was the last user, who must then call `stop`."""
        with _lock:
            self._users.remove(user)
            if not self._users:
                _shared.pop(self, None)
            return not self._users

    def stop(self) -> None:
        """End the session. This blocks for as long as the server does not answer."""
        self.kazoo.stop()
        self.kazoo.close()

    def follow(self, find_servers: Callable[[], str | None]) -> None:
        """Ask where the servers are before each new connection, on kazoo's thread. None means that there are none."""

        def check_address() -> None:
            if (servers := find_servers()) is None:  # the old port may be another cluster's by now
                raise ConnectionRefusedError("the cluster is not running")
            if servers != self.servers:
                self.servers = servers
                self.kazoo.set_hosts(servers)
                for user in self._users.copy():
                    user.link_moved()
                raise ConnectionRefusedError("the cluster has moved")

        self.sockets.check_address = check_address

    def drop_watchers(self, is_unwanted: Callable[[object], bool]) -> None:
        """kazoo keeps a watcher until its node changes, which may be never."""
        for watchers in [*self.kazoo._data_watchers.copy().values(), *self.kazoo._child_watchers.copy().values()]:
            watchers.difference_update([*filter(is_unwanted, watchers.copy())])

    def breaker(self) -> Callable[[], None]:
        """Return a function that breaks the present connection, and no later one."""
        current = self.kazoo._connection._socket

        def shut_down() -> None:
            if current:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(current, socket.SHUT_RDWR)  # SSLSocket.shutdown is not thread-safe

        return shut_down

    def _set_patience(self) -> None:
        """kazoo would wait a whole session timeout for a node that has vanished, and so lose the session."""
        if len(self.kazoo.hosts) > 1:
            self.sockets.patience = max(self.timeout * PATIENCE_SHARE, MIN_PATIENCE_SECONDS)

    def _follow_connections(self) -> None:
        """Wrap kazoo's private `_connect`, the only place that sees the session timeout that the server granted."""
        connect = self.kazoo._connection._connect

        def connect_and_learn(host: str, address: str, port: int) -> Any:
            try:
                read_timeout_ms, connect_timeout_ms = connect(host, address, port)
            except exceptions.ConnectionDropped:
                if self.kazoo._connection._socket:
                    self.sockets.diagnose_disconnect((address, port), probe=not self.was_connected)
                raise
            self.timeout = read_timeout_ms * 3 / 2 / 1000
            self._set_patience()
            self.sockets.hint = ""
            self.is_connected = self.was_connected = True
            self._announce()
            return read_timeout_ms, connect_timeout_ms

        def notice(state: str) -> None:
            if state != KazooState.CONNECTED:
                self.is_connected = False
                self._announce()

        self.kazoo._connection._connect = connect_and_learn
        self.kazoo.add_listener(notice)

    def _refuse(self, error: HypercellError) -> None:
        if not self.was_connected:
            self.refusal = error
            self._announce()

    def _announce(self) -> None:
        for user in self._users.copy():
            user.link_changed()


def _identity(credentials: Credentials | None) -> Hashable:
    """Return what decides whom the server takes us for, and whom we trust. It never sees a name or a password."""
    if credentials is None:
        return None
    try:
        content = credentials.path.read_bytes()
    except OSError as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot read {credentials.path}: {error.strerror}") from None
    return (content,) if credentials.login else (content, credentials.user)


def _after_fork() -> None:
    """The child has none of kazoo's threads, and the sockets are its parent's."""
    global _lock
    _lock = threading.Lock()
    _shared.clear()


os.register_at_fork(after_in_child=_after_fork)
