"""How a new broker takes the port from a running one, so that no connection is refused or broken.

They talk over a Linux abstract socket that is named after the port, and only with a process of the same Unix user:

    old -> new   one byte, the version (1), with the listening sockets
    old -> new   one line of state, such as the Thrift broker's open namespace handles
    new -> old   one byte, once it accepts connections
    old -> new   one byte, once it has stopped accepting, and has closed the abstract socket

The old broker serves its existing connections until they close, and keeps this link open until then.
"""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hypercell.model.errors import Code, HypercellError, require_version

VERSION = 1
STEP_SECONDS = 30
MAX_LISTENERS = 16  # a host name may stand for several addresses
IS_POSSIBLE = sys.platform == "linux"

_PEER = struct.Struct("iII")  # pid, uid, gid

logger = logging.getLogger(__name__)


class Handoff(NamedTuple):
    listeners: list[socket.socket]
    state: bytes
    link: socket.socket


def claim(role: str, address: str) -> Handoff | None:
    """Ask the broker at this address for its sockets; None if there is none. This blocks, as does `confirm`."""
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(STEP_SECONDS)
    if not IS_POSSIBLE or link.connect_ex(_socket_name(role, address)) or not _is_own_user(link):
        link.close()
        return None
    version, descriptors, _, _ = socket.recv_fds(link, 1, MAX_LISTENERS)
    if not descriptors:
        raise HypercellError(Code.COMM_BROKEN_CONNECTION, f"the broker at {address} did not hand its port over")
    require_version(f"the broker at {address}", version[0], VERSION)
    with link.makefile("rb") as lines:
        state = lines.readline()
    return Handoff([socket.socket(fileno=descriptor) for descriptor in descriptors], state, link)


def confirm(handoff: Handoff) -> None:
    handoff.link.sendall(b"\0")
    handoff.link.recv(1)
    handoff.link.setblocking(False)


def listen_for_successor(role: str, address: str) -> socket.socket | None:
    if not IS_POSSIBLE:
        return None
    control = socket.socket(socket.AF_UNIX)
    try:
        control.bind(_socket_name(role, address))
    except OSError as error:
        control.close()
        logger.warning("no other broker will be able to take over from this one: %s", error)
        return None
    control.listen()
    control.setblocking(False)
    return control


async def await_successor(
    control: socket.socket, listeners: Sequence[asyncio.Server], state: Callable[[], bytes]
) -> socket.socket:
    """Return the link to a new broker once it has taken over. One that fails before that changes nothing."""
    loop = asyncio.get_running_loop()
    descriptors = [each.fileno() for listener in listeners for each in listener.sockets]
    while True:
        link, _ = await loop.sock_accept(control)
        try:
            async with asyncio.timeout(STEP_SECONDS):
                if _is_own_user(link):
                    socket.send_fds(link, [bytes([VERSION])], descriptors)
                    await loop.sock_sendall(link, state() + b"\n")
                    if await loop.sock_recv(link, 1):
                        break
        except OSError as error:
            logger.warning("a new broker failed to take over: %r", error)
        link.close()
    for listener in listeners:
        listener.close()
    control.close()
    try:
        link.send(b"\0")
    except OSError as error:
        logger.warning("the new broker has gone already: %r", error)
    return link


def _socket_name(role: str, address: str) -> str:
    return f"\0hypercell/{role}/{address}"[:100]


def _is_own_user(link: socket.socket) -> bool:
    _, uid, _ = _PEER.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))
    return bool(uid == os.geteuid())
