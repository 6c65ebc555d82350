"""Reserves ports from when they are picked until a service listens on them, and across restarts."""

from __future__ import annotations

import contextlib
import socket
import sys
from collections.abc import Iterator

from hypercell.rpc.address import join_address
from hypercell.service.roles import LOOPBACK


@contextlib.contextmanager
def reserve(port: int = 0, host: str = LOOPBACK) -> Iterator[str]:
    """Reserve a free port and yield its address; 0 picks one.

    Linux never assigns a bound port to a bind to port 0. A server that names the port can still listen on it, as long
    as both sockets have SO_REUSEADDR and ours does not listen.
    """
    family, _, _, _, wanted = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    with socket.socket(family) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(wanted)
        address = join_address(host, holder.getsockname()[1])
        if sys.platform != "linux":
            holder.close()
        yield address


@contextlib.contextmanager
def reserve_preferably(port: int, host: str = LOOPBACK) -> Iterator[str]:
    """Reserve this port, or any other if it is in use or another cluster has reserved it with this function."""
    with contextlib.ExitStack() as held:
        try:
            if sys.platform == "linux":  # two clusters could both bind the port, but only one can bind this name
                held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0hypercell-port-{port}")
            address = held.enter_context(reserve(port, host))
        except OSError:
            held.close()
            address = held.enter_context(reserve(0, host))
        yield address


def is_free(port: int) -> bool:
    try:
        with reserve(port):
            return True
    except OSError:
        return False
