"""The port at which a broker serves its clients. A new broker can take it over from a running one."""

from __future__ import annotations

import argparse
import asyncio
import logging
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Self

from hypercell.catalog.census import Announcement
from hypercell.catalog.connection import Connection
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import HANDSHAKE_SECONDS
from hypercell.runtime.tasks import Tasks
from hypercell.service import socket_handoff
from hypercell.service.optional_tls import OptionalTls
from hypercell.service.options import ServiceOptions

BACKLOG_CONNECTIONS = 4096
MAX_OPEN_FILES = 2**20  # where the system sets no limit
ACCEPT_SECONDS = 0.1  # for a connection that was just accepted to reach the broker

logger = logging.getLogger(__name__)


def add_take_over(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--take-over", action="store_true", help="take the port from a broker that has it")


class ClientPort:
    """`open` gets the port, and `start` accepts connections. Until then, any predecessor goes on accepting them."""

    def __init__(
        self,
        role: str,
        options: ServiceOptions,
        listeners: list[asyncio.Server],
        handoff: socket_handoff.Handoff | None,
    ) -> None:
        self.address = join_address(split_address(options.listen)[0], listeners[0].sockets[0].getsockname()[1])
        self.inherited = handoff.state if handoff else b""  # what the predecessor passed on
        self._role, self._options, self._listeners, self._handoff = role, options, listeners, handoff
        self._control: socket.socket | None = None
        self._announcement: Announcement | None = None

    @classmethod
    async def open(
        cls, role: str, options: ServiceOptions, take_over: bool, protocol: Callable[[], asyncio.BaseProtocol]
    ) -> Self:
        _allow_many_connections()
        if options.credentials:
            protocol = partial(OptionalTls, protocol, options.credentials, Tasks())
        loop = asyncio.get_running_loop()
        listen = partial(loop.create_server, protocol, backlog=BACKLOG_CONNECTIONS, start_serving=False)
        if take_over and (handoff := await asyncio.to_thread(socket_handoff.claim, role, options.listen)):
            return cls(role, options, [await listen(sock=each) for each in handoff.listeners], handoff)
        return cls(role, options, [await listen(*split_address(options.listen))], None)

    async def start(self) -> None:
        for listener in self._listeners:
            await listener.start_serving()
        if self._handoff:
            await asyncio.to_thread(socket_handoff.confirm, self._handoff)
        if not self._options.is_embedded:  # its process would need the port again at its next start
            self._control = socket_handoff.listen_for_successor(self._role, self.address)

    async def announce(self, catalog: Connection, tasks: Tasks, address: str) -> None:
        """List the broker among the cluster's processes."""
        self._announcement = Announcement(catalog, self._options.describe(self._role, address), tasks)
        await self._announcement.try_now()

    def close(self) -> None:
        """Accept no more connections."""
        for listener in self._listeners:
            listener.close()

    async def until_predecessor_ends(self) -> None:
        if self._handoff:
            with self._handoff.link as link, suppress(OSError):
                await asyncio.get_running_loop().sock_recv(link, 1)

    async def retire_when_replaced(
        self, until_no_clients: Callable[[], Awaitable[None]], seconds: float, state: Callable[[], bytes] = bytes
    ) -> None:
        """Give the port and one line of `state` to a successor. Then dismiss the service when its clients have gone."""
        if self._control is None:
            return
        with self._control as control:
            link = await socket_handoff.await_successor(control, self._listeners, state)
        logger.info("a new broker has the port; this one ends with its last connection")
        if self._announcement:
            self._announcement.retire()
        with link:
            try:
                async with asyncio.timeout(seconds):
                    await asyncio.sleep(HANDSHAKE_SECONDS if self._options.credentials else ACCEPT_SECONDS)
                    await until_no_clients()
            except TimeoutError:
                logger.warning("the retire timeout of %g s has passed; closing the connections that are left", seconds)
        self._options.dismissed.set()


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and the usual soft limit on those is 1024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else hard, hard))
