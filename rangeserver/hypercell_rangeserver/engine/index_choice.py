"""Chooses the index for one page of a read of a typed table, or none if a scan costs less.

A range server keeps nothing between pages, so each page looks its terms up again. The choice therefore goes by counts
of postings, most of which are known without reading any.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from math import isqrt

from hypercell.runtime.budget import Claim
from hypercell_rangeserver.engine.index_lookups import Lookup
from hypercell_rangeserver.engine.kernels.blockbuilder import PLACE_SHIFT
from hypercell_rangeserver.engine.kernels.hits import StoreHits
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.kernels.row_hits import CacheHitSource, StoreHitSource, count_hits, partition_size
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.store.cellstore import CellStore

CELLS_PER_HIT = 16  # to seek a hit costs about as much as to scan this many cells
POSTINGS_PER_CELL = 8  # and to scan a cell about as much as to decode this many postings
FEW_HITS = 256  # so few are always used, and no other index is tried for fewer
MOST_HITS = 1_000_000
HIT_BYTES = 16  # 8 each, in a buffer that grows by doubling
SMALL_PAGE_HITS = 32_768  # however few rows a page wants, it may decode this many: the first may be far away
READS_AT_ONCE = 16  # of term pages, from remote storage


class IndexChoice:
    """The stores must be loaded."""

    def __init__(self, scan: RowScan, caches: Sequence[RowCache], stores: Sequence[CellStore]) -> None:
        self._scan, self._caches, self._stores = scan, caches, stores
        self._start, self._end = scan.interval
        self.most_hits = self._break_even()

    def _break_even(self) -> int:
        """Return how many postings an index may have, and still beat the scan. It is 0 for a small partition."""
        total = sum(cache.cells for cache in self._caches) + sum(store.cells for store in self._stores)
        if not (ahead := self._cells_ahead()):
            return 0
        # With h hits spread evenly, a scan fills the page after limit * total / h cells.
        for_page = max(isqrt(POSTINGS_PER_CELL * self._scan.wanted * total), SMALL_PAGE_HITS)
        return max(min(total // CELLS_PER_HIT, ahead * POSTINGS_PER_CELL, for_page, MOST_HITS), FEW_HITS)

    async def guide(self, lookups: list[Lookup], claim: Claim, is_remote: bool) -> bool:
        """Have the scan follow the lookup with the fewest hits, if they are few enough. Return whether it does.

        `claim` grows by the memory of the hits. If the budget cannot spare that, the scan goes without an index.
        """
        most, page_bytes = self.most_hits, claim.size
        best: tuple[Lookup, list[StoreHits]] | None = None
        usable = [each for each in lookups if all(each.indexed in store.indexes for store in self._stores)]
        counted = [(self._known_hits(lookup, most), lookup) for lookup in usable]
        for (least, in_caches), lookup in sorted(counted):
            if least > most or not claim.try_hold(page_bytes + least * HIT_BYTES):
                break
            in_stores = await self._store_hits(lookup, is_remote)
            if (count := in_caches + sum(map(len, in_stores))) <= most:
                best, most = (lookup, in_stores), count - 1
                if count <= FEW_HITS:
                    break
        if best:
            self._scan.follow(self._sources(*best), best[0].finds_rows)
        return best is not None

    def _cells_ahead(self) -> int:
        """Estimate how many a scan would visit."""
        start, end = self._start, self._end
        is_partition = end == start + b"\0"
        cells = sum(partition_size(cache, start) if is_partition else cache.cells for cache in self._caches)
        for store in self._stores:
            blocks = max(store.index.find(end) - store.index.find(start), 0) + (not is_partition)
            cells += store.cells * blocks // max(store.index.count, 1)
        return cells

    def _known_hits(self, lookup: Lookup, most: int) -> tuple[int, int]:
        """Return a lower bound on all of them, and those in the caches."""
        in_stores = sum(store.terms.least_postings(*each) for store in self._stores for each in lookup.intervals)
        if in_stores > most:
            return in_stores, 0
        in_caches = sum(count_hits(cache, lookup.intervals, most - in_stores) for cache in self._caches)
        return in_stores + in_caches, in_caches

    async def _store_hits(self, lookup: Lookup, is_remote: bool) -> list[StoreHits]:
        found = [StoreHits(store.index.find(self._start) << PLACE_SHIFT) for store in self._stores]
        wanted = (
            (store, pages, interval, hits)
            for store, hits in zip(self._stores, found, strict=True)
            for interval in lookup.intervals
            for pages in store.terms.pages(*interval)
        )

        async def read_some() -> None:
            for store, pages, interval, hits in wanted:
                await store.add_hits_between(pages, *interval, hits)

        await (asyncio.gather(*(read_some() for _ in range(READS_AT_ONCE))) if is_remote else read_some())
        return found

    def _sources(self, lookup: Lookup, in_stores: list[StoreHits]) -> list[RowSource]:
        pairs = zip(self._stores, in_stores, strict=True)
        return [
            *(CacheHitSource(cache, lookup.intervals, self._start, self._end) for cache in self._caches),
            *(StoreHitSource(store, store.index, store.blocks, hits) for store, hits in pairs if hits),
        ]
