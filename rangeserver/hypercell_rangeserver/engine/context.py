"""What the LSM trees of one process share."""

from __future__ import annotations

import asyncio
import itertools
from collections import deque

from hypercell.model.errors import HypercellError
from hypercell.model.ranges import CELL_STORE, store_path
from hypercell.model.scanspec import MAX_TIME, MIN_TIME
from hypercell.runtime.clock import TOLERANCE, HybridClock, TrustedClock
from hypercell.runtime.failpoints import Failpoints
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell.storage.interface import Storage
from hypercell_idl.rangeserver import Credit
from hypercell_rangeserver.engine.memory import Memory
from hypercell_rangeserver.engine.store.cellstore import OpenStores

MAX_LEFTOVERS = 1024  # failed deletes to retry; the master collects any others after this incarnation ends


class Engine:
    def __init__(
        self,
        storage: Storage,
        settings: Settings,
        time: TrustedClock,
        writer: str = "",
        failpoints: Failpoints | None = None,
    ) -> None:
        """`writer` goes into the names of new files. An engine that only reads needs none."""
        self.storage = storage
        self.settings = settings
        self.time = time
        self.clock = HybridClock(time)
        self.tasks = Tasks()
        self.reach = (failpoints or Failpoints()).reach
        self.memory = Memory(settings.memory_budget, settings.memory_in_flight)
        self.stores = OpenStores(storage, self.memory)
        self.needs_maintenance = asyncio.Event()  # set when a flush, a split or a compaction may be due
        self._writer = writer
        self._file_numbers = itertools.count(1)
        self._leftovers = deque[str](maxlen=MAX_LEFTOVERS)

    def credits_for_dropping(self) -> tuple[Credit, ...]:
        """Delay expiry so that a cell is deleted only once it has expired by both cluster time and the wall clock."""
        lead = self.lead_over_wall_clock()
        return (*self.time.credits, (MIN_TIME, MAX_TIME, lead)) if lead else self.time.credits

    def lead_over_wall_clock(self) -> int:
        """Return by how much the cluster's time is ahead of this machine's, or 0 if that is within the tolerance."""
        lead = self.clock.now() - self.time.wall_ns()
        return lead if lead > TOLERANCE else 0

    def new_store_path(self, table: str, suffix: str = CELL_STORE) -> str:
        return store_path(table, self._writer, next(self._file_numbers), suffix)

    async def discard(self, paths: list[str]) -> None:
        """Delete files that were never committed. If storage fails, `retry_what_failed` tries again."""
        try:
            await self.storage.delete(paths)
        except HypercellError:
            self._leftovers.extend(paths)

    async def retry_what_failed(self) -> None:
        await self.stores.retry_failed_reads()
        if paths := [*self._leftovers]:
            self._leftovers.clear()
            await self.discard(paths)
