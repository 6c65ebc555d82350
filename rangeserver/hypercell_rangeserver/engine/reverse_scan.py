"""A reverse scan. Cursors only go forward, so it reads stretches of rows forward, the last stretch first.

A stretch reaches back by a *stride*: at most about that many operations of each cache and store. The stride starts at
1, so a scan with a small limit reads little. It grows while stretches yield little, and shrinks when one overflows a
page. A row longer than the stride is read alone, so that the scan kernel can cut it into pages.
"""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from hypercell.model.positions import after_row, before_row, last_parts, row_bound
from hypercell_idl.rangeserver import Interval, Page, Progress, ScanFilter, ScanPage
from hypercell_rangeserver.engine.index_scan import read_page
from hypercell_rangeserver.engine.kernels.reversal import Reversal, without_counts
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import cached_block

LONGEST_STRIDE = 2**17
LONGEST_INDEXED_STRIDE = 2**24  # an index skips most of a stretch
STRIDES_PER_PAGE = 8  # a page ends after this many longest strides, even if it is empty
STRETCHES_PER_PAGE = 256


class ReverseScan:
    """One page, from one read view. The rows from `_top` on are done."""

    def __init__(self, view: ReadView, call: ScanPage) -> None:
        self._view = view
        self._call = call
        self._page_size = view.tree.engine.settings.scan_page_size
        self._longest = LONGEST_INDEXED_STRIDE if call.filter.row_tests else LONGEST_STRIDE
        self._stride = min(max(call.progress.stride, 1), self._longest)
        self._top = row_bound(call.intervals[-1][1])
        self._out = Reversal(call.filter, call.progress)

    async def page(self) -> Page:
        call, out = self._call, self._out
        if call.progress.inside_row and (cut := await self._read_row(call.intervals[-1][0][0], call.progress)):
            return cut
        await self._view.load(call.filter.families)
        effort = 0
        for _ in range(STRETCHES_PER_PAGE):
            last = last_parts(call.intervals, before_row(b""), before_row(self._top), 2)
            if not last or out.limit_reached:
                return out.page(None, stride=self._stride)
            if 2 * out.size >= self._page_size or effort >= STRIDES_PER_PAGE * self._longest:
                break
            effort += self._stride
            self._top, first_row = row_bound(last[-1][1]), last[0][0][0]
            only_row = len(last) == 1 and after_row(first_row)[0] == self._top
            edge = first_row if only_row else await self._row_before()
            if after_row(edge)[0] != self._top and self._stride > 1:
                await self._read_stretch(edge)
            elif cut := await self._read_row(edge, out.progress):
                return cut
            if not out.limit_reached:
                await asyncio.sleep(0)
        return out.page(before_row(self._top), stride=self._stride)

    async def _read_stretch(self, edge: bytes) -> None:
        """Read the rows after `edge`. If they overflow a page, shorten the stride instead."""
        start = after_row(edge)
        intervals = last_parts(self._call.intervals, start, before_row(self._top))
        page = await self._forward(without_counts(self._call.filter), intervals, Progress())
        if page.resume:
            self._stride = max(self._stride // 4, 1)
        else:
            self._out.add_stretch(page.cells)
            self._top = start[0]
            self._lengthen(len(page.cells))

    async def _read_row(self, row: bytes, progress: Progress) -> Page | None:
        """Return the finished page if the row does not fit in it."""
        intervals = last_parts(self._call.intervals, before_row(row), min(after_row(row), before_row(self._top)))
        page = await self._forward(self._call.filter, intervals, progress)
        self._out.add_row(page)
        if page.resume:
            return self._out.page(page.resume, page.progress.inside_row)
        self._top = row
        self._lengthen(len(page.cells))
        return None

    async def _forward(self, wanted: ScanFilter, intervals: list[Interval], progress: Progress) -> Page:
        outcome = read_page(self._view, replace(self._call, filter=wanted, intervals=intervals, progress=progress))
        return outcome if isinstance(outcome, Page) else await outcome

    def _lengthen(self, yielded: int) -> None:
        if 4 * yielded < self._page_size:
            self._stride = min(self._stride * (2 if yielded else 4), self._longest)

    async def _row_before(self) -> bytes:
        """Return the greatest row that is a stride back in some source; the empty row if none reaches that far.

        The rows that a range tombstone hides just before `_top` take no part of the stride.
        """
        view, rows = self._view, [b""]
        for group in view.groups:
            if not group.ids.isdisjoint(self._call.filter.families):
                masks, stride = view.masks(group), self._stride
                for cache in view.caches:
                    rows.append(cache.row_before(group.number, masks[cache].start_of_hidden(self._top), stride) or b"")
                for store in view.stores[group.name]:
                    rows.append(await _row_in_store(store, masks[store].start_of_hidden(self._top), stride))
        return max(rows)


async def _row_in_store(store: CellStore, top: bytes, stride: int) -> bytes:
    """Return the row about `stride` cells before `top`. Earlier blocks are assumed to be as full as that of `top`."""
    if not store.index.count:
        return b""
    number = min(store.index.find(top), store.index.count - 1)
    block = await cached_block(Feeder(0), store, number)
    at = block.find(top) - stride
    if at >= 0:
        return block.row_at(at)
    number += at // block.count
    return store.index.last_row(number) if number >= 0 else b""
