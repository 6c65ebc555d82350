"""Who may see what. Without TLS, everyone counts as a service."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from aiohttp import web

from hypercell.metrics.collection import ANSWER_SECONDS
from hypercell.model.errors import Code, Unavailable
from hypercell.rpc.credentials import peer_of
from hypercell_idl.access import Right
from hypercell_monitor.observer import Observer


async def admit(observer: Observer, request: web.Request) -> Callable[[str], bool]:
    """Return a test of which tables the user may read. If the catalog is unreachable, the cached rights apply."""
    if (transport := request.transport) is None:
        raise Unavailable(Code.COMM_BROKEN_CONNECTION, "the viewer has gone")
    if (user := peer_of(transport.get_extra_info("ssl_object")).user) is None:
        return lambda path: True
    if (grants := observer.grants) is None:
        raise Unavailable(Code.CONNECT_ERROR_HYPERSPACE, f"the catalog, which has the rights of {user}, is away")
    with contextlib.suppress(Unavailable, TimeoutError):
        await asyncio.wait_for(grants.reload(), ANSWER_SECONDS)
    rights = grants.of(user)
    rights.require_any()
    return partial(rights.allows_table, Right.READ)
