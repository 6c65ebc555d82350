"""Asks each node of a ZooKeeper ensemble whether it serves. A session shows only that a majority does."""

from __future__ import annotations

import asyncio
import contextlib

from hypercell.catalog.hosts import split_hosts
from hypercell.model.errors import HypercellError
from hypercell.rpc.address import split_address
from hypercell.rpc.credentials import Credentials, calling_with

DEFAULT_PORT = 2181


async def ensemble_faults(hosts: str, credentials: Credentials | None, seconds: float) -> list[str]:
    """Return a sentence for each node that is not in the quorum. A lone node is not asked: it is the catalog."""
    nodes = list(dict.fromkeys(node.strip() for node in split_hosts(hosts)[0].split(",")))
    if len(nodes) == 1:
        return []
    faults = await asyncio.gather(*(_fault_of(node, credentials, seconds) for node in nodes))
    return [f"ZooKeeper at {node} {fault}" for node, fault in zip(nodes, faults, strict=True) if fault]


async def _fault_of(node: str, credentials: Credentials | None, seconds: float) -> str:
    """ZooKeeper allows `srvr` whatever its list of four-letter commands says."""
    has_port = node.rpartition(":")[2].isdigit()
    try:
        async with asyncio.timeout(seconds):
            address = split_address(node if has_port else f"{node}:{DEFAULT_PORT}")
            reader, writer = await asyncio.open_connection(*address, **calling_with(credentials))
            with contextlib.closing(writer):
                writer.write(b"srvr")
                async for line in reader:
                    if line.startswith(b"Mode: "):
                        mode = line.split()[1].decode(errors="replace")
                        return (
                            "" if mode in ("leader", "follower", "observer") else f"runs {mode}, outside the ensemble"
                        )
    except ConnectionRefusedError:
        return "is down"
    except (OSError, HypercellError, ValueError):
        return "does not answer"
    return "is not in the quorum"
