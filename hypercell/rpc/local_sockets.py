"""A server on loopback, without TLS, also listens on a Unix socket, which costs its callers less than TCP does.

The socket has an abstract name, made from the TCP address. Such a name is seen only in the server's network namespace,
and goes when the server does. Whoever can reach it could reach the port too.
"""

from __future__ import annotations

import socket
from contextlib import ExitStack

from hypercell.model.limits import MIB

SEND_BUFFER_BYTES = MIB  # Linux grants at most net.core.wmem_max
LOOPBACK = ("127.0.0.1", "::1")  # or any local user could take the name of another machine's server


def bound_to(address: str) -> socket.socket:
    with ExitStack() as closer:
        listener = closer.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(_name_of(address))
        closer.pop_all()
    return listener


def connected_to(address: str) -> socket.socket | None:
    """Return None if no server of this machine takes the connection at once."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    widen(connection)
    if connection.connect_ex(_name_of(address)):
        connection.close()
        return None
    return connection


def widen(end: socket.socket) -> None:
    """Unlike TCP's, its buffer does not grow by itself. With the usual size, a page or a batch takes several turns."""
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)


def _name_of(address: str) -> bytes:
    return f"\0hypercell/{address}".encode()
