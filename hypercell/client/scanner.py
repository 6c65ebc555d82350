"""Walks a scan across intervals and ranges, a page at a time."""

from __future__ import annotations

import asyncio
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncIterator

from hypercell.backoff import Backoff
from hypercell.catalog.records import END_ROW
from hypercell.cells import Cells
from hypercell.client.locator import Location, Locator, TableView
from hypercell.client.plan import Plan, check_spec, make_plan
from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.kernels.packing import SchemaMismatch
from hypercell.positions import after_row, before_row, clip, last_parts, row_bound
from hypercell.scanspec import ScanSpec
from idl.rangeserver import Interval, Position, Progress, ScanPage

INTERVALS_PER_CALL = 4096
MAX_PAGES_AHEAD = 4
TABLE_START = after_row(b"")
TABLE_END = after_row(END_ROW)


class Scanner:
    """It holds all of the scan's state, so the scan goes on unharmed through a split, a move or a failover."""

    def __init__(self, locator: Locator, spec: ScanSpec) -> None:
        check_spec(spec, locator.view.schema)
        self._locator = locator
        self._spec = spec
        self._planned: tuple[TableView, Plan] | None = None
        self._pass = 0
        self._origin = TABLE_END if spec.reverse else TABLE_START
        self._position = self._origin  # all between the two, in this pass, is done
        self._progress = Progress()
        self._has_read = False
        self._finished = False
        self._ahead: deque[Cells | BaseException] = deque()  # fetched, and not asked for yet
        self._lead = 0  # how many pages to have there; a scan earns them by going on
        self._fetcher: asyncio.Task[None] | None = None
        self._arrival: asyncio.Future[None] | None = None
        self._turn = asyncio.Lock()

    async def next_page(self) -> Cells | None:
        """Return some cells, or None at the end. A page ends between rows, unless a row is huge."""
        async with self._turn:
            self._lead = min(self._lead + 1, MAX_PAGES_AHEAD)
            while self._fetcher and not self._ahead:
                self._arrival = asyncio.get_running_loop().create_future()
                await self._arrival
            page = self._ahead.popleft() if self._ahead else await self._fetch()
            if isinstance(page, BaseException):
                raise page
            self._keep_fetching()
            return page

    def ready_page(self) -> Cells | None:
        """Return the next page, if it has arrived. No `next_page` may be under way."""
        if not (self._ahead and isinstance(page := self._ahead[0], Cells)):
            return None
        self._ahead.popleft()
        self._lead = min(self._lead + 1, MAX_PAGES_AHEAD)
        self._keep_fetching()
        return page

    async def __aiter__(self) -> AsyncIterator[Cells]:
        try:
            while page := await self.next_page():
                yield page
        finally:
            self.close()

    def close(self) -> None:
        self._finished = True
        self._ahead.clear()
        if self._fetcher:
            self._fetcher.cancel()

    def _keep_fetching(self) -> None:
        if not (self._finished or self._fetcher):
            self._fetcher = self._locator.cluster.tasks.start(self._fetch_ahead())
            self._fetcher.add_done_callback(self._fetcher_ended)

    async def _fetch_ahead(self) -> None:
        """Each call goes out before the caller hears of the page before, so that the server need not wait for it."""
        while len(self._ahead) < self._lead and (page := await self._fetch()):
            self._ahead.append(page)
            self._announce()

    def _fetcher_ended(self, fetcher: asyncio.Task[None]) -> None:
        self._fetcher = None
        if not fetcher.cancelled():
            if error := fetcher.exception():
                self._ahead.append(error)
        elif not self._finished:
            self._finished = True
            self._ahead.append(HypercellError(Code.CANCELLED, "the client was closed"))
        self._announce()

    def _announce(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def _fetch(self) -> Cells | None:
        try:
            while not self._finished:
                page = await self._step()
                if page.packed:
                    return page
            return None
        except HypercellError:
            self._finished = True
            raise

    async def _step(self) -> Cells:
        """Make one call, or end a pass."""
        backoff = Backoff(self._locator.cluster.timeout)
        while True:
            view, plan = await self._plan()
            wanted = plan.passes[self._pass]
            if self._spec.reverse:
                located = _previous_intervals(view, wanted, self._position, self._progress)
            else:
                located = _next_intervals(view, wanted, self._position)
            if located is None:
                self._end_pass(plan)
                return Cells(b"", view.families)
            place, intervals = located
            call = ScanPage(place.range, view.schema.generation, plan.filter, intervals, self._progress)
            try:
                page = await self._locator.call(place, call, backoff.patience)
            except Unavailable as error:
                await self._locator.recover(error, [place], backoff)
                continue
            self._progress, self._has_read = page.progress, True
            if self._spec.reverse:
                self._position = page.resume or before_row(intervals[0][0][0])
                at_end = self._position <= wanted[0][0] and not page.progress.inside_row
            else:
                self._position = page.resume or intervals[-1][1]
                at_end = self._position >= wanted[-1][1]
            if page.limit_reached or at_end:
                self._end_pass(plan)
            return Cells(page.cells, view.families)

    def _end_pass(self, plan: Plan) -> None:
        self._pass, self._position, self._progress = self._pass + 1, self._origin, Progress()
        self._finished |= self._pass == len(plan.passes)

    async def _plan(self) -> tuple[TableView, Plan]:
        view = self._locator.view
        if self._planned:
            planned_for, plan = self._planned
            if planned_for.families is view.families:
                return view, plan
            if self._has_read and planned_for.table != view.table:
                raise HypercellError(Code.TABLE_NOT_FOUND, f"the table {self._locator.path} was dropped under the scan")
        try:
            plan = make_plan(self._spec, view.schema)
        except SchemaMismatch:
            await self._locator.refresh()
            view = self._locator.view
            plan = make_plan(self._spec, view.schema)
        if self._planned and self._has_read:  # an index that comes or goes cuts the passes differently
            plan = plan._replace(passes=self._planned[1].passes)
        self._planned = view, plan
        return self._planned


def _next_intervals(view: TableView, wanted: list[Interval], done: Position) -> tuple[Location, list[Interval]] | None:
    """Return the next range to ask, and the parts of the intervals that lie in it."""
    first = bisect_right(wanted, done, key=lambda interval: interval[1])
    if first == len(wanted):
        return None
    start = max(done, wanted[first][0])
    if start >= wanted[first][1] or start[0] >= END_ROW:
        return None
    place = view.locate(start[0])
    return place, clip(wanted[first : first + INTERVALS_PER_CALL], start, after_row(place.end))


def _previous_intervals(
    view: TableView, wanted: list[Interval], done: Position, progress: Progress
) -> tuple[Location, list[Interval]] | None:
    """The same for a reverse scan. The parts of one row always go together."""
    top = before_row(done[0])
    rest_of_row = last_parts(wanted, done, after_row(done[0])) if progress.inside_row else []
    last = rest_of_row or last_parts(wanted, TABLE_START, top, 1)
    if not last:
        return None
    place = view.locate(row_bound(last[-1][1]).removesuffix(b"\0"))
    if parts := last_parts(wanted, after_row(place.start), top, INTERVALS_PER_CALL):
        parts = last_parts(wanted, before_row(parts[0][0][0]), top)
    return place, parts + rest_of_row
