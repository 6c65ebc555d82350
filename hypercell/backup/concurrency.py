"""Runs tasks concurrently. The first failure cancels the others, and is raised without an ExceptionGroup."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

from hypercell.runtime.tasks import map_concurrently

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 4  # files or tables
RENEWALS_PER_LEASE = 6


async def each(items: Iterable[T], work: Callable[[T], Awaitable[R]]) -> dict[T, R]:
    """Return the results in the order of the items."""
    wanted = list(items)
    return dict(zip(wanted, await map_concurrently(work, wanted, AT_ONCE), strict=True))


@asynccontextmanager
async def renewing(renew: Callable[[], Awaitable[float]]) -> AsyncIterator[None]:
    """Renew a lease in the background during the block. `renew` returns the lease's length in seconds."""

    async def keep(seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds / RENEWALS_PER_LEASE)
            seconds = await renew()

    async with _group() as group:
        keeper = group.create_task(keep(await renew()))
        yield
        keeper.cancel()


@asynccontextmanager
async def _group() -> AsyncIterator[asyncio.TaskGroup]:
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
