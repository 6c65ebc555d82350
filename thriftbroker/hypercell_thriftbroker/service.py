"""The Thrift broker as a process."""

from __future__ import annotations

import argparse
import asyncio
import logging
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from hypercell.client.client import Client
from hypercell.model.errors import Code, Unavailable
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import HANDSHAKE_SECONDS, serving_with
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.clock import Clock
from hypercell.service.options import CatalogOptions
from hypercell_thriftbroker import socket_handoff
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.connection import Connection
from hypercell_thriftbroker.memory import Memory

BACKLOG_CONNECTIONS = 4096
MAX_OPEN_FILES = 2**20  # where the system sets no limit
ACCEPT_SECONDS = 0.1  # for a connection that was just accepted to reach the broker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ThriftBrokerOptions(CatalogOptions):
    take_over: bool = False

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        parser.add_argument("--take-over", action="store_true", help="take the port from a broker that has it")


@asynccontextmanager
async def serve(options: ThriftBrokerOptions) -> AsyncIterator[str]:
    """Wait for hyperspace and the catalog, and only then listen."""
    _allow_many_connections()
    host, _ = split_address(options.listen)
    settings, credentials = options.settings, options.credentials
    async with AsyncExitStack() as stack:
        client = await Client.connect(
            options.hyperspace, settings, wait=settings.request_timeout, credentials=credentials
        )
        stack.push_async_callback(client.close)
        await _await_catalog(client, settings.request_timeout)
        broker = Broker(client, settings.thrift_files_dir, Clock(), Memory.of(settings.memory_in_flight))
        stack.push_async_callback(broker.close)
        listeners = await _listen(broker, options)
        for listener in listeners:
            stack.callback(listener.close)
        address = join_address(host, listeners[0].sockets[0].getsockname()[1])
        if control := socket_handoff.listen_for_successor(address):
            broker.tasks.spawn(_retire_in_time(broker, control, listeners, options))
        yield address


async def _listen(broker: Broker, options: ThriftBrokerOptions) -> list[asyncio.Server]:
    loop, tls = asyncio.get_running_loop(), serving_with(options.credentials)
    listen = partial(loop.create_server, lambda: Connection(broker), backlog=BACKLOG_CONNECTIONS, **tls)
    handoff = await asyncio.to_thread(socket_handoff.claim, options.listen) if options.take_over else None
    if handoff is None:
        return [await listen(*split_address(options.listen))]
    broker.inherited = dict(handoff.namespaces)
    listeners = [await listen(sock=listener) for listener in handoff.listeners]
    await asyncio.to_thread(socket_handoff.confirm, handoff)
    broker.tasks.spawn(_outlive_predecessor(broker, handoff.link))
    return listeners


async def _outlive_predecessor(broker: Broker, link: socket.socket) -> None:
    with link, suppress(OSError):
        await asyncio.get_running_loop().sock_recv(link, 1)
    broker.inherited = {}


async def _retire_in_time(
    broker: Broker, control: socket.socket, listeners: list[asyncio.Server], options: ThriftBrokerOptions
) -> None:
    with control:
        link = await socket_handoff.await_successor(control, listeners, broker.open_namespaces)
    logger.info("a new broker has the port; this one ends with its last connection")
    with link:
        try:
            async with asyncio.timeout(options.settings.thrift_retire_timeout):
                await asyncio.sleep(HANDSHAKE_SECONDS if options.credentials else ACCEPT_SECONDS)
                await broker.until_no_callers()
        except TimeoutError:
            logger.warning("thrift.retire_timeout has passed; closing the connections that are left")
    options.dismissed.set()


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and the usual soft limit on those is 1024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else hard, hard))


async def _await_catalog(client: Client, seconds: float) -> None:
    """In a new cluster, there is no root namespace until the first master has started."""
    backoff = Backoff(seconds)
    while not await client.namespace_exists("/"):
        await backoff.pause(Unavailable(Code.NOT_SERVING, "no master has set up the catalog"))
