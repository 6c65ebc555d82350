"""The CQL gateway as a process."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from hypercell.catalog import records
from hypercell.catalog.records import ClusterRecord, MemberRecord
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import serving_with
from hypercell.runtime.clock import Clock
from hypercell.service.options import RegisteredOptions
from hypercell_cqlbroker.connection import Connection
from hypercell_cqlbroker.gateway import Gateway

BACKLOG_CONNECTIONS = 4096


@dataclass(frozen=True)
class GatewayOptions(RegisteredOptions):
    pass


@asynccontextmanager
async def serve(options: GatewayOptions, clock: Clock | None = None) -> AsyncIterator[str]:
    """Wait for hyperspace and the catalog, and only then listen."""
    settings, loop = options.settings, asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        client = await Client.connect(
            options.hyperspace, settings, wait=settings.request_timeout, credentials=options.credentials
        )
        stack.push_async_callback(client.close)
        cluster_id = await client.cluster.retry(lambda: _cluster_id(client))
        gateway: Gateway
        host, port = split_address(options.listen)
        tls = serving_with(options.credentials)
        listener = await loop.create_server(
            lambda: Connection(gateway), host, port, backlog=BACKLOG_CONNECTIONS, start_serving=False, **tls
        )
        stack.callback(listener.close)
        address = join_address(host, listener.sockets[0].getsockname()[1])
        member = MemberRecord(options.name, await _numeric(options.advertised(address)), options.origin)
        gateway = Gateway(client, cluster_id, member, settings, clock or Clock())
        stack.push_async_callback(gateway.close)
        await gateway.view.load()
        await listener.start_serving()
        yield address


async def _cluster_id(client: Client) -> str:
    await client.cluster.sync_catalog()
    if stored := await client.cluster.catalog.get(records.CLUSTER, ClusterRecord):
        return stored.record.id
    raise Unavailable(Code.NOT_SERVING, "no master has set up the catalog")


async def _numeric(address: str) -> str:
    """The protocol names nodes by IP address."""
    host, port = split_address(address)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        cause = f"drivers need an IP address, and {host} has none ({error}); give one in --advertise"
        raise HypercellError(Code.BAD_CONFIGURATION, cause) from None
    _, _, _, _, first = min(found, key=lambda each: each[0] != socket.AF_INET)
    return join_address(str(first[0]), port)
