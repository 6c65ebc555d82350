"""Keeps a few calls of a load under way."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hypercell.bulk.files import in_thread
from hypercell.runtime.tasks import dismiss
from hypercell.typed.rows import TypedRows

CALLS_AT_ONCE = 6


class Mutations(NamedTuple):
    packed: bytes
    rows: int
    replace_earlier: bool  # so they must not overtake those


class Sender:
    def __init__(self, rows: TypedRows) -> None:
        self._rows = rows
        self._sent = deque[asyncio.Future[None]]()

    async def load(self, mutations: Mutations) -> None:
        await self._leave(0 if mutations.replace_earlier else CALLS_AT_ONCE - 1)
        self._sent.append(self._rows.write(mutations.packed))
        self._sent[-1].add_done_callback(dismiss)

    async def flush(self) -> None:
        await self._leave(0)

    async def load_all(self, batches: Iterator[Mutations], after_each: Callable[[], object] = lambda: None) -> None:
        """Build each batch on a worker thread. If that fails, the earlier ones are still stored."""
        try:
            while batch := await in_thread(lambda: next(batches, None)):
                await self.load(batch)
                after_each()
        except Exception:
            await self.flush()
            raise
        await self.flush()

    async def _leave(self, count: int) -> None:
        while len(self._sent) > count:
            await asyncio.shield(self._sent.popleft())
