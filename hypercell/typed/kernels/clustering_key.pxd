# The byte-comparable form of a clustering key, and of the bounds of a slice.
#
#   a row              the key of each column (`value_key.pxd`), inverted if it is descending | 02
#   before a prefix    the keys of its columns | 01
#   after a prefix     the keys of its columns | ff
#
# So a bound never equals a row, and the rows that start with a prefix are those between its two bounds. The bounds of
# the empty prefix enclose every row, and the empty string comes before them all. None of these holds a NUL.

from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.key_bytes cimport AFTER
from hypercell.typed.kernels.value_type cimport ValueType


cdef enum Ending:
    BEFORE_PREFIX = 0x01
    ROW = 0x02
    AFTER_PREFIX = AFTER


cdef struct ClusteringColumn:
    const ValueType* type
    uint8_t mask  # INVERTED if it is descending


cdef class ClusteringCodec:
    cdef ClusteringColumn* columns
    cdef readonly size_t count
    cdef tuple types

    cdef int encode_into(self, Buffer* out, const Slice* values, size_t count, Ending ending) except -1 nogil
    cdef int decode_into(self, Slice key, Buffer* out) except -1 nogil
    cdef bytes encode_prefix(self, values, Ending ending)
