cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice


@cython.final
cdef class Families:
    cdef Slice names[256]  # by id; empty for 0, which row deletes have, and for an id that is not live
    cdef uint8_t orders[256]
    cdef bint live[256]
    cdef bint expires[256]  # it has a TTL
    cdef int last_id
    cdef readonly dict ids  # by name; it keeps `names` alive

    cdef int find(self, Slice name) noexcept nogil


@cython.final
cdef class Packer:
    cdef readonly Families families
    cdef readonly Py_ssize_t count
    cdef Buffer packed
    cdef int recent_id

    cdef int pack(
        self, Slice row, Slice family, Slice qualifier, Slice value, int64_t timestamp, int flag
    ) except -1 nogil
