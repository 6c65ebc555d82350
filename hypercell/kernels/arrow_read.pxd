cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.kernels.buffer cimport Slice


cdef enum:
    MAX_FIELDS = 255


cdef struct Array:
    const uint8_t* validity  # NULL if no element is null
    const int64_t* offsets  # NULL if every element is
    Slice data
    size_t first


@cython.final
cdef class Records:
    cdef list buffers  # keeps them alive
    cdef Array arrays[MAX_FIELDS]
    cdef const int64_t[::1] lines
    cdef size_t width, count, taken
    cdef readonly bint typed

    cdef Slice borrow(self, buffer, size_t least) except *
    cdef int take(self, Slice* fields, Py_ssize_t* line) except -1 nogil
