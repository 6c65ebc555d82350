"""A scan that picks its rows by secondary index. One snapshot serves its three steps:

1. The indexes of the cell caches and stores give candidates: every row that passes, and some that no longer do.
2. The candidates are read, and tested. So overwrites, deletes and expiry never have to touch an index.
3. The rows that pass are scanned as usual.

Where an index is missing, or has so many hits that a scan is quicker, every row is a candidate.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Coroutine
from itertools import groupby, islice
from typing import Any

from msgspec.structs import replace

from hypercell.errors import Code, HypercellError
from hypercell.kernels.batch import rows_of
from hypercell.kernels.blockbuilder import PLACE_SHIFT
from hypercell.kernels.scan import Scan
from hypercell.kernels.selection import Selection
from hypercell.kernels.terms import term_of
from hypercell.limits import KIB
from hypercell.positions import after_row, before_row, clip, union, whole_rows, within
from hypercell.regexps import compile_regex
from idl.rangeserver import ColumnTest, Interval, Page, Position, RowTest, ScanFilter, ScanPage
from rangeserver.reading import Snapshot
from rangeserver.store.cellstore import CellStore
from rangeserver.store.feeder import Feeder
from rangeserver.store.format import damage
from rangeserver.store.loading import cached_block

MOST_CACHE_HITS = 20_000
MOST_INDEX_BYTES = 256 * KIB  # of one store's term pages
BLOCKS_PER_PAGE = 256  # of one store; the scan then resumes after the last of them


def read_page(snapshot: Snapshot, call: ScanPage) -> Page | Coroutine[Any, Any, Page]:
    """Read forward, by index if the filter asks for that."""
    if call.filter.row_tests and call.intervals:
        return Lookup(snapshot, call).page()
    return snapshot.read(Selection(call.filter, compile_regex), call.intervals, call.progress, Scan.page)


class Lookup:
    """Each step may stop early. It then brings `end` forward, and the page resumes there."""

    def __init__(self, snapshot: Snapshot, call: ScanPage) -> None:
        self._snapshot = snapshot
        self._call = call
        self._rows = union(map(whole_rows, call.intervals))
        if not self._rows:
            raise HypercellError(Code.BAD_SCAN_SPEC, "an interval ends before it starts")
        self._start, self._end = self._rows[0][0], self._rows[-1][1]

    async def page(self) -> Page:
        call, tests = self._call, self._call.filter.row_tests
        # A page that cut into a row goes on with that row, even if it would not be picked any more.
        picked = {self._start[0]} if call.progress.inside_row else set()
        if call.filter.all_row_tests:
            found = [rows for test in tests if (rows := await self._candidates(test)) is not None]
            passed = set.intersection(*found) if found else None
            for test in tests:
                passed = await self._passing([test], passed)
            picked |= passed or set()
        else:
            each = [await self._candidates(test) for test in tests]
            found = [rows for rows in each if rows is not None]
            picked |= await self._passing(list(tests), set.union(*found) if len(found) == len(each) else None)
        intervals = within(sorted(picked), clip(call.intervals, self._start, self._end))
        page = await self._snapshot.page(Selection(call.filter, compile_regex), intervals, call.progress)
        if page.resume is None and self._end < call.intervals[-1][1]:
            return replace(page, resume=self._end)
        return page

    async def _candidates(self, test: RowTest) -> set[bytes] | None:
        term, rows = term_of(test.family, test.kind, test.text), set[bytes]()
        for cache in self._snapshot.caches:
            if (found := cache.rows_with(term, test.exact, MOST_CACHE_HITS)) is None:
                return None
            rows |= found
        places: dict[CellStore, list[int]] = {}
        for store in await self._snapshot.load([test.family]):
            indexed = (test.family, test.kind) in store.indexes
            if not indexed or (hits := await store.places_of(term, test.exact, MOST_INDEX_BYTES)) is None:
                return None
            places[store] = hits
        for store, hits in places.items():
            rows |= await self._rows_at(store, hits)
        return rows

    async def _rows_at(self, store: CellStore, places: list[int]) -> set[bytes]:
        first, last = (store.index.find(row) for row, _, _ in (self._start, self._end))
        places = places[bisect_left(places, first << PLACE_SHIFT) : bisect_left(places, last + 1 << PLACE_SHIFT)]
        rows, feeder = set[bytes](), Feeder(0)
        blocks = groupby(places, key=lambda place: place >> PLACE_SHIFT)
        for number, in_block in islice(blocks, BLOCKS_PER_PAGE):
            block = await cached_block(feeder, store, number)
            try:
                rows.update(block.row_at(place - (number << PLACE_SHIFT)) for place in in_block)
            except (IndexError, OverflowError) as error:
                raise damage(store.path, "a secondary index points past the end of a block") from error
        if next(blocks, None):
            edge = store.index.last_row(number)
            rows.add(edge)  # its hit may lie in the next block
            self._stop_at(after_row(edge))
        return rows

    async def _passing(self, tests: list[RowTest], candidates: set[bytes] | None) -> set[bytes]:
        """Return the rows in which a live cell, of any version, passes one of the tests."""
        families: dict[int, list[ColumnTest]] = {}
        for test in tests:
            families.setdefault(test.family, []).append(test.test)
        check = ScanFilter(families, row_regexp=self._call.filter.row_regexp, cell_limit_per_family=1, keys_only=True)
        intervals: list[Interval] = clip(self._rows, self._start, self._end)
        if candidates is not None:
            intervals = within(sorted(candidates), intervals)
        page = await self._snapshot.page(Selection(check, compile_regex), intervals)
        if page.resume:
            row = page.resume[0]
            self._stop_at(after_row(row) if page.progress.inside_row else before_row(row))
        return rows_of(page.cells)

    def _stop_at(self, position: Position) -> None:
        self._end = min(self._end, position)
