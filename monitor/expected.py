"""The processes that ought to run. The catalog knows only of masters and range servers, and only of live ones."""

from __future__ import annotations

import asyncio

from hypercell.errors import Code, HypercellError
from hypercell.roles import PURPOSES, REGISTERED_ROLES
from hypercell.rpc.address import split_address
from monitor.picture import Process

CONNECT_SECONDS = 2


def parse_expected(text: str) -> Process:
    role, _, rest = text.partition("/")
    name, _, address = rest.partition("@")
    if role not in PURPOSES or not name or not (address or role in REGISTERED_ROLES):
        cause = f"--expect takes ROLE/NAME@HOST:PORT (for a master or rangeserver, ROLE/NAME will do), not '{text}'"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    if address:
        split_address(address)
    return Process(role, name, address, "down")


async def probe(process: Process) -> Process:
    """A master or a range server counts as down until the catalog says otherwise."""
    if process.role in REGISTERED_ROLES:
        return process
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            transport, _ = await asyncio.get_running_loop().create_connection(
                asyncio.Protocol, *split_address(process.address)
            )
    except OSError:
        return process
    transport.close()
    return process._replace(state="up")
