"""The writes of one range that have their revisions, and wait for the commit log. Reads do not see them yet."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Protocol

from hypercell.model.limits import KIB
from hypercell.model.range_deletes import RangeDelete
from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.clock import HybridClock
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.rowchange import cells_in_row
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.range_tombstones import NO_TOMBSTONES, Mask
from hypercell_rangeserver.log.format import Entry

BULK_BYTES = 16 * KIB  # from this size, filtering a write for one row is far cheaper than sorting it


class Unsettled(Protocol):
    writer: int
    number: int
    first_revision: int
    done: asyncio.Future[object]
    entry: Entry | None  # None once it is withdrawn
    inserted: bool  # in the cell cache

    def withdraw(self) -> None:
        """Called when the log has refused an earlier write to the range."""


class PendingWrites:
    """Writes are settled in the order in which they were added."""

    def __init__(self, clock: HybridClock) -> None:
        self.queue: deque[Unsettled] = deque()
        self.range_deletes: deque[RangeDelete] = deque()  # those of `queue`
        self.last_unlogged = 0  # the latest revision that was written with NO_LOG
        self._clock = clock
        self._by_writer: dict[int, Unsettled] = {}  # the latest of each
        self._cells: QueuedCells | None = None  # made when a conditional write needs it

    def now(self) -> int:
        """Return the revision at which to read: all up to it are settled, and no new write will get one."""
        return self.queue[0].first_revision - 1 if self.queue else self._clock.now()

    def outcome_of(self, writer: int, number: int) -> asyncio.Future[object] | None:
        """If this batch of a writer, or a later one, is pending, return the future of its reply."""
        write = self._by_writer.get(writer)
        return write.done if write and write.number >= number else None

    def add(self, write: Unsettled) -> None:
        self.queue.append(write)
        self._by_writer[write.writer] = write

    def note_sent(self) -> None:
        """A write has gone to the log, and into the cell cache."""
        self._cells = None

    def remove_first(self) -> None:
        write, self._cells = self.queue.popleft(), None
        if self._by_writer[write.writer] is write:
            del self._by_writer[write.writer]

    def cursor(self, layout: Layout, row: bytes) -> Cursor | None:
        """Return the cells that are not in the cell cache yet: at least those of this row."""
        if not self.queue:
            return None
        self._cells = self._cells or QueuedCells([id for group in layout.groups for id in group.ids])
        return self._cells.cursor(self.queue, row)

    def mask(self, row: bytes) -> Mask | None:
        """Return what the pending range deletes hide of a row, in any source."""
        last = next((each for each in reversed(self.range_deletes) if each.start <= row < each.stop), None)
        return last and Mask((NO_TOMBSTONES.adding(last),), MAX_TIME)

    def not_inserted(self) -> list[bytes]:
        """Return the cells of each write that is not in the cell cache yet."""
        return [write.entry.cells for write in self.queue if write.entry and not write.inserted]

    async def settled(self) -> None:
        """Wait for those that are pending now."""
        if self.queue:
            await asyncio.wait([self.queue[-1].done])


class QueuedCells:
    """Pending writes as a cell cache, built incrementally. It is valid until a write is sent or settled."""

    def __init__(self, families: list[int]) -> None:
        self._families = families
        self._cache: CellCache | None = CellCache([families])  # None once a bulk write has come
        self._batches: list[bytes] = []
        self._seen = 0

    def cursor(self, unsettled: Sequence[Unsettled], row: bytes) -> Cursor | None:
        fresh = [*islice(reversed(unsettled), len(unsettled) - self._seen)][::-1]
        self._seen = len(unsettled)
        for cells in (write.entry.cells for write in fresh if write.entry and not write.inserted):
            self._batches.append(cells)
            if len(cells) >= BULK_BYTES:
                self._cache = None
            elif self._cache:
                self._cache.insert(cells)
        if (cache := self._cache) is None:
            cache = CellCache([self._families])
            cache.insert(cells_in_row(self._batches, row))
        return cache.cursor(0)
