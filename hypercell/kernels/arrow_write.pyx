"""Turns packed cells into the buffers of Arrow arrays."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t

from hypercell.kernels.buffer cimport Buffer, Slice, append, bytes_of, contents, release, slice_at, slice_of
from hypercell.kernels.cell cimport Cell, take_cell
from hypercell.kernels.packing cimport Families


cdef struct Binary:
    Buffer ends  # Arrow's offsets, less the first
    Buffer data


@cython.final
cdef class ColumnWriter:
    """One thread at a time may use a writer."""

    cdef readonly size_t size  # of the packed cells that it holds
    cdef size_t count
    cdef Buffer revisions, timestamps
    cdef Binary rows, columns, values

    def __dealloc__(self):
        self.clear()

    def add(self, bytes packed, Families families not None):
        cdef Slice rest = slice_of(packed)
        cdef Cell cell
        self.size += rest.size
        with nogil:
            while take_cell(&rest, &cell):
                append(&self.revisions, slice_at(&cell.revision, sizeof(cell.revision)))
                append(&self.timestamps, slice_at(&cell.timestamp, sizeof(cell.timestamp)))
                finish(&self.rows, cell.row)
                append(&self.columns.data, families.names[cell.family])
                append(&self.columns.data, slice_at(b":", cell.qualifier.size > 0))
                finish(&self.columns, cell.qualifier)
                finish(&self.values, cell.value)
                self.count += 1

    def take(self):
        """Return the number of cells and each field's buffers, without one for validity, and start again."""
        taken = self.count, {
            "revision": [bytes_of(contents(&self.revisions))],
            "timestamp": [bytes_of(contents(&self.timestamps))],
            "row": buffers_of(&self.rows),
            "column": buffers_of(&self.columns),
            "value": buffers_of(&self.values),
        }
        self.clear()
        return taken

    cdef void clear(self) noexcept:
        self.size = self.count = 0
        release(&self.revisions)
        release(&self.timestamps)
        release_binary(&self.rows)
        release_binary(&self.columns)
        release_binary(&self.values)


cdef inline int finish(Binary* array, Slice text) except -1 nogil:
    """End an element with `text`."""
    cdef int32_t end
    if array.data.size + text.size > INT32_MAX:
        with gil:
            raise OverflowError("an Arrow array holds at most 2 GiB")
    append(&array.data, text)
    end = array.data.size
    return append(&array.ends, slice_at(&end, sizeof(end)))


cdef list buffers_of(Binary* array):
    return [bytes(sizeof(int32_t)) + bytes_of(contents(&array.ends)), bytes_of(contents(&array.data))]


cdef void release_binary(Binary* array) noexcept:
    release(&array.ends)
    release(&array.data)
