"""The cells of the writes that wait to be sent to the log, for the conditional writes that have to see them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Protocol

from hypercell.kernels.cellcache import CellCache
from hypercell.kernels.merge import Cursor
from hypercell.kernels.rowchange import cells_in_row
from hypercell.limits import KIB
from rangeserver.log.format import Entry

BULK_BYTES = 16 * KIB  # to search a write of this size costs far less than to sort it


class Write(Protocol):
    entry: Entry | None
    inserted: bool


class QueuedCells:
    """Each write is sorted in once, however many changes look. It is valid until a write is sent or settled."""

    def __init__(self, families: list[int]) -> None:
        self._families = families
        self._cache: CellCache | None = CellCache([families])  # None once a bulk write has come
        self._batches: list[bytes] = []
        self._seen = 0

    def cursor(self, unsettled: Sequence[Write], row: bytes) -> Cursor | None:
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
