cimport cython
from libc.stdint cimport uint64_t

from hypercell.model.kernels.buffer cimport Buffer


cdef class Hits:
    cdef Buffer places
    cdef bint is_heap

    cdef int add(self, uint64_t place) except -1
    cdef bint before(self, uint64_t a, uint64_t b) noexcept nogil
    cdef uint64_t top(self) noexcept nogil
    cdef void pop(self) noexcept nogil
    cdef void sink(self, size_t at) noexcept nogil


@cython.final
cdef class StoreHits(Hits):
    cdef uint64_t least


@cython.final
cdef class CacheHits(Hits):
    cdef object cache
    cdef bytes least_row
