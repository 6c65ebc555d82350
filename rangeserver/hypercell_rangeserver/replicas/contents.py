"""What a replica holds: the files of one record of its range, and the synced changes that follow them."""

from __future__ import annotations

import asyncio

from hypercell.model.kernels.changes import cut_at_range_deletes, select_changes
from hypercell.model.ranges import RangeRecord
from hypercell_rangeserver.engine.context import Engine
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.tree import LsmTree

PAGE_OVERHEAD_BYTES = 128  # Python's objects, for each page that is kept


class Contents:
    """Between two awaits, it is the range exactly as it was at the revision `moment`.

    Reads judge expiry by that moment too. By a later clock, a value could seem to have expired though a write that the
    replica lacks had renewed it.
    """

    def __init__(self, engine: Engine, table: str, id: str, record: RangeRecord, layout: Layout) -> None:
        self.tree = LsmTree(engine, table, record, layout, id)
        self.through = record.flushed_revision  # of the last change that it has
        self.moment = _complete_until(record)
        self._pages: list[tuple[bytes, int]] = []  # the changes in the caches, each page with its last revision
        self._page_bytes = 0

    @property
    def memory(self) -> int:
        """The bytes that a flush by the owner would free."""
        return self._page_bytes + sum(cache.memory for cache in self.tree.caches if cache.size)

    def add(self, cells: bytes, through: int) -> None:
        """Apply whole log entries that leave no gap, but for those that it has already."""
        if cells := select_changes(cells, self.tree.start, self.tree.end, self.through):
            for part in [cells] if self.tree.layout.rows else cut_at_range_deletes(cells):
                self.tree.insert(part)
            self._pages.append((cells, through))
            self._page_bytes += len(cells) + PAGE_OVERHEAD_BYTES
            self.tree.engine.memory.charge(cells=len(cells) + PAGE_OVERHEAD_BYTES)
        self.through, self.moment = max(self.through, through), max(self.moment, through)

    async def following(self, record: RangeRecord) -> Contents:
        """Return these contents or later ones, on the files of a newer record. The owner is not needed for that.

        After a flush they are new contents, and the caller closes these, which can be read in the meantime.
        """
        tree = self.tree
        is_reopened = record.log == record.owner != tree.record.log  # then the files have all that counts
        if record.flushed_revision == tree.record.flushed_revision and not is_reopened:
            tree.follow(record)
            self.moment = max(self.moment, _complete_until(record))
            return self
        later = Contents(tree.engine, tree.table, tree.id, record, tree.layout)
        if is_reopened or record.restamps != tree.record.restamps:
            return later
        try:
            for cells, through in self._pages:
                if through > later.through:  # the flush may have ended within this page
                    later.add(cells, through)
                    await asyncio.sleep(0)
        except BaseException:
            later.close()
            raise
        later.through, later.moment = max(later.through, self.through), max(later.moment, self.moment)
        return later

    def close(self) -> None:
        self.tree.engine.memory.charge(cells=-self._page_bytes)
        self._pages, self._page_bytes = [], 0
        self.tree.close()


def _complete_until(record: RangeRecord) -> int:
    """Return a revision up to which a record's files lack no write. A compaction may have applied expiry that far."""
    is_recovering = record.log not in ("", record.owner)
    return record.flushed_revision if is_recovering else max(record.flushed_revision, record.highest_revision)
