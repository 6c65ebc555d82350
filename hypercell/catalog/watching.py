"""Keeps a cache of catalog data up to date."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from hypercell.model.errors import Unavailable
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS


async def follow(changed: asyncio.Event, reload: Callable[[], Awaitable[None]]) -> None:
    """Reload whenever a watch sets `changed`, and retry until that succeeds. `reload` must set the watch again."""
    while await changed.wait():
        changed.clear()
        try:
            await reload()
        except Unavailable:
            changed.set()
            await asyncio.sleep(LONGEST_PAUSE_SECONDS)
