cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell_rangeserver.engine.kernels.blockmessage cimport PARTS, Message
from hypercell_rangeserver.engine.kernels.terms cimport Terms


cdef enum:
    CELL_BITS = 24  # a place in a cell store is the number of a block, then this many bits for a cell in it


@cython.final
cdef class BlockBuilder:
    cdef readonly size_t cells, cell_bytes  # of all blocks so far; the bytes are those of the cells when packed
    cdef readonly size_t key_bytes, value_bytes
    cdef readonly int64_t least_timestamp, greatest_timestamp
    cdef size_t block_size, block_number
    cdef size_t count, size  # of the block so far
    cdef Terms terms
    cdef double bits_per_key
    cdef int probes
    cdef bint by_family
    cdef bytes model
    cdef Slice head  # the metadata of `model`
    cdef Message places  # in it
    cdef Buffer parts[PARTS]
    cdef Slice lone_value  # of a block that is one large cell; it is not copied into the parts
    cdef Buffer key_hashes, filter
    cdef Cell last  # points into the parts
    cdef Buffer blocks, entries, sizes  # ready to be taken

    cdef int add(self, const Cell* cell) except -1 nogil
    cdef int borrow_value(self, const Cell* cell) except -1 nogil
    cdef inline Slice part(self, int number) noexcept nogil
    cdef int end_block(self) except -1 nogil
    cdef int write_entry(self) except -1 nogil
    cdef int write_message(self) except -1 nogil
    cdef size_t write_part(self, Slice part) except? 0 nogil
