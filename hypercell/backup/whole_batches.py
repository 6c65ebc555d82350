"""Keeps a backup from holding only part of a logged batch of CQL."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from hypercell.backup.concurrency import renewing
from hypercell.catalog.records import BATCH_LOG_PATH, new_id
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, HypercellError
from hypercell_idl.backup import BATCH_PAUSE_SECONDS, ListNames, PauseBatches

T = TypeVar("T")

TRIES = 4  # a pause lapses if the master, or the batch log's range, is away for long


async def between_batches(cluster: Cluster, take_snapshots: Callable[[], Awaitable[T]], *, has_log: bool) -> T:
    """Call the function, perhaps more than once, and return the result of a call that no logged batch overlapped."""
    if not has_log:
        taken = await take_snapshots()
        if BATCH_LOG_PATH not in (await cluster.call_master(ListNames())).tables:  # the first such batch makes it
            return taken
    for _ in range(TRIES):
        pause = new_id()
        try:
            if not await cluster.call_master(PauseBatches(pause, "begin")):
                return await take_snapshots()
            async with renewing(partial(_renew, cluster, pause)):
                taken = await take_snapshots()
        except HypercellError:
            with contextlib.suppress(HypercellError):
                await cluster.call_master(PauseBatches(pause, "end"))
            raise
        if await cluster.call_master(PauseBatches(pause, "end")):
            return taken
    raise HypercellError(Code.REQUEST_TIMEOUT, "CQL's logged batches could not be held back while snapshots were taken")


async def _renew(cluster: Cluster, pause: str) -> float:
    await cluster.call_master(PauseBatches(pause, "renew"))
    return BATCH_PAUSE_SECONDS
