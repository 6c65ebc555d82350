"""Gateways inside a range server's process. They save a hop, but share its core and end with it."""

from __future__ import annotations

import argparse
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc import in_process
from hypercell.rpc.address import split_address
from hypercell.rpc.server import RpcServer
from hypercell.service.options import MemberOptions, require_reachable
from hypercell.service.roles import embedded_name
from hypercell_idl.rangeserver import GetRow, GetRows, ScanPage, Write
from hypercell_idl.typed_rows import ReadRows, WriteRows

OPTIONS = {"thriftbroker": "ThriftBrokerOptions", "cqlbroker": "GatewayOptions"}  # the class in each one's `service`
FREQUENT_CALLS = GetRow, GetRows, ScanPage, Write, ReadRows, WriteRows  # the others go through a socket

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmbeddingOptions(MemberOptions):
    thrift_listen: str = ""
    cql_listen: str = ""
    cql_advertise: str = ""

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        for flag, gateway in (("--thrift-listen", "a Thrift broker"), ("--cql-listen", "a CQL gateway")):
            parser.add_argument(flag, metavar="HOST:PORT", default="", help=f"also run {gateway}, in this process")
        meaning = "where drivers reach that gateway (default: as --cql-listen)"
        parser.add_argument("--cql-advertise", metavar="HOST[:PORT]", default="", help=meaning)

    @property
    def addresses(self) -> list[str]:
        return [*filter(None, (self.listen, self.thrift_listen, self.cql_listen))]

    def check(self) -> None:
        super().check()
        for address in self.addresses:
            split_address(address)
        if self.cql_advertise and not self.cql_listen:
            raise HypercellError(Code.BAD_CONFIGURATION, "--cql-advertise needs --cql-listen")
        if self.cql_listen:
            require_reachable(self.cql_listen, self.cql_advertise, "--cql-")

    def gateways(self) -> dict[str, dict[str, Any]]:
        """Return the options of each gateway that is wanted, by its role."""
        own = {
            "thriftbroker": {"listen": self.thrift_listen},
            "cqlbroker": {"listen": self.cql_listen, "advertise": self.cql_advertise, "origin": self.origin},
        }
        shared = {"settings": self.settings, "credentials": self.credentials, "hyperspace": self.hyperspace}
        return {
            role: {"name": embedded_name(self.name, role), "is_embedded": True, **shared, **options}
            for role, options in own.items()
            if options["listen"]
        }


@asynccontextmanager
async def embedded_gateways(options: EmbeddingOptions, server: RpcServer) -> AsyncIterator[None]:
    """Each is imported only if it is wanted."""
    async with AsyncExitStack() as running:
        if gateways := options.gateways():
            running.enter_context(in_process.offering(options.advertised(server.address), server, FREQUENT_CALLS))
        for role, fields in gateways.items():
            service = importlib.import_module(f"hypercell_{role}.service")
            address = await running.enter_async_context(service.serve(getattr(service, OPTIONS[role])(**fields)))
            logger.info("%s listens at %s", fields["name"], address)
        yield
