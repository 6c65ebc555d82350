"""One page of a scan: the merge, then the fold, then the filters, limits and offsets."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint16_t
from libc.stdio cimport snprintf

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, compare_slices, contents, release, reserve, same, slice_at, slice_of,
    take_bytes,
)
from hypercell.model.kernels.cell cimport (
    BY_REVISION, DELETE_ROW, DELETE_VERSION, PUT, Cell, append_cell, compare_columns, is_heading, position,
    ranks_before, view_cell,
)
from hypercell_rangeserver.engine.kernels.fold cimport NEW_COLUMN, NEW_FAMILY, NEW_ROW, SAME_COLUMN, Boundary, Fold
from hypercell_rangeserver.engine.kernels.merge cimport Merge
from hypercell_rangeserver.engine.kernels.retention cimport Retention, Rules, expiry
from hypercell_rangeserver.engine.kernels.selection cimport Selection, matches

from hypercell_idl.rangeserver import InsideRow, Page, Progress


cdef enum:
    STEPS_WITH_GIL = 200  # a point read finishes within this, so releasing the GIL would not pay
    STEPS_PER_RUN = 20_000  # about a millisecond, after which the caller yields to other requests
    STEPS_PER_PAGE = 1_000_000  # then the page ends with the current row, even if it is empty
    STEPS_BEFORE_SEEK = 8  # stepping over a few unwanted cells is cheaper than a seek, or a leap
    LARGE_PAGE_BYTES = 8192  # a page that has this much after its first steps is likely to fill
    MOST_RESERVED_BYTES = 2 * 1024 * 1024
    HUGE_ROW_PAGES = 16  # a page ends inside a row only if that row alone is this many pages long


cdef enum State:
    IN_INTERVAL
    BETWEEN_INTERVALS
    PAGE_FULL
    LIMIT_REACHED
    EXHAUSTED


@cython.final
cdef class Scan:
    """Reads `intervals` as of the moment `now`; operations with a later revision do not exist for it."""

    cdef Merge merge
    cdef Fold fold
    cdef Selection selection
    cdef State state
    cdef list intervals
    cdef Py_ssize_t next_interval
    cdef Cell start, end
    cdef bint before_start  # a seek goes to the start of the row, to find the deletes that cover `start`
    cdef Boundary skipping  # nothing is wanted until a boundary of this size; SAME_COLUMN when not skipping
    cdef int skipped
    cdef Buffer out, scratch
    cdef size_t page_size, row_offset_in_page
    cdef readonly int64_t steps
    cdef readonly int64_t dead_steps  # spent on deletes and dead cells, which a compaction would remove
    cdef int64_t rows_skipped, rows_returned, cells_skipped, cells_returned
    cdef int64_t versions, family_cells
    cdef bint row_returned
    cdef bint inside_row  # whether the previous page ended inside a row; later, whether this one does
    cdef int64_t edge_timestamp, edge_versions, edge_family_cells
    cdef bint in_edge_column
    cdef Cell resume

    def __cinit__(
        self, list cursors, Retention retention, Selection selection not None, list intervals not None, progress,
        int64_t now, size_t page_size,
    ):
        self.merge, self.fold, self.selection = Merge(cursors), Fold(retention, now), selection
        self.intervals, self.page_size, self.state = list(intervals), page_size, BETWEEN_INTERVALS
        if progress is not None:
            self.rows_skipped, self.rows_returned = progress.rows_skipped, progress.rows_returned
            self.cells_skipped, self.cells_returned = progress.cells_skipped, progress.cells_returned
            if (edge := progress.inside_row) is not None:
                self.inside_row, self.edge_timestamp = True, edge.timestamp
                self.edge_versions, self.edge_family_cells = edge.versions, edge.family_cells

    def __dealloc__(self):
        release(&self.out)
        release(&self.scratch)

    @property
    def finished(self):
        return self.state >= PAGE_FULL

    @property
    def has_more(self):
        return self.state == PAGE_FULL

    def run(self):
        """Work until the page is finished, or for a while. Return a cursor that must be fed, or None."""
        cdef int64_t pause_at = self.steps + STEPS_PER_RUN
        while self.state < PAGE_FULL and self.steps < pause_at:
            if (hungry := self.merge.wake()) is not None:
                return hungry
            if self.state == BETWEEN_INTERVALS:
                self.begin_interval()
            elif self.steps < STEPS_WITH_GIL * self.next_interval:
                self.work(STEPS_WITH_GIL * self.next_interval)
            else:
                if self.out.size >= LARGE_PAGE_BYTES:
                    reserve(&self.out, min(self.page_size + self.page_size // 8, <size_t>MOST_RESERVED_BYTES))
                with nogil:
                    self.work(pause_at)
        return None

    def whole_cells(self):
        """Take the cells, or return None if they did not fit in one page."""
        return None if self.state == PAGE_FULL else take_bytes(&self.out)

    def page(self):
        """Take the cells, with the position at which to resume."""
        resume = edge = None
        if self.state == PAGE_FULL:
            resume = bytes_of(self.resume.row), self.resume.family, bytes_of(self.resume.qualifier)
            if self.inside_row:
                edge = InsideRow(self.edge_timestamp, self.versions, self.family_cells)
        progress = Progress(self.rows_skipped, self.rows_returned, self.cells_skipped, self.cells_returned, edge)
        return Page(take_bytes(&self.out), progress, resume, self.state == LIMIT_REACHED)

    cdef int begin_interval(self) except -1:
        if self.next_interval == len(self.intervals):
            self.state = EXHAUSTED
            return 0
        (start_row, start_family, start_qualifier), (end_row, end_family, end_qualifier) = (
            self.intervals[self.next_interval]
        )
        self.start = position(slice_of(start_row), start_family, slice_of(start_qualifier))
        self.end = position(slice_of(end_row), end_family, slice_of(end_qualifier))
        self.next_interval += 1
        self.state, self.before_start, self.skipping = IN_INTERVAL, True, SAME_COLUMN
        return self.seek(self.start.row, 0, slice_at(NULL, 0))

    cdef int work(self, int64_t pause_at) except -1 nogil:
        cdef const Cell* cell
        cdef Boundary boundary
        while self.state == IN_INTERVAL and not self.merge.waiting and self.steps < pause_at:
            self.steps += 1
            cell = self.merge.top
            if cell and cell.revision > self.fold.now:
                self.merge.advance()
                continue
            boundary = self.fold.boundary(cell) if cell else NEW_ROW
            if boundary < self.skipping:
                self.step_over()
            elif boundary == SAME_COLUMN or self.cross(cell, boundary):
                self.take(cell, pause_at)
        return 0

    cdef int cross(self, const Cell* cell, Boundary boundary) except -1 nogil:
        """Leave one column for the next. Return whether its first cell is to be taken."""
        self.end_column()
        if self.state != IN_INTERVAL or boundary < self.skipping:
            return False
        self.skipping, self.in_edge_column = SAME_COLUMN, False
        if boundary == NEW_ROW and 0 < self.selection.row_limit <= self.rows_returned:
            if not (self.inside_row and cell and same(cell.row, self.start.row)):
                self.state = LIMIT_REACHED
                return False
        if cell == NULL or compare_columns(cell, &self.end) >= 0:
            self.state, self.inside_row = BETWEEN_INTERVALS, False
            return False
        if boundary == NEW_ROW and self.fold.in_row and self.has_done_enough():
            self.state, self.inside_row = PAGE_FULL, False
            self.resume = position(cell.row, 0, slice_at(NULL, 0))
            return False
        self.fold.enter(cell, boundary)
        self.versions = 0
        if boundary >= NEW_FAMILY:
            self.family_cells = 0
        if boundary == NEW_ROW:
            self.row_returned, self.row_offset_in_page = False, self.out.size
            if not matches(&self.selection.row, cell.row) and not self.selection.return_deletes:
                return self.skip(NEW_ROW)
        if self.before_start and not self.reach_start(cell):
            return False
        return cell.op == DELETE_ROW or self.select(cell)

    cdef inline bint has_done_enough(self) noexcept nogil:
        return self.out.size >= self.page_size or self.steps > STEPS_PER_PAGE

    cdef int reach_start(self, const Cell* cell) except -1 nogil:
        """Return whether a cell is in the interval, or is a delete that covers it. Otherwise, seek onwards."""
        cdef bint in_start_row = same(cell.row, self.start.row)
        if self.inside_row and in_start_row:
            self.row_returned = True
            if cell.family == self.start.family:
                self.family_cells = self.edge_family_cells
        if compare_columns(cell, &self.start) >= 0 and not (
            in_start_row and is_heading(cell) and cell.family <= self.start.family
        ):
            if self.inside_row and in_start_row and cell.family == self.start.family:
                self.in_edge_column = same(cell.qualifier, self.start.qualifier)
                self.versions = self.edge_versions if self.in_edge_column else 0
            self.before_start = self.inside_row = False
        elif cell.op != DELETE_ROW and cell.family < self.start.family:
            return self.seek(self.start.row, self.start.family, slice_at(NULL, 0))
        elif not is_heading(cell):
            return self.seek(self.start.row, self.start.family, self.start.qualifier)
        return True

    cdef int select(self, const Cell* cell) except -1 nogil:
        """Return whether a new column is selected. Otherwise, start skipping it."""
        cdef Slice following
        if not (self.selection.tests[cell.family].selected and self.fold.rules.count):
            return self.skip(NEW_FAMILY)
        if is_heading(cell) or self.selection.return_deletes:
            return True
        if self.selection.wants_column(cell.family, cell.qualifier):
            return True
        if not self.selection.next_qualifier(cell.family, cell.qualifier, &following):
            return self.skip(NEW_COLUMN)
        return self.seek(cell.row, cell.family, following) if following.size else self.skip(NEW_FAMILY)

    cdef int take(self, const Cell* cell, int64_t pause_at) except -1 nogil:
        """Take the top cell, and move on."""
        cdef size_t size = self.out.size
        if self.fold.apply(cell):
            self.take_version(cell)
            self.merge.advance()
            if self.out.size > size and self.can_copy():
                self.copy_columns(size, pause_at)
            if self.fold.is_full() or 0 < self.selection.versions <= self.versions:
                self.skip(NEW_COLUMN)
        elif cell.order == BY_REVISION and cell.op > DELETE_VERSION:
            if self.steps % STEPS_BEFORE_SEEK == 0 and self.fold.has_version:
                self.merge.leap(min(self.fold.now, self.fold.end_of_counter() - 1), self.fold.timestamp)
            else:
                self.merge.advance()
        else:
            self.dead_steps += 1
            if cell.op <= DELETE_VERSION and self.selection.return_deletes:
                self.take_delete(cell[0])
            self.merge.advance()
        return 0

    cdef int take_delete(self, Cell delete) except -1 nogil:
        """A delete that covers all timestamps is returned with its revision as its timestamp."""
        if delete.timestamp == INT64_MAX and delete.op != DELETE_VERSION:
            delete.timestamp = delete.revision
        if delete.timestamp >= self.selection.start_time and not (self.inside_row or self.in_edge_column):
            self.emit(&delete)
        return 0

    cdef inline bint can_copy(self) noexcept nogil:
        """Whether the fast path applies. Call it only after a cell was returned, so that offsets are used up."""
        return self.selection.is_plain and self.state == IN_INTERVAL and not (
            self.in_edge_column or self.fold.row_deletes.size or self.fold.family_deletes.size
        )

    cdef int copy_columns(self, size_t last_at, int64_t pause_at) except -1 nogil:
        """The fast path: copy the first put of each column that no delete covers, bypassing the fold.

        It starts after the cell at `last_at` in the page, stops before any other case, and then updates the fold.
        """
        cdef int64_t count = 0, most = pause_at - self.steps
        cdef bint near_end = compare_slices(contents(&self.fold.row), self.end.row) >= 0
        cdef const Cell* cell = self.merge.top
        cdef Cell last
        if self.selection.cell_limit:
            most = min(most, self.selection.cell_limit - self.cells_returned - 1)
        view_cell(self.out.data + last_at, &last)
        while cell and count < most and not near_end and self.is_plain_put(cell):
            if not same(cell.row, last.row):
                if self.has_done_enough() or 0 < self.selection.row_limit <= self.rows_returned:
                    break
                if compare_slices(cell.row, self.end.row) >= 0:
                    break
                self.rows_returned, self.row_offset_in_page = self.rows_returned + 1, self.out.size
            elif (cell.family == last.family and same(cell.qualifier, last.qualifier)) or self.row_is_huge():
                break
            last_at = self.out.size
            self.put_out(cell)
            view_cell(self.out.data + last_at, &last)
            count += 1
            self.merge.advance()
            cell = self.merge.top
        if count:
            self.steps, self.cells_returned, self.versions = self.steps + count, self.cells_returned + count, 1
            self.fold.enter(&last, NEW_ROW)
            self.fold.apply(&last)
        return 0

    cdef inline bint is_plain_put(self, const Cell* cell) noexcept nogil:
        cdef Rules rules = self.fold.retention.families[cell.family]
        return (
            cell.op == PUT and cell.revision <= self.fold.now and self.selection.tests[cell.family].selected
            and self.selection.start_time <= cell.timestamp <= self.selection.last_time
            and rules.count == 1
            and (rules.first.ttl == 0 or expiry(rules, cell.timestamp, cell.revision) > self.fold.now)
        )

    cdef inline bint row_is_huge(self) noexcept nogil:
        return self.out.size - self.row_offset_in_page >= HUGE_ROW_PAGES * self.page_size

    cdef inline int put_out(self, const Cell* cell) except -1 nogil:
        cdef Cell key
        if not self.selection.keys_only:
            return append_cell(&self.out, cell)
        key = cell[0]
        key.value.size = 0
        return append_cell(&self.out, &key)

    cdef int take_version(self, const Cell* cell) except -1 nogil:
        if self.in_edge_column and not ranks_before(self.edge_timestamp, cell.timestamp, cell.order):
            return 0
        if 0 < self.selection.versions <= self.versions or not self.admits(cell):
            return 0
        self.versions += 1
        return self.emit(cell) if self.selection.wants_value(cell.family, cell.qualifier, cell.value) else 0

    cdef int end_column(self) except -1 nogil:
        cdef Cell counter
        cdef char digits[24]
        if self.fold.take_counter(&counter) and not self.in_edge_column and self.admits(&counter):
            counter.op = PUT
            counter.value = slice_at(digits, snprintf(digits, sizeof(digits), "%lld", <long long>self.fold.total))
            if not self.selection.regexp_tests_counters or matches(&self.selection.value, counter.value):
                self.emit(&counter)
        return 0

    cdef inline int admits(self, const Cell* cell) except -1 nogil:
        """Test the time window. With `return_deletes`, also apply the row and column filters that were deferred."""
        if not self.selection.start_time <= cell.timestamp <= self.selection.last_time:
            return False
        return not self.selection.return_deletes or (
            matches(&self.selection.row, cell.row) and self.selection.wants_column(cell.family, cell.qualifier)
        )

    cdef int emit(self, const Cell* cell) except -1 nogil:
        """Apply the offsets and limits to a cell that passed the filters."""
        if self.skipping > NEW_COLUMN:
            return 0
        if self.rows_skipped < self.selection.row_offset:
            self.rows_skipped += 1
            return self.skip(NEW_ROW)
        if 0 < self.selection.cell_limit_per_family <= self.family_cells and cell.op != DELETE_ROW:
            return self.skip(NEW_FAMILY)
        self.family_cells += 1
        if self.cells_skipped < self.selection.cell_offset:
            self.cells_skipped += 1
            return 0
        self.put_out(cell)
        self.rows_returned += not self.row_returned
        self.cells_returned += 1
        self.row_returned = True
        if self.cells_returned == self.selection.cell_limit:
            self.state = LIMIT_REACHED
        elif cell.op == PUT and self.row_is_huge():
            self.state, self.inside_row, self.edge_timestamp = PAGE_FULL, True, cell.timestamp
            self.resume = position(contents(&self.fold.row), cell.family, contents(&self.fold.qualifier))
        return 0

    cdef inline int skip(self, Boundary until) noexcept nogil:
        self.skipping, self.skipped = max(self.skipping, until), 0
        return False

    cdef int step_over(self) except -1 nogil:
        cdef Slice row = contents(&self.fold.row), nothing = slice_at(NULL, 0)
        self.skipped += 1
        if self.skipped < STEPS_BEFORE_SEEK:
            self.merge.advance()
            return 0
        if self.skipping != NEW_COLUMN:
            return self.seek(row, self.fold.family + 1 if self.skipping == NEW_FAMILY else 256, nothing)
        assign(&self.scratch, contents(&self.fold.qualifier))
        append(&self.scratch, slice_at(<const char*>b"\0", 1))
        return self.seek(row, self.fold.family, contents(&self.scratch))

    cdef int seek(self, Slice row, uint16_t family, Slice qualifier) except -1 nogil:
        cdef Cell key = position(row, family, qualifier)
        self.merge.seek(&key)
        return False
