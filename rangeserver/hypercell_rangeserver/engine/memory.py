"""One budget for a range server's memory. Cell caches and indexes take what they need; blocks get the rest."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from hypercell.model.limits import KIB, MIB
from hypercell.runtime.allocator import return_free_memory
from hypercell.runtime.budget import Budget
from hypercell.runtime.settings import Settings
from hypercell_rangeserver.engine.blockcache import BlockCache, Blocks
from hypercell_rangeserver.engine.kernels.blockreader import Block
from hypercell_rangeserver.engine.kernels.spare_pages import prepare_memory

FLUSH_SHARE = 0.4  # of the budget: with more in cell caches, the largest is flushed
STALL_SHARE = 0.75  # with more, writers wait
TRIM_AFTER_BYTES = 8 * MIB  # after evicting this much, trim the heap, which locks it for 1 or 2 ms
SLACK_BYTES = 4 * KIB  # so that a small write need not resize the block cache twice
FREED_STEP_BYTES = 2 * MIB
PAUSE_PER_STEP = 4  # pause = this * the time that the step took
PREPARED_BYTES = 6 * MIB  # pre-faulted pages, outside the budget, kept once cell caches are this large

_FREER = ThreadPoolExecutor(1, "free")  # one thread, since a second would lock the heap during the first's pauses


class Memory:
    def __init__(self, budget: int, in_flight: int = Settings.memory_in_flight) -> None:
        self.budget = budget
        self.cells = 0  # bytes in cell caches and in pending writes
        self.indexes = 0
        self.blocks = BlockCache(budget)
        self.pages = Budget(in_flight)  # scan pages that are being built
        self.large_blocks = Budget(in_flight)  # held by reads, whether or not they are cached
        self.merged_blocks = Budget(in_flight)  # large blocks held by compactions
        self._evicted = 0
        self._unapplied = 0  # charges for which the block cache has not been resized yet
        self._preparing: asyncio.Future[None] | None = None

    @property
    def wants_flush(self) -> bool:
        return self.cells > FLUSH_SHARE * self.budget

    @property
    def is_full(self) -> bool:
        return self.cells > STALL_SHARE * self.budget

    def grow_cells(self, size: int) -> None:
        """Account for a cell cache's growth, and pre-fault its next pages on another thread."""
        self.charge(cells=size)
        if self.cells > PREPARED_BYTES and size >= MIB and (self._preparing is None or self._preparing.done()):
            self._preparing = asyncio.get_running_loop().run_in_executor(None, prepare_memory, PREPARED_BYTES)

    def drop_blocks(self, blocks: Blocks) -> None:
        """Take a store's blocks out of the cache."""
        before = self.blocks.size
        removed = self.blocks.remove_all(blocks)
        if before - self.blocks.size > TRIM_AFTER_BYTES:
            _FREER.submit(_free_gradually, removed)

    def charge(self, cells: int = 0, indexes: int = 0) -> None:
        self.cells += cells
        self.indexes += indexes
        self._unapplied += cells + indexes
        if -SLACK_BYTES < self._unapplied < SLACK_BYTES:
            return
        self._unapplied = 0
        self._evicted += self.blocks.resize(self.budget - self.cells - self.indexes)
        if self._evicted > TRIM_AFTER_BYTES:  # cell caches use their own mappings, so cannot reuse freed heap
            self._evicted = 0
            return_free_memory()


def _free_gradually(blocks: list[Block]) -> None:
    """Trimming the heap takes an unfair lock that blocks every thread, so free a little at a time, with pauses."""
    while blocks:
        freed = 0
        while blocks and freed < FREED_STEP_BYTES:
            freed += blocks.pop().memory
        began = time.monotonic()
        return_free_memory()
        time.sleep(PAUSE_PER_STEP * (time.monotonic() - began))
