"""The merge loop of a flush or a compaction: reads sources that are adjacent in age, and builds blocks."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Slice, compare_slices, contents, slice_at, slice_of
from hypercell.model.kernels.cell cimport ADD, BY_REVISION, DELETE_ROW, DELETE_VERSION, PUT, SET, Cell, position
from hypercell_rangeserver.engine.kernels.blockbuilder cimport BlockBuilder
from hypercell_rangeserver.engine.kernels.fold cimport NEW_ROW, SAME_COLUMN, Boundary, Fold
from hypercell_rangeserver.engine.kernels.merge cimport Merge
from hypercell_rangeserver.engine.kernels.retention cimport Retention, Rules, expiry


@cython.final
cdef class Rewrite:
    """Rewrites the rows in (start, end], as of `now`, which no newer source may precede.

    If the sources include the group's oldest (`complete`), only live cells are kept. Otherwise an operation may affect
    an older source, so all are kept, with two exceptions: surplus puts of a plain column are dropped, and increments
    are summed. In that case `retention` must hold only the rules that applied to these sources.
    """

    cdef readonly bint finished
    cdef readonly size_t deletes  # among what it has kept
    cdef size_t expiring
    cdef int64_t first_expiry, last_expiry
    cdef Merge merge
    cdef Fold fold
    cdef BlockBuilder out
    cdef bint complete
    cdef bytes end_row
    cdef Slice end

    # A run of changes to a counter becomes two: the first, which still tests for expiry at its own
    # revision, and the sum of the rest, which come before the counter can expire or be deleted.
    cdef bint in_run, has_sum
    cdef int64_t run_until
    cdef Cell sum
    cdef int64_t amount

    def __cinit__(
        self, list cursors, Retention retention, int64_t now, bint complete, bytes start, bytes end,
        BlockBuilder out not None,
    ):
        self.merge, self.fold, self.complete, self.out = Merge(cursors), Fold(retention, now), complete, out
        self.end_row, self.end, self.first_expiry = end, slice_of(end), INT64_MAX
        cdef bytes first_row = start + b"\0"
        cdef Cell key = position(slice_of(first_row), 0, slice_at(NULL, 0))
        self.merge.seek(&key)

    def run(self, size_t cell_bytes):
        """Run until `cell_bytes` more are written or a block is missing. Return the cursor that needs it, or None."""
        hungry = self.merge.wake()
        if hungry is None:
            with nogil:
                self.steps(self.out.cell_bytes + cell_bytes)
        return hungry

    @property
    def first_expired_at(self):
        """When the first cell of the output will expire; INT64_MAX for never."""
        return self.first_expiry

    @property
    def half_expired_at(self):
        """When half the output will have expired, assuming evenly spread expiry times; 0 for never."""
        if not self.expiring or 2 * self.expiring < self.out.cells:
            return 0
        first, last, cells = <object>self.first_expiry, <object>self.last_expiry, <object>self.out.cells
        return max(first + (last - first) * cells // (2 * self.expiring), 1)

    cdef int steps(self, size_t pause_at) except -1 nogil:
        cdef const Cell* cell
        cdef Boundary boundary
        while not (self.finished or self.merge.waiting or self.out.cell_bytes >= pause_at):
            cell = self.merge.top
            boundary = self.fold.boundary(cell) if cell else NEW_ROW
            if boundary != SAME_COLUMN:
                self.end_column()
                if cell == NULL or (boundary == NEW_ROW and compare_slices(cell.row, self.end) > 0):
                    self.finished = True
                    return self.out.end_block()
                self.fold.enter(cell, boundary)
            if self.fold.rules.count or cell.op == DELETE_ROW:
                self.take(cell)
            self.merge.advance()
        return 0

    cdef inline int keep(self, const Cell* cell) except -1 nogil:
        cdef Rules rules = self.fold.rules
        cdef int64_t gone
        if cell.op <= DELETE_VERSION:
            self.deletes += 1
        elif rules.first[rules.count - 1].ttl and (gone := expiry(rules, cell.timestamp, cell.revision)) < INT64_MAX:
            self.expiring += 1
            self.first_expiry, self.last_expiry = min(self.first_expiry, gone), max(self.last_expiry, gone)
        return self.out.add(cell)

    cdef int take(self, const Cell* cell) except -1 nogil:
        if self.complete or (cell.op == PUT and self.fold.is_plain()):
            return self.keep(cell) if self.fold.apply(cell) else 0
        if cell.op == ADD or cell.op == SET:
            return self.take_change(cell)
        if cell.op <= DELETE_VERSION:
            self.end_run()
            self.fold.apply(cell)
        return self.keep(cell)

    cdef int take_change(self, const Cell* cell) except -1 nogil:
        cdef int64_t amount
        if not (self.in_run and cell.revision < self.run_until and cell.value.size == sizeof(amount)):
            self.end_run()
            self.in_run, self.run_until = True, self.fold.end_of_life(cell.timestamp, cell.revision)
            return self.keep(cell)
        if not self.has_sum:
            self.has_sum, self.amount, self.sum.op, self.sum.timestamp = True, 0, ADD, cell.timestamp
        if cell.op == SET:
            self.amount, self.sum.op = 0, SET
        memcpy(&amount, cell.value.data, sizeof(amount))
        self.amount = <int64_t>(<uint64_t>self.amount + <uint64_t>amount)
        self.sum.timestamp, self.sum.revision = max(self.sum.timestamp, cell.timestamp), cell.revision
        return 0

    cdef int end_run(self) except -1 nogil:
        if self.has_sum:
            self.sum.row, self.sum.qualifier = contents(&self.fold.row), contents(&self.fold.qualifier)
            self.sum.family, self.sum.order = self.fold.family, BY_REVISION
            self.sum.value = slice_at(&self.amount, sizeof(self.amount))
            self.keep(&self.sum)
        self.in_run = self.has_sum = False
        return 0

    cdef int end_column(self) except -1 nogil:
        cdef Cell counter
        if not self.complete:
            return self.end_run()
        return self.keep(&counter) if self.fold.take_counter(&counter) else 0
