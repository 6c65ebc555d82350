cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice


cdef struct Array:
    const uint8_t* validity  # NULL if no element is null
    const int64_t* offsets  # NULL if every element is
    Slice data
    size_t first


@cython.final
cdef class Records:
    cdef list buffers  # keeps them alive
    cdef Buffer arrays  # of Array
    cdef size_t width, count, taken
    cdef bint is_text

    cdef Slice borrow(self, buffer, size_t least) except *
    cdef int take(self, Slice* fields) except -1 nogil
