"""`hypercell drain` and `hypercell evict`: the two ways of taking a server out of a running cluster."""

from __future__ import annotations

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hypercell.client.client import Client
from hypercell.cluster_dir.login import login_from
from hypercell.cluster_dir.state import locate
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.settings import Settings

T = TypeVar("T")

EVICT_SECONDS = 3  # for connecting, and again for evicting; short, since a restart waits for this


def drain(options: argparse.Namespace) -> None:
    asyncio.run(call_cluster(options, lambda client: client.drain(options.name)))
    print(f"{options.name} has no ranges, and gets none until it restarts")


def evict(options: argparse.Namespace) -> None:
    if not options.origin:
        raise HypercellError(Code.INVALID_ARGUMENT, "the origin is empty")
    settings = Settings(request_timeout=EVICT_SECONDS)
    asyncio.run(call_cluster(options, lambda client: client.evict(options.origin), settings, check_release=False))


async def call_cluster(
    options: argparse.Namespace,
    call: Callable[[Client], Awaitable[T]],
    settings: Settings | None = None,
    *,
    check_release: bool = True,
) -> T:
    """Connect to the cluster that --dir or --hyperspace names, for one call."""
    hyperspace, credentials = locate(options.dir, options.hyperspace, options.cert, login_from(options))
    settings = settings or Settings()
    wait = min(settings.session_timeout, settings.request_timeout)
    client = await Client.connect(hyperspace, settings, wait=wait, credentials=credentials, check_release=check_release)
    try:
        return await call(client)
    finally:
        await client.close()
