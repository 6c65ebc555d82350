"""Serves a backend, with a thread for each connection.

Storage calls block, so an event loop would have to pass each one to a thread and back. Here the
thread that reads a log append also syncs it and replies.
"""

from __future__ import annotations

import logging
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import HANDSHAKE_SECONDS, Credentials, peer_of
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker.backend import Backend
from hypercell_dfsbroker.peer import Peer, SharedMemory
from hypercell_dfsbroker.session import Session
from hypercell_idl.processes import ProcessInfo

MAX_CONNECTIONS = 2048  # past it, a new one is closed at once, and its client retries
ACCEPT_PAUSE_SECONDS = 0.1  # after running out of descriptors or threads
_NAMELESS = partial(ProcessInfo, "dfsbroker", "dfsbroker")

logger = logging.getLogger(__name__)


class BrokerServer:
    """Listens, at `address`, from its creation until `close`. The backend stays the caller's to close."""

    def __init__(
        self,
        backend: Backend,
        listen: str = "127.0.0.1:0",
        max_connections: int = MAX_CONNECTIONS,
        credentials: Credentials | None = None,
        capacity: int = Settings.memory_in_flight,
        describe: Callable[[str], ProcessInfo] = _NAMELESS,  # given its address
    ) -> None:
        host, port = split_address(listen)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=1024)
        self.address = join_address(host, self._listener.getsockname()[1])
        self._about = describe(self.address)
        self.memory = SharedMemory(capacity)
        self._backend = backend
        self._credentials = credentials
        self._max_connections = max_connections
        self._closing = threading.Event()
        self._lock = threading.Lock()  # a connection in `_threads` is open while this is held
        self._threads: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept_all, name="dfs-accept", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Break every connection, and wait for the calls under way."""
        self._closing.set()
        _wake(self._listener)
        self._acceptor.join()
        self._listener.close()
        with self._lock:
            threads = list(self._threads.values())
            for connection in self._threads:
                _wake(connection)
        for thread in threads:
            thread.join()

    def _accept_all(self) -> None:
        while not self._closing.is_set():
            try:
                connection, (caller, *_) = self._listener.accept()
                self._admit(connection, caller)
            except (OSError, RuntimeError) as error:
                if not self._closing.wait(ACCEPT_PAUSE_SECONDS):
                    logger.warning("cannot take a connection: %s", error)

    def _admit(self, connection: socket.socket, caller: str) -> None:
        if self._credentials:  # the handshake is left to the connection's own thread
            with suppress(OSError), connection:  # the peer may have gone already
                wrap = self._credentials.server.wrap_socket
                connection = wrap(connection, server_side=True, do_handshake_on_connect=False)
            if not isinstance(connection, ssl.SSLSocket):
                return
        thread = threading.Thread(target=self._serve, args=(connection, caller), name="dfs-session", daemon=True)
        with self._lock:
            try:
                if len(self._threads) >= self._max_connections:
                    raise RuntimeError(f"{self._max_connections} are open already")
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # frees a vanished peer's thread
                thread.start()
            except (OSError, RuntimeError):
                connection.close()
                raise
            self._threads[connection] = thread

    def _serve(self, connection: socket.socket, caller: str) -> None:
        try:
            if not isinstance(connection, ssl.SSLSocket) or _proves_service(connection):
                Session(self._backend, Peer(connection, self.memory), self._about).serve(caller)
        finally:
            with self._lock:
                del self._threads[connection]
                connection.close()


def _proves_service(connection: ssl.SSLSocket) -> bool:
    """Do the TLS handshake, and admit only services: storage has no per-namespace rights."""
    try:
        connection.settimeout(HANDSHAKE_SECONDS)
        connection.do_handshake()
        connection.settimeout(None)
    except OSError:
        return False
    return peer_of(connection).user is None


def _wake(blocked: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(blocked, socket.SHUT_RDWR)  # SSLSocket's own would drop TLS under its reader
