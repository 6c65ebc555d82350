"""The CQL gateway as a process."""

from __future__ import annotations

import argparse
import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from hypercell.catalog import records
from hypercell.catalog.records import ClusterRecord, MemberRecord
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.release import RELEASE
from hypercell.rpc.address import join_address, split_address
from hypercell.runtime.clock import Clock
from hypercell.service.client_port import ClientPort, add_take_over
from hypercell.service.options import RegisteredOptions
from hypercell_cqlbroker.connection import Connection
from hypercell_cqlbroker.gateway import Gateway


@dataclass(frozen=True)
class GatewayOptions(RegisteredOptions):
    take_over: bool = False

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        add_take_over(parser)


@asynccontextmanager
async def serve(options: GatewayOptions, clock: Clock | None = None) -> AsyncIterator[str]:
    """Wait for hyperspace and the catalog, and only then listen."""
    settings = options.settings
    async with AsyncExitStack() as stack:
        client = await Client.connect(
            options.hyperspace, settings, wait=settings.request_timeout, credentials=options.credentials
        )
        stack.push_async_callback(client.close)
        cluster_id = await client.cluster.retry(lambda: _cluster_id(client))
        gateway: Gateway
        port = await ClientPort.open("cqlbroker", options, options.take_over, lambda: Connection(gateway))
        stack.callback(port.close)
        member = MemberRecord(options.name, await _numeric(options.advertised(port.address)), options.origin, RELEASE)
        gateway = Gateway(client, cluster_id, member, settings, clock or Clock())
        stack.push_async_callback(gateway.close)
        await gateway.view.load()
        await port.start()
        await port.announce(client.cluster.catalog, gateway.tasks, member.address)
        gateway.tasks.spawn(port.until_predecessor_ends())
        gateway.tasks.spawn(port.retire_when_replaced(gateway.until_no_clients, settings.cql_retire_timeout))
        yield port.address
        port.close()
        await gateway.drain()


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
