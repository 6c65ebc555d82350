"""The read path of a typed table."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, cast

from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.budget import FREE_BYTES, Claim
from hypercell_idl.typed_rows import ReadRows
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.kernels.row_store import StoreSource
from hypercell_rangeserver.engine.read_view import finish_scan
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps
from hypercell_rangeserver.engine.tree import LsmTree

STEPS_PER_CALL = 500_000  # keys that one call may visit; so a filter that matches nothing still answers soon


class RowView:
    """A tree at one moment. If a store is replaced under it, a read that needs that file fails, and is sent again."""

    __slots__ = ("caches", "layout", "lifetimes", "now", "stores", "tree")

    def __init__(self, tree: LsmTree, now: int) -> None:
        assert tree.layout.rows, "the table is typed"
        self.tree, self.now, self.layout, self.lifetimes = tree, now, tree.layout.rows, tree.lifetimes
        self.stores = tree.stores[tree.layout.groups[0].name]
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
        claim, page_size = Claim(tree.engine.memory.pages), tree.engine.settings.scan_page_size
        size = page_size if claim.try_hold(page_size) else FREE_BYTES
        tree.load += len(call.reads)
        try:
            scan = RowScan(
                self.layout,
                self.lifetimes,
                sources,
                self.now,
                tree.start,
                tree.end,
                call.query,
                call.reads,
                size,
                STEPS_PER_CALL,
                call.partials,
                call.finishes,
            )
            hungry = scan.run()
        except BaseException:
            claim.release()
            raise
        if not scan.finished:
            return self._finish(scan, hungry, call.is_bulk, claim)
        claim.release()
        if scan.dead_steps:
            note_dead_steps(tree, scan.dead_steps)
        return scan

    async def _finish(self, scan: RowScan, hungry: StoreSource | None, is_bulk: bool, claim: Claim) -> RowScan:
        with claim:
            await finish_scan(self.tree, scan, hungry, is_bulk)
        return scan

    async def _load_and_read(self, call: ReadRows) -> RowScan:
        await self.load()
        scan = self.read(call)
        return scan if isinstance(scan, RowScan) else await scan
