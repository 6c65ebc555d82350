"""The read path of a typed table."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any, cast

from hypercell.model.errors import HypercellError
from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.budget import FREE_BYTES, Claim
from hypercell_idl.typed_rows import ReadRows
from hypercell_rangeserver.engine.index_choice import IndexChoice
from hypercell_rangeserver.engine.index_lookups import Lookup
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.kernels.row_hits import StoreHitSource
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.kernels.row_store import StoreSource
from hypercell_rangeserver.engine.read_view import finish_scan
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps
from hypercell_rangeserver.engine.tree import LsmTree

FETCHES_AT_ONCE = 16  # for the reads of one call
STEPS_PER_CALL = 500_000  # keys that one call may visit; so a filter that matches nothing still answers soon


class RowView:
    """A tree at one moment. If a store is replaced under it, a read that needs that file fails, and is sent again."""

    __slots__ = ("caches", "layout", "lifetimes", "now", "stores", "terms", "tree")

    def __init__(self, tree: LsmTree, now: int) -> None:
        assert tree.layout.rows, "the table is typed"
        self.tree, self.now, self.layout, self.lifetimes = tree, now, tree.layout.rows, tree.lifetimes
        self.stores, self.terms = tree.stores[tree.layout.groups[0].name], tree.layout.terms
        self.caches = cast("list[RowCache]", tree.caches[:])

    def sources(self, until: int = MAX_TIME, is_bulk: bool = False) -> list[RowSource] | None:
        """Open the stores, and the caches up to a revision. None until the stores are `load`ed."""
        sources = [cache.source(until) for cache in self.caches]
        for store in self.stores:
            if not store.loaded:
                return None
            sources.append(store.row_source(True, is_bulk))
        return sources

    async def load(self) -> None:
        await asyncio.gather(*(store.load() for store in self.stores if not store.loaded))

    def read(self, call: ReadRows) -> RowScan | Coroutine[Any, Any, RowScan]:
        """Return the finished scan; at once, with no task, if it is short and all that it needs is in memory.

        It never waits for memory. While the budget for pages is used up, it makes a small page.
        """
        tree, sources = self.tree, self.sources(self.now, call.is_bulk)
        if sources is None:
            return self._load_and_read(call)
        page_size = tree.engine.settings.scan_page_size
        size = page_size if tree.engine.memory.pages.has_room(page_size) else min(page_size, FREE_BYTES)
        tree.load += len(call.reads)
        scan = self._scan(call, sources, call.reads, size)
        if self.terms and (lookups := scan.lookups(self.terms)):
            choice = IndexChoice(scan, self.caches, self.stores)
            if choice.most_hits:
                return self._finish_with_index(call, scan, choice, lookups, self._claim(size))
        hungry = scan.run()
        if not scan.finished:
            return self._finish(call, scan, hungry, self._claim(size))
        if scan.dead_steps:
            note_dead_steps(tree, scan.dead_steps)
        return scan

    def _claim(self, size: int) -> Claim:
        """Hold the room that the budget had when this turn's work began."""
        claim = Claim(self.tree.engine.memory.pages)
        claim.try_hold(size)
        return claim

    def _scan(self, call: ReadRows, sources: list[RowSource], reads: list[bytes], page_size: int) -> RowScan:
        table, span = (self.layout, self.lifetimes, sources), (self.now, self.tree.start, self.tree.end)
        return RowScan(*table, *span, call.query, reads, page_size, STEPS_PER_CALL, call.partials, call.finishes)

    async def _finish(
        self, call: ReadRows, scan: RowScan, hungry: StoreSource | StoreHitSource | None, claim: Claim
    ) -> RowScan:
        with claim:
            if hungry and self.tree.engine.storage.is_remote and len(call.reads) > len(scan.pages) + 1:
                reads = iter(call.reads[len(scan.pages) :])
                await asyncio.gather(*(self._fetch_first_rows(call, reads) for _ in range(FETCHES_AT_ONCE)))
            await finish_scan(self.tree, scan, hungry, call.is_bulk)
        return scan

    async def _finish_with_index(
        self, call: ReadRows, scan: RowScan, choice: IndexChoice, lookups: list[Lookup], claim: Claim
    ) -> RowScan:
        with claim:
            is_guided = await choice.guide(lookups, claim, self.tree.engine.storage.is_remote)
            await finish_scan(self.tree, scan, scan.run(), call.is_bulk and not is_guided)
        return scan

    async def _fetch_first_rows(self, call: ReadRows, reads: Iterator[bytes]) -> None:
        """Bring blocks into the cache. A scan takes its reads in turn, and would wait for remote storage for each."""
        for read in reads:
            with suppress(HypercellError, ValueError):  # the real scan will meet it again
                scan = self._scan(call, self.sources(self.now) or [], [read], page_size=1)
                await finish_scan(self.tree, scan, scan.run(), is_bulk=False)

    async def _load_and_read(self, call: ReadRows) -> RowScan:
        await self.load()
        scan = self.read(call)
        return scan if isinstance(scan, RowScan) else await scan
