"""Reorders each cell's versions oldest first, for a copy that has no timestamps."""

cimport cython
from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, release, same, slice_at, slice_of, take_bytes
from hypercell.model.kernels.cell cimport NEWEST_FIRST, PUT, Cell, append_cell, take_cell, view_cell


@cython.final
cdef class VersionReverser:
    """Reverses newest-first versions. Not thread-safe.

    The last cell of a page is held back, since its versions may continue in the next page.
    """

    cdef Buffer out
    cdef Buffer versions  # the packed versions of the held cell
    cdef Buffer starts  # the offset of each of them, as size_t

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
