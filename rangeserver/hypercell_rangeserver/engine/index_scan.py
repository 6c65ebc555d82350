"""A scan whose predicates pick its rows. A page is made in rounds of three steps, all from one read view:

1. The indexes of the cell caches and stores give the next candidates: rows that may pass.
2. The candidates are read, and tested. So overwrites, deletes and expiry never have to touch an index.
3. The rows that pass are scanned as usual.

The first round takes a few candidates, and each later one as many as are likely to fill the page. So a page costs
about what it returns, however many rows match after it. Where no index is of use, every row is a candidate.
"""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.batch import rows_of
from hypercell.model.positions import after_row, before_row, last_parts, union, whole_rows, within
from hypercell.model.regexps import compile_regex
from hypercell.model.row_tests import clauses_of, passing_filter
from hypercell_idl.rangeserver import Interval, Page, Position, Progress, RowTest, ScanPage
from hypercell_rangeserver.engine.index_candidates import Candidates, candidates_for
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.read_view import ReadView

FIRST_ROUND_ROWS = 16
MOST_GROWTH = 8  # a round takes at most this * the rows of all earlier rounds
MOST_ROUND_ROWS = 2048  # other requests run between rounds
ROWS_PER_PAGE = 32_768  # candidates; then the page ends, even if none has passed


def read_page(view: ReadView, call: ScanPage) -> Page | Coroutine[Any, Any, Page]:
    """Read forward, picking rows first if the filter asks for that."""
    if call.filter.row_tests and call.intervals:
        return Lookup(view, call).page()
    return view.read(Selection(call.filter, compile_regex), call.intervals, call.progress, Scan.page)


class Lookup:
    """One page of an index scan. A round covers the rows from `_start` to `_end`; each step may lower `_end`."""

    def __init__(self, view: ReadView, call: ScanPage) -> None:
        self._view = view
        self._call = call
        self._clauses = clauses_of(call.filter)
        self._page_size = view.tree.engine.settings.scan_page_size
        self._rows = union(map(whole_rows, call.intervals))
        if not self._rows:
            raise HypercellError(Code.BAD_SCAN_SPEC, "an interval ends before it starts")
        self._start, self._end = self._rows[0][0], self._rows[-1][1]
        self._worked_enough = False  # whether this page has reached a limit on its work

    async def page(self) -> Page:
        call, candidates = self._call, await self._candidates()
        selection, progress = Selection(call.filter, compile_regex), call.progress
        parts, size, taken, count = list[bytes](), 0, 0, FIRST_ROUND_ROWS
        while True:
            picked = await self._pick(candidates, count)
            if progress.inside_row:  # a row that the last page cut must be finished, even if it no longer passes
                picked.add(self._start[0])
            intervals = within(sorted(picked), last_parts(call.intervals, self._start, self._end))
            page = await self._view.page(selection, intervals, progress)
            parts.append(page.cells)
            progress, size, taken = page.progress, size + len(page.cells), taken + count
            rest = last_parts(self._rows, self._end, self._rows[-1][1])
            if page.resume or page.limit_reached or not rest:
                return Page(b"".join(parts), progress, page.resume, page.limit_reached)
            self._start, self._end = rest[0][0], rest[-1][1]
            if 2 * size >= self._page_size or taken >= ROWS_PER_PAGE or self._worked_enough:
                return Page(b"".join(parts), progress, self._start, False)
            done = max(self._share_done(size, progress), 1 / (MOST_GROWTH + 1))
            count = min(max(int(taken / done) - taken, FIRST_ROUND_ROWS), MOST_ROUND_ROWS)
            await asyncio.sleep(0)

    def _share_done(self, size: int, progress: Progress) -> float:
        """Return the fraction reached of the page size or of the scan's limit, whichever is greater."""
        wanted, before, shares = self._call.filter, self._call.progress, [size / self._page_size]
        if wanted.row_limit > before.rows_returned:
            shares.append((progress.rows_returned - before.rows_returned) / (wanted.row_limit - before.rows_returned))
        if wanted.cell_limit > before.cells_returned:
            returned = progress.cells_returned - before.cells_returned
            shares.append(returned / (wanted.cell_limit - before.cells_returned))
        return max(shares)

    async def _candidates(self) -> Candidates | None:
        """A row has to pass every clause, so the one with the fewest hits gives the candidates."""
        each = [await self._candidates_of(clause) for clause in self._clauses]
        return min(filter(None, each), key=lambda candidates: candidates.hits, default=None)

    async def _candidates_of(self, clause: list[RowTest]) -> Candidates | None:
        each = [await candidates_for(self._view, test, self._start[0]) for test in clause]
        return Candidates(source for found in filter(None, each) for source in found.sources) if all(each) else None

    async def _pick(self, candidates: Candidates | None, count: int) -> set[bytes]:
        """Return those of the next `count` candidates that pass."""
        rows = None
        if candidates:
            found, has_more = await candidates.next_rows(self._start[0], count)
            if has_more:
                self._stop_at(after_row(found[-1]))
            rows, self._worked_enough = set(found), candidates.at_limit
        for clause in self._clauses:
            rows = await self._passing(clause, rows, count)
        return rows or set()

    async def _passing(self, clause: list[RowTest], rows: set[bytes] | None, most: int) -> set[bytes]:
        """Return those of `rows` that pass a clause. With no `rows`, test all."""
        intervals: list[Interval] = last_parts(self._rows, self._start, self._end)
        if rows is not None:
            intervals = within(sorted(rows), intervals)
        check = passing_filter(clause, self._call.filter, row_limit=most if rows is None else 0)
        page = await self._view.page(Selection(check, compile_regex), intervals)
        passed = rows_of(page.cells)
        if page.resume:
            row, self._worked_enough = page.resume[0], True
            self._stop_at(after_row(row) if page.progress.inside_row else before_row(row))
        elif page.limit_reached:
            self._stop_at(after_row(max(passed)))
        return passed

    def _stop_at(self, position: Position) -> None:
        self._end = min(self._end, position)
