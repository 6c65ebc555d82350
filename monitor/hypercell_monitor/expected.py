"""The processes that ought to run. The catalog knows only of masters and range servers, and only of live ones."""

from __future__ import annotations

import asyncio
import contextlib

from hypercell.metrics.collection import ANSWER_SECONDS
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import split_address
from hypercell.service.roles import MEMBER_ROLES, PURPOSES
from hypercell_monitor.cluster_state import Process


def parse_expected(text: str) -> Process:
    role, _, rest = text.partition("/")
    name, _, address = rest.partition("@")
    if role not in PURPOSES or not name or not (address or role in MEMBER_ROLES):
        cause = f"--expect takes ROLE/NAME@HOST:PORT (for a master or rangeserver, ROLE/NAME will do), not '{text}'"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    if address:
        split_address(address)
    return Process(role, name, address, "down")


async def probe(process: Process) -> Process:
    """A master or a range server counts as down until the catalog says otherwise.

    The kernel accepts connections for a frozen process too, so send EOF: only a running process then closes its end.
    """
    if process.role in MEMBER_ROLES:
        return process
    state = "down"
    with contextlib.suppress(OSError):
        async with asyncio.timeout(ANSWER_SECONDS):
            reader, writer = await asyncio.open_connection(*split_address(process.address))
            state = "silent"
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                writer.write_eof()
                await reader.read(1)
            state = "up"
    return process._replace(state=state)
