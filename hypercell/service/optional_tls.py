"""A gateway's port in a cluster with TLS. A client on loopback may do without TLS, and then must give a password."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable

from hypercell.rpc.address import ip_of
from hypercell.rpc.credentials import HANDSHAKE_SECONDS, Credentials, serving_with
from hypercell.runtime.tasks import Tasks

TLS_HANDSHAKE = b"\x16"  # the first byte of a TLS connection, and of no CQL or Thrift one


class OptionalTls(asyncio.Protocol):
    """Takes an accepted socket from its transport before any byte is read, and gives it to the real protocol."""

    def __init__(self, protocol: Callable[[], asyncio.BaseProtocol], credentials: Credentials, tasks: Tasks) -> None:
        self._protocol, self._credentials, self._tasks = protocol, credentials, tasks

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        with contextlib.closing(transport), contextlib.suppress(OSError):
            self._tasks.spawn(self._hand_over(transport.get_extra_info("socket").dup()))

    async def _hand_over(self, accepted: socket.socket) -> None:
        with contextlib.ExitStack() as on_failure, contextlib.suppress(OSError):
            on_failure.callback(accepted.close)
            is_plain = ip_of(accepted.getpeername()[0]).is_loopback and await _first_byte(accepted) != TLS_HANDSHAKE
            tls = {} if is_plain else serving_with(self._credentials)
            on_failure.pop_all()  # the new transport closes it
            await asyncio.get_running_loop().connect_accepted_socket(self._protocol, accepted, **tls)


async def _first_byte(accepted: socket.socket) -> bytes:
    """It stays in the socket."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(accepted.fileno(), readable.set)
    try:
        await asyncio.wait_for(readable.wait(), HANDSHAKE_SECONDS)
    finally:
        loop.remove_reader(accepted.fileno())
    return accepted.recv(1, socket.MSG_PEEK)
