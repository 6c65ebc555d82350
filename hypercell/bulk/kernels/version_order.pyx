"""Puts the versions of each cell of a scan in the order in which a copy without timestamps has to write them."""

cimport cython
from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, release, same, slice_at, slice_of, take_bytes
from hypercell.model.kernels.cell cimport NEWEST_FIRST, PUT, Cell, append_cell, take_cell, view_cell


@cython.final
cdef class VersionReverser:
    """Turns round the versions that come newest first. The last cell of a page is held, as the next may go on with it.

    One thread at a time may use it.
    """

    cdef Buffer out
    cdef Buffer versions  # of the cell that is held, packed
    cdef Buffer starts  # of each of those, as size_t

    def __dealloc__(self):
        release(&self.out)
        release(&self.versions)
        release(&self.starts)

    @property
    def held_bytes(self):
        return self.versions.size

    def add(self, bytes packed):
        """Take a page, and return the cells that are complete."""
        cdef Slice rest = slice_of(packed)
        cdef Cell cell
        with nogil:
            while take_cell(&rest, &cell):
                if self.versions.size and not self.is_older_version(&cell):
                    self.end_cell()
                append(&self.starts, slice_at(&self.versions.size, sizeof(size_t)))
                append_cell(&self.versions, &cell)
        return take_bytes(&self.out)

    def finish(self):
        self.end_cell()
        return take_bytes(&self.out)

    cdef inline bint is_older_version(self, const Cell* cell) noexcept nogil:
        cdef Cell held
        view_cell(self.versions.data, &held)
        if not (cell.order == NEWEST_FIRST and cell.op == PUT and held.op == PUT and cell.family == held.family):
            return False
        return same(cell.qualifier, held.qualifier) and same(cell.row, held.row)

    cdef int end_cell(self) except -1 nogil:
        cdef const uint8_t* data = self.versions.data
        cdef size_t start
        while self.starts.size:
            self.starts.size -= sizeof(size_t)
            start = (<size_t*>(self.starts.data + self.starts.size))[0]
            append(&self.out, slice_at(data + start, self.versions.size - start))
            self.versions.size = start
        return 0
