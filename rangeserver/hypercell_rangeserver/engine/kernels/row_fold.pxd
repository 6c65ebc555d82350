cimport cython
from libc.stdint cimport int64_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer
from hypercell.typed.kernels.fragment cimport Atom
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes


cdef struct Tombstone:
    int64_t timestamp
    int64_t arrived
    int64_t lapses
    uint32_t column


@cython.final
cdef class RowFold:
    cdef Atom* atoms  # the result of the last fold, by column; they point into its fragments
    cdef size_t count
    cdef int64_t revision  # the greatest among those fragments
    cdef Py_ssize_t hider  # the place in `tombstones` of one that hid an atom of the last fold, or -1
    cdef bint is_complete
    cdef int64_t horizon
    cdef RowLayout layout
    cdef Lifetimes lifetimes
    cdef Buffer room, spare_room  # for `atoms`

    # A stack of those that reach the current key: the partition's, a range's, the row's, and then a collection's.
    cdef Buffer tombstones
    cdef size_t partition_depth, range_depth, row_depth, column_depth
    cdef Buffer column_tombstones  # of the current row's collections, by column
    cdef size_t next_column_tombstone
    cdef uint32_t column  # of the last element

    cdef void enter_partition(self) noexcept nogil
    cdef int hide_up_to(self, int64_t timestamp) except -1 nogil
    cdef void leave_static_row(self) noexcept nogil
    cdef int fold_range(self, const Buffer* fragments) except -1 nogil
    cdef void enter_row(self) noexcept nogil
    cdef int fold_row(self, const Buffer* fragments) except -1 nogil
    cdef int fold_element(self, const Buffer* fragments, uint32_t column) except -1 nogil
    cdef int gather(self, const Buffer* fragments) except -1 nogil
    cdef int sort(self) except -1 nogil
    cdef int fold_column(self, size_t start, size_t end, size_t* kept) except -1 nogil
    cdef void choose_winner(self, size_t start, size_t end) noexcept nogil
    cdef bint is_covered(self, const Atom* atom) noexcept nogil
    cdef int push(self, const Tombstone* tombstone) except -1 nogil


cdef inline size_t depth_of(RowFold fold) noexcept nogil:
    return fold.tombstones.size // sizeof(Tombstone)


cdef inline const Tombstone* tombstone_at(RowFold fold, size_t place) noexcept nogil:
    return <const Tombstone*>fold.tombstones.data + place
