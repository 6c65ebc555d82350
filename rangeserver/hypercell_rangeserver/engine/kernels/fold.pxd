cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t

from hypercell.model.kernels.buffer cimport Buffer
from hypercell.model.kernels.cell cimport Cell
from hypercell_rangeserver.engine.kernels.retention cimport Retention, Rules, Timeline


cdef enum Boundary:  # what lies between a cell and the one before it
    SAME_COLUMN = 0
    NEW_COLUMN = 1
    NEW_FAMILY = 2
    NEW_ROW = 3


@cython.final
cdef class Fold:
    cdef Retention retention
    cdef int64_t now

    # Where it is. The names are copies, so they outlive the block that they came from.
    cdef Buffer row, qualifier
    cdef uint16_t family
    cdef uint8_t order
    cdef bint in_row, in_column
    cdef Rules rules

    # The deletes that may hide something here, as arrays of Tombstone.
    cdef Buffer row_deletes, family_deletes, cell_deletes, version_deletes
    cdef Buffer family_delete_qualifiers
    cdef size_t next_version_delete

    # The versions of this column so far.
    cdef int64_t limit, kept  # versions that may be, and are, alive now
    cdef bint has_limits, has_timeline, has_version
    cdef int64_t timestamp  # of the last version, or of the counter
    cdef int64_t written, held_until
    cdef Timeline timeline

    # A counter's state, if `has_version`.
    cdef int64_t total

    cdef Boundary boundary(self, const Cell* cell) noexcept nogil
    cdef int enter(self, const Cell* cell, Boundary boundary) except -1 nogil
    cdef int apply(self, const Cell* cell) except -1 nogil
    cdef bint is_plain(self) noexcept nogil
    cdef bint is_full(self) noexcept nogil
    cdef bint take_counter(self, Cell* counter) noexcept nogil
    cdef int64_t end_of_counter(self) noexcept nogil
    cdef int note_delete(self, const Cell* cell) except -1 nogil
    cdef int apply_put(self, const Cell* cell) except -1 nogil
    cdef int apply_to_counter(self, const Cell* cell) except -1 nogil
    cdef int64_t end_of_life(self, int64_t timestamp, int64_t written) noexcept nogil
    cdef int64_t first_delete(self, const Buffer* deletes, int64_t timestamp, int64_t written) noexcept nogil
    cdef int64_t first_version_delete(self, int64_t timestamp, int64_t written) noexcept nogil
