"""The Thrift broker as a process."""

from __future__ import annotations

import argparse
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from msgspec import json

from hypercell.client.client import Client
from hypercell.model.errors import Code, Unavailable
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.clock import Clock
from hypercell.service.client_port import ClientPort, add_take_over
from hypercell.service.options import CatalogOptions
from hypercell_thriftbroker.broker import Broker, OpenNamespace
from hypercell_thriftbroker.connection import Connection
from hypercell_thriftbroker.memory import Memory


@dataclass(frozen=True)
class ThriftBrokerOptions(CatalogOptions):
    take_over: bool = False

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        add_take_over(parser)


@asynccontextmanager
async def serve(options: ThriftBrokerOptions) -> AsyncIterator[str]:
    """Wait for hyperspace and the catalog, and only then listen."""
    settings, credentials = options.settings, options.credentials
    async with AsyncExitStack() as stack:
        client = await Client.connect(
            options.hyperspace, settings, wait=settings.request_timeout, credentials=credentials
        )
        stack.push_async_callback(client.close)
        await _await_catalog(client, settings.request_timeout)
        broker = Broker(client, settings.thrift_files_dir, Clock(), Memory.of(settings.memory_in_flight))
        stack.push_async_callback(broker.close)
        await client.cluster.retry(broker.grants.reload)
        port = await ClientPort.open("thriftbroker", options, options.take_over, lambda: Connection(broker))
        stack.callback(port.close)
        if port.inherited:
            broker.inherited = dict(json.decode(port.inherited, type=list[OpenNamespace]))
        await port.start()
        await port.announce(client.cluster.catalog, broker.tasks, port.address)
        broker.tasks.spawn(_outlive_predecessor(broker, port))
        broker.tasks.spawn(
            port.retire_when_replaced(
                broker.until_no_callers, settings.thrift_retire_timeout, lambda: json.encode(broker.open_namespaces())
            )
        )
        yield port.address


async def _outlive_predecessor(broker: Broker, port: ClientPort) -> None:
    await port.until_predecessor_ends()
    broker.inherited = {}


async def _await_catalog(client: Client, seconds: float) -> None:
    """In a new cluster, there is no root namespace until the first master has started."""
    backoff = Backoff(seconds)
    while not await client.namespace_exists("/"):
        await backoff.pause(Unavailable(Code.NOT_SERVING, "no master has set up the catalog"))
