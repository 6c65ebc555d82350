cimport cython
from libc.stdint cimport int64_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge
from hypercell_rangeserver.engine.kernels.row_reader cimport RowReader
from hypercell_rangeserver.engine.kernels.row_selectors cimport RowSelectors


@cython.final
cdef class RowLookup:
    cdef RowReader reader
    cdef RowSelectors selectors
    cdef dict held
    cdef Slice partition
    cdef Buffer start, end, rows

    cdef int next_event(self) except -1
    cdef int set_slice(self, Slice start, Slice end) except -1
    cdef int open(self, Slice start, Slice end) except -1
    cdef int open_row(self, Slice key) except -1
    cdef bint next_row(self) except -1
    cdef bint find(self, Slice key) except -1
    cdef bint meets_conditions(self, Slice items) except -1
    cdef tuple report(self, Slice items)
    cdef int64_t newest_touched(self, Slice items, int64_t floor) except? -1
    cdef int touch_columns(self, const Cell* item) except -1
    cdef int touch(self, uint32_t column) except -1
    cdef Slice list_keys(self, const Cell* item, uint32_t column) except *
    cdef int64_t counter(self, Slice key, uint32_t column) except? -1


cdef int feed_merge(RowMerge merge, dict held) except -1
