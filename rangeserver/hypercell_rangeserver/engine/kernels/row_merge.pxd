cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, compare_slices, extend
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.fragment cimport Fragment
from hypercell_rangeserver.engine.kernels.key_tree cimport Newest


cdef enum SourceState:
    DONE
    READY  # `cell` is valid until the source moves
    WAITING  # for a block


cdef enum Presence:  # of a partition in a source
    NOT_THERE
    ONLY_ROWS  # at most
    ANYTHING


# The range deletions that reach a key.
cdef struct Cover:
    Buffer fragments
    Slice boundary  # up to which, in the direction of reading, they stay the same
    bint backward


cdef class RowSource:
    cdef Cell cell  # only its op, row and qualifier
    cdef SourceState state

    cdef Presence look_for(self, Slice row) noexcept nogil
    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil
    cdef void step(self, int direction) noexcept nogil
    cdef void skip(self, Slice bound, int direction, Newest limit) noexcept nogil
    cdef int add_fragments(self, Buffer* fragments) except -1 nogil
    cdef int add_cover(self, Slice row, Slice key, Cover* cover) except -1 nogil
    cdef int64_t greatest_timestamp(self) noexcept
    cdef RowSource wake(self)


@cython.final
cdef class RowMerge:
    cdef const Cell* top  # the next key; NULL at the end. It means nothing while the merge is `waiting`.
    cdef bint waiting
    cdef int direction
    cdef bint has_head  # after `choose`: whether the partition may have a static row or range deletions
    cdef Buffer fragments  # after `gather`: those of `top`
    cdef Cover cover
    cdef list sources
    cdef PyObject** all
    cdef PyObject** chosen  # those that may have the partition
    cdef PyObject** order  # those of them that are not DONE, the nearest first
    cdef Py_ssize_t all_count, chosen_count, size
    cdef Py_ssize_t ties  # how many are at `top`
    cdef Buffer row, qualifier  # of the last seek, which waiting sources still need

    cdef void choose(self, Slice row) noexcept nogil
    cdef int seek(self, Slice row, Slice qualifier, int direction) except -1 nogil
    cdef int move_on(self, Slice row, Slice qualifier) except -1 nogil
    cdef void advance(self) noexcept nogil
    cdef int skip(self, Slice row, Slice bound, Newest limit) except -1 nogil
    cdef int gather(self) except -1 nogil
    cdef int find_cover(self, Slice row, Slice key, bint backward) except -1 nogil
    cdef RowSource wake(self)
    cdef int64_t greatest_timestamp(self) noexcept
    cdef void settle(self) noexcept nogil


cdef inline int add_fragment(Buffer* fragments, Fragment fragment) except -1 nogil:
    (<Fragment*>extend(fragments, sizeof(Fragment)))[0] = fragment
    return 0


cdef inline void narrow(Cover* cover, Slice bound) noexcept nogil:
    if (compare_slices(bound, cover.boundary) > 0) == cover.backward:
        cover.boundary = bound


cdef inline int compare_keys(const Cell* cell, Slice row, Slice qualifier) noexcept nogil:
    return compare_slices(cell.row, row) or compare_slices(cell.qualifier, qualifier)
