"""Walks a scan across intervals and ranges, a page at a time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.client.kernels.page_cut import cut_page
from hypercell.client.locator import Location, Locator, TableView
from hypercell.client.plan import Plan, check_spec, label_of, make_plan
from hypercell.client.replica_reads import ReplicaReads
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.packing import SchemaMismatch
from hypercell.model.positions import after_row, before_row, clip, last_parts, row_bound
from hypercell.model.ranges import END_ROW
from hypercell.model.replicas import Staleness, StaleRead
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.backoff import Backoff
from hypercell_idl.rangeserver import InsideRow, Interval, Position, Progress, ScanPage

INTERVALS_PER_CALL = 4096  # the maximum; after a full page, the limit is 2 * the intervals that the page covered
LEAST_INTERVALS_PER_CALL = 16
TABLE_START = after_row(b"")
TABLE_END = after_row(END_ROW)


class Mark(NamedTuple):
    """Where a page began, and the counts at its end."""

    pass_number: int
    position: Position
    progress: Progress
    progress_after: Progress


class Walk:
    """Holds all of the scan's state in the client, so the scan survives a split, a move or a failover."""

    def __init__(self, locator: Locator, spec: ScanSpec) -> None:
        check_spec(spec, locator.view.schema)
        self.is_done = False
        self._locator = locator
        self._spec = spec
        self._stale = StaleRead(Staleness(spec.stale)) if spec.stale else None
        self._planned: tuple[TableView, Plan] | None = None
        self._pass = 0
        self._origin = TABLE_END if spec.reverse else TABLE_START
        self._position = self._origin  # this pass has finished everything from `_origin` to here
        self._progress = Progress()
        self._has_read = False
        self._label, self._part = spec.part_of or (None, 0)
        self._most_intervals = INTERVALS_PER_CALL

    async def step(self, most_bytes: int) -> tuple[Cells, Mark, int]:
        """Make one call, or end a pass. Return the cells, if any, with their mark and their size.

        For a page larger than `most_bytes` (0: no limit), only the size is returned. In that case, and after a
        cancellation, the position does not advance.
        """
        backoff = Backoff(self._locator.cluster.timeout)
        while True:
            view, plan = await self._plan()
            wanted, start = plan.passes[self._pass], (self._pass, self._position, self._progress)
            if self._spec.counts_rows and self._spec.cell_intervals:
                self._most_intervals = len(wanted) or 1  # a row whose intervals went in two calls would count twice
            if self._spec.reverse:
                located = _previous_intervals(view, wanted, self._position, self._progress, self._most_intervals)
            else:
                located = _next_intervals(view, wanted, self._position, self._most_intervals)
            if located is None:
                self._end_pass(plan)
                return Cells(b"", view.families), Mark(*start, start[2]), 0
            place, intervals = located
            call = ScanPage(place.range, view.schema.generation, plan.filter, intervals, self._progress, most_bytes)
            call.counts_only = self._spec.counts_rows
            call.label, call.continues = self._label, self._has_read or self._part > 0
            try:
                if self._stale and (replicas := ReplicaReads.of(self._locator)):
                    page = await replicas.read(place, call, backoff.attempt_timeout, self._stale)
                else:
                    page = await self._locator.call(place, call, backoff.attempt_timeout)
            except Unavailable as error:
                await self._locator.recover(error, [place], backoff)
                continue
            if not page.withheld_bytes:
                self._progress, self._has_read = page.progress, True
                if self._advance(wanted, intervals, page.resume) or page.limit_reached:
                    self._end_pass(plan)
            return Cells(page.cells, view.families), Mark(*start, page.progress), page.withheld_bytes or len(page.cells)

    def rewind(self, mark: Mark) -> None:
        self._pass, self._position, self._progress, self.is_done = *mark[:3], False

    def rewind_into(self, mark: Mark, packed: bytes, offset: int) -> int | None:
        """Go back to the first place in a page, from `offset` on, at which a server can resume. Return its offset."""
        # With these two options, a server would need more state to resume in the middle of a row.
        whole_rows = self._spec.return_deletes or self._spec.cell_limit_per_family > 0
        if (cut := cut_page(packed, offset, whole_rows)) is None:
            return None
        at, row, family, qualifier, inside_row, rows, cells = cut
        after = mark.progress_after
        progress = replace(
            after,
            rows_returned=after.rows_returned - rows,
            cells_returned=after.cells_returned - cells,
            inside_row=InsideRow(0, 0, 0) if inside_row else None,
        )
        past_row = before_row(row) if self._spec.reverse else after_row(row)
        self.rewind(
            mark._replace(position=(row, family, qualifier + b"\0") if inside_row else past_row, progress=progress)
        )
        return at

    def _advance(self, wanted: list[Interval], asked: list[Interval], resume: Position | None) -> bool:
        """Return whether the pass has reached its end."""
        reached = len(asked)
        if resume and reached > 1:
            before = bisect_left(asked, resume, key=_start)
            reached = reached - before if self._spec.reverse else before
        if resume or reached >= self._most_intervals:
            self._most_intervals = min(max(2 * reached, LEAST_INTERVALS_PER_CALL), INTERVALS_PER_CALL)
        if self._spec.reverse:
            self._position = resume or before_row(asked[0][0][0])
            return self._position <= wanted[0][0] and not self._progress.inside_row
        self._position = resume or asked[-1][1]
        return self._position >= wanted[-1][1]

    def _end_pass(self, plan: Plan) -> None:
        self._pass, self._position, self._progress = self._pass + 1, self._origin, Progress()
        self.is_done = self._pass == len(plan.passes)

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
        if self._planned and self._has_read:  # adding or dropping an index would change the passes
            plan = plan._replace(passes=self._planned[1].passes)
        self._planned, self._label = (view, plan), self._label or label_of(plan.passes)
        return self._planned


def _start(interval: Interval) -> Position:
    return interval[0]


def _next_intervals(
    view: TableView, wanted: list[Interval], done: Position, most: int
) -> tuple[Location, list[Interval]] | None:
    """Return the next range to ask, and the parts of the intervals that lie in it."""
    first = bisect_right(wanted, done, key=lambda interval: interval[1])
    if first == len(wanted):
        return None
    start = max(done, wanted[first][0])
    if start >= wanted[first][1] or start[0] >= END_ROW:
        return None
    place = view.locate(start[0])
    end = after_row(place.end)
    return place, clip(wanted[first : min(first + most, bisect_left(wanted, end, key=_start))], start, end)


def _previous_intervals(
    view: TableView, wanted: list[Interval], done: Position, progress: Progress, most: int
) -> tuple[Location, list[Interval]] | None:
    """Like `_next_intervals`, for a reverse scan. The intervals of one row always go in the same call."""
    top = before_row(done[0])
    rest_of_row = last_parts(wanted, done, after_row(done[0])) if progress.inside_row else []
    last = rest_of_row or last_parts(wanted, TABLE_START, top, 1)
    if not last:
        return None
    place = view.locate(row_bound(last[-1][1]).removesuffix(b"\0"))
    if parts := last_parts(wanted, after_row(place.start), top, most):
        parts = last_parts(wanted, before_row(parts[0][0][0]), top)
    return place, parts + rest_of_row
