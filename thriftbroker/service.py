"""The Thrift broker as a process."""

from __future__ import annotations

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from hypercell.backoff import Backoff
from hypercell.client.client import Client
from hypercell.clock import Clock
from hypercell.errors import Code, Unavailable
from hypercell.hql.files import ConfinedFiles
from hypercell.rpc.address import join_address, split_address
from hypercell.service import ServiceOptions
from thriftbroker.broker import Broker
from thriftbroker.connection import Connection

BACKLOG_CONNECTIONS = 4096
MAX_OPEN_FILES = 2**20  # where the system sets no limit


@asynccontextmanager
async def serve(options: ServiceOptions) -> AsyncIterator[str]:
    """Wait for hyperspace and the catalog, and only then listen."""
    _allow_many_connections()
    host, port = split_address(options.listen)
    settings, loop = options.settings, asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        client = await Client.connect(options.hyperspace, settings, wait=settings.request_timeout)
        stack.push_async_callback(client.close)
        await _await_catalog(client, settings.request_timeout)
        broker = Broker(client, ConfinedFiles(settings.thrift_files_dir), Clock())
        stack.push_async_callback(broker.close)
        listener = await loop.create_server(lambda: Connection(broker), host, port, backlog=BACKLOG_CONNECTIONS)
        stack.callback(listener.close)
        yield join_address(host, listener.sockets[0].getsockname()[1])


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
