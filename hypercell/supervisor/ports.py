"""Loopback ports that stay ours between being picked and being listened on, and across restarts."""

from __future__ import annotations

import contextlib
import socket
import sys
from collections.abc import Iterator

from hypercell.rpc.address import join_address
from hypercell.service.roles import LOOPBACK


@contextlib.contextmanager
def reserve(port: int = 0) -> Iterator[str]:
    """Give the address of a port that no one listens on; 0 picks one.

    Linux gives a bound port to no one who asks for just any port, yet lets a server that names it
    listen there, as long as both sockets have SO_REUSEADDR and ours does not listen.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, port))
        address = join_address(*holder.getsockname())
        if sys.platform != "linux":
            holder.close()
        yield address


@contextlib.contextmanager
def reserve_preferably(port: int) -> Iterator[str]:
    """Give this port, or any other if it is in use or another cluster has reserved it in this way."""
    with contextlib.ExitStack() as held:
        try:
            if sys.platform == "linux":  # two that start together could both reserve it, but only one gets this name
                held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0hypercell-port-{port}")
            address = held.enter_context(reserve(port))
        except OSError:
            held.close()
            address = held.enter_context(reserve())
        yield address


def is_free(port: int) -> bool:
    try:
        with reserve(port):
            return True
    except OSError:
        return False
