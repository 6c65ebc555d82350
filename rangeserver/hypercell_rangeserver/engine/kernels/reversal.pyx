"""Builds one page of a reverse scan from stretches of rows that were read forward, by reversing the rows."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at, slice_of,
)
from hypercell.model.kernels.cell cimport Cell, take_cell

from msgspec.structs import replace

from hypercell_idl.rangeserver import Page, Progress


cdef struct Row:
    const uint8_t* start
    int64_t cells


def without_counts(source):
    """Return the filter for reading a stretch: without the offsets and limits, which `Reversal` applies."""
    return replace(source, row_offset=0, row_limit=0, cell_offset=0, cell_limit=0)


@cython.final
cdef class Reversal:
    """Counts rows and cells as the scan kernel does, so that either can go on from the other's progress."""

    cdef Buffer out, rows
    cdef int64_t row_offset, row_limit, cell_offset, cell_limit
    cdef int64_t rows_skipped, rows_returned, cells_skipped, cells_returned

    def __cinit__(self, source, progress):
        self.row_offset, self.row_limit = source.row_offset, source.row_limit
        self.cell_offset, self.cell_limit = source.cell_offset, source.cell_limit
        self.follow(progress)

    def __dealloc__(self):
        release(&self.out)
        release(&self.rows)

    @property
    def size(self):
        return self.out.size

    @property
    def limit_reached(self):
        return self.is_done()

    @property
    def progress(self):
        return Progress(self.rows_skipped, self.rows_returned, self.cells_skipped, self.cells_returned)

    def add_stretch(self, bytes packed):
        """Take whole rows, in ascending order, that lie before all so far."""
        cdef Slice rest = slice_of(packed), row = slice_at(NULL, 0)
        cdef const uint8_t* end = rest.data
        cdef Row* last = NULL
        cdef Cell cell
        self.rows.size = 0
        while take_cell(&rest, &cell):
            if last == NULL or not same(cell.row, row):
                last, row = <Row*>extend(&self.rows, sizeof(Row)), cell.row
                last[0] = Row(end, 0)
            last.cells += 1
            end = rest.data
        for _ in range(self.rows.size // sizeof(Row)):
            if self.is_done():
                break
            self.take_row(slice_at(last.start, end - last.start), last.cells)
            end = last.start
            last -= 1

    def add_row(self, page):
        """Take a page of one row, which the scan kernel has counted from our `progress` on."""
        append(&self.out, slice_of(page.cells))
        self.follow(page.progress)

    def page(self, resume, inside_row=None, stride=1):
        progress = replace(self.progress, inside_row=inside_row, stride=stride)
        return Page(bytes_of(contents(&self.out)), progress, resume, inside_row is None and self.is_done())

    cdef int follow(self, progress) except -1:
        self.rows_skipped, self.rows_returned = progress.rows_skipped, progress.rows_returned
        self.cells_skipped, self.cells_returned = progress.cells_skipped, progress.cells_returned
        return 0

    cdef inline bint is_done(self) noexcept:
        return 0 < self.row_limit <= self.rows_returned or 0 < self.cell_limit <= self.cells_returned

    cdef int take_row(self, Slice row, int64_t cells) except -1:
        cdef Cell cell
        cdef Slice rest
        if self.rows_skipped < self.row_offset:
            self.rows_skipped += 1
            return 0
        while self.cells_skipped < self.cell_offset and take_cell(&row, &cell):
            self.cells_skipped += 1
            cells -= 1
        if 0 < self.cell_limit < self.cells_returned + cells:
            rest, cells = row, self.cell_limit - self.cells_returned
            for _ in range(cells):
                take_cell(&rest, &cell)
            row.size -= rest.size
        self.rows_returned += cells > 0
        self.cells_returned += cells
        return append(&self.out, row)
