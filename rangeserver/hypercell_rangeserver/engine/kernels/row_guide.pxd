cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge
from hypercell_rangeserver.engine.kernels.row_reader cimport RowReader


cdef enum Errand:  # what to do with the next hit before the reader goes on
    NO_ERRAND
    OPEN_PARTITION
    SKIP_TO_ROW


@cython.final
cdef class Guide:
    cdef RowReader reader
    cdef RowMerge hits
    cdef bint finds_rows, is_placed
    cdef Slice end_row  # of an interval of partitions; null for just one
    cdef int last_event
    cdef Errand errand
    cdef Buffer goal

    cdef int start_at(self, Slice row) except -1 nogil
    cdef int next(self, int64_t pause_at) except -1 nogil
    cdef int pass_last_event(self) except -1 nogil
    cdef int move_on(self, Slice row, Slice qualifier, Errand errand) except -1 nogil
    cdef int skip_to_row(self) except -1 nogil
