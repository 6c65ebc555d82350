"""The read path: takes a consistent view of a tree, and loads the blocks that the scan kernel needs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from hypercell.model.positions import after_row
from hypercell.runtime.budget import Claim
from hypercell_idl.rangeserver import Interval, Page, Progress
from hypercell_rangeserver.engine.group_cursors import add_group_cursors
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.row_hits import StoreHitSource
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.kernels.row_store import StoreSource
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.layout import Group
from hypercell_rangeserver.engine.range_tombstones import Mask, dead_steps_of
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import RUN_BYTES, blocks_from, cached_block, note_miss, read_ahead
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps
from hypercell_rangeserver.engine.tree import Cache, LsmTree, masks_for

T = TypeVar("T")

BLOCKS_PER_TURN = 8
BULK_CELLS = 1000  # a scan that continues after this many cells counts as a long (bulk) scan


class ReadView:
    """A tree at one moment. If a compaction replaces a store that a read still needs, the read fails and is retried."""

    __slots__ = ("caches", "groups", "now", "retention", "stores", "tombstones", "tree")

    def __init__(self, tree: LsmTree, now: int) -> None:
        self.tree, self.now, self.retention = tree, now, tree.retention
        self.groups, self.stores = tree.layout.groups, tree.stores
        self.caches: list[CellCache] = tree.caches[:]  # type: ignore[assignment]  # the table is not typed
        self.tombstones = tree.cached_tombstones if tree.has_range_tombstones else None
        tree.load += 1

    def read(
        self, selection: Selection, intervals: list[Interval], progress: Progress | None, result: Callable[[Scan], T]
    ) -> T | Coroutine[Any, Any, T]:
        """Read one page. Return the result directly if all it needs is in memory, and otherwise a coroutine."""
        is_bulk = progress is not None and progress.cells_returned >= BULK_CELLS and len(intervals) == 1
        cursors = self.cursors(selection.families, intervals, is_bulk)
        if cursors is None:
            return self._load_and_read(selection, intervals, progress, result)
        page_size = self.tree.engine.settings.scan_page_size
        scan = Scan(cursors, self.retention, selection, intervals, progress, self.now, page_size)
        if self.tombstones is not None:
            result = partial(self._note_masked, cursors, result)
        if is_bulk:
            result = partial(self._look_ahead, cursors, result)
        hungry = scan.run()
        if scan.finished:
            if scan.dead_steps:
                note_dead_steps(self.tree, scan.dead_steps)
            return result(scan)
        return _finish(self.tree, scan, hungry, is_bulk, result)

    def finish(self, scan: Scan, hungry: StoreCursor | None, result: Callable[[Scan], T]) -> Coroutine[Any, Any, T]:
        """Go on with a read of one row that has to wait."""
        return _finish(self.tree, scan, hungry, False, result)

    def cursors(self, families: list[int], intervals: list[Interval], is_bulk: bool = False) -> list[Cursor] | None:
        """Open the sources that may hold these families in the intervals. None if `load` must be called first."""
        cursors: list[Cursor] = []
        row = _only_row(intervals)
        for group in self.groups:
            if group.ids.isdisjoint(families):
                continue
            first = len(cursors)
            if not add_group_cursors(cursors, self, group, families, row, is_bulk):
                return None
            if self.tombstones is not None and intervals:
                cursors[first:] = self._masked(group, cursors[first:], intervals[-1][1][0])
        return cursors

    def masks(self, group: Group) -> dict[CellStore | Cache, Mask]:
        """Return what range tombstones hide of each of a group's sources. Its stores must be loaded."""
        stores = self.stores[group.name]
        return dict(zip([*stores, *self.caches], masks_for(stores, self.caches, self.tombstones or {}), strict=True))

    async def page(self, selection: Selection, intervals: list[Interval], progress: Progress | None = None) -> Page:
        return await self._load_and_read(selection, intervals, progress, Scan.page)

    async def load(self, families: Iterable[int]) -> list[CellStore]:
        """Return the stores that have these families, with their indexes read."""
        stores = [
            store for group in self.groups if group.ids.intersection(families) for store in self.stores[group.name]
        ]
        if unread := [store.load() for store in stores if not store.loaded]:
            await asyncio.gather(*unread)
        return stores

    def _masked(self, group: Group, cursors: list[Cursor], last_row: bytes) -> list[Cursor]:
        masks, caches = self.masks(group), (cache for cache in self.caches if cache.cursor(group.number))
        sources = (cursor.store if isinstance(cursor, StoreCursor) else next(caches) for cursor in cursors)
        return [masks[source].over(cursor, last_row) for source, cursor in zip(sources, cursors, strict=True)]

    def _note_masked(self, cursors: list[Cursor], result: Callable[[Scan], T], scan: Scan) -> T:
        note_dead_steps(self.tree, dead_steps_of(cursors))
        return result(scan)

    def _look_ahead(self, cursors: list[Cursor], result: Callable[[Scan], T], scan: Scan) -> T:
        """Prefetch the blocks of a long scan's next page while this one is sent."""
        engine, in_stores = self.tree.engine, [each.source for each in cursors if isinstance(each.source, StoreCursor)]
        if scan.has_more and engine.memory.blocks.can_keep_passing(2 * RUN_BYTES * len(in_stores)):
            for cursor in in_stores:
                read_ahead(engine.tasks, cursor.store, cursor.needs)
        return result(scan)

    async def _load_and_read(
        self, selection: Selection, intervals: list[Interval], progress: Progress | None, result: Callable[[Scan], T]
    ) -> T:
        await self.load(selection.families)
        outcome = self.read(selection, intervals, progress, result)
        return await outcome if isinstance(outcome, Coroutine) else outcome


def _only_row(intervals: list[Interval]) -> bytes | None:
    if len(intervals) != 1:
        return None
    (row, _, _), end = intervals[0]
    return row if end <= after_row(row) else None


async def _finish(
    tree: LsmTree, scan: Scan, hungry: StoreCursor | None, is_bulk: bool, result: Callable[[Scan], T]
) -> T:
    await finish_scan(tree, scan, hungry, is_bulk)
    return result(scan)


async def finish_scan(
    tree: LsmTree, scan: Scan | RowScan, hungry: StoreCursor | StoreSource | StoreHitSource | None, is_bulk: bool
) -> None:
    """Finish a scan that needs I/O or more time. Yield to other requests about once a millisecond."""
    with Claim(tree.engine.memory.large_blocks) as claim:
        feeder, fed = Feeder(RUN_BYTES, is_bulk, claim), 0
        while not scan.finished:
            if hungry:
                is_first = not feeder.has_read(hungry.store)
                blocks = await blocks_from(feeder, hungry.store, hungry.needs)
                if is_first and not is_bulk:
                    note_miss(tree.engine.tasks, tree.engine.memory.blocks, hungry.store, hungry.needs)
                hungry.feed(*blocks)
                fed += len(blocks)
            if not hungry or fed >= BLOCKS_PER_TURN:
                fed = 0
                await asyncio.sleep(0)
            tree.load += 1
            hungry = scan.run()
    note_dead_steps(tree, scan.dead_steps)


async def warm(tree: LsmTree) -> None:
    """Read the blocks of IN_MEMORY groups before anyone asks for them, as far as the budget allows."""
    for store in [store for stores in tree.stores.values() for store in stores if store.in_memory]:
        await store.load()
        feeder = Feeder(RUN_BYTES)
        for number in store.blocks_of(tree.start, tree.end):
            if not tree.engine.memory.blocks.has_room_in_memory:
                return
            await cached_block(feeder, store, number)
            await asyncio.sleep(0)
