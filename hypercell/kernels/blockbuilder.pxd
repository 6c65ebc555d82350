cimport cython
from libc.stdint cimport int64_t

from hypercell.kernels.buffer cimport Buffer
from hypercell.kernels.cell cimport Cell
from hypercell.kernels.terms cimport Terms


cdef enum:
    CELL_BITS = 24  # a place in a cell store is the number of a block, then this many bits for a cell in it


cdef struct Strings:
    Buffer offsets
    Buffer data


@cython.final
cdef class BlockBuilder:
    cdef readonly size_t count, size  # of the block so far; the size is that of its cells, packed
    cdef readonly int64_t least_timestamp, greatest_timestamp  # of all blocks so far
    cdef size_t block_size, block_number
    cdef Terms terms
    cdef double bits_per_key
    cdef int probes
    cdef bint by_family
    cdef Strings rows, qualifiers, values
    cdef Buffer families, timestamps, revisions, ops, orders
    cdef Buffer key_hashes
    cdef Cell last  # points into the columns

    cdef int add(self, const Cell* cell) except -1 nogil
    cdef bytes index_entry(self)
