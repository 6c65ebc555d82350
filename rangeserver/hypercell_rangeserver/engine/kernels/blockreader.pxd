cimport cython
from libc.stdint cimport uint16_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell_rangeserver.engine.kernels.block cimport Columns


@cython.final
cdef class Block:
    cdef public bint used  # set by a read that may well come again, and cleared by the block cache
    cdef Columns columns


@cython.final
cdef class BlockIndex:
    cdef readonly Py_ssize_t count
    cdef readonly size_t block_hits, block_misses, bloom_checks, bloom_skips  # as idl.metrics.Lookups has them
    cdef bytes packed
    cdef Buffer records  # a pointer to each entry
    cdef int probes
    cdef bint by_family  # whether the filters hold (row, family), and not rows

    cdef bint may_hold_key(self, Slice row, uint16_t family) noexcept
    cdef bint lacks_row(self, Py_ssize_t block, Slice row) noexcept nogil
    cdef void view(self, Py_ssize_t block, Cell* entry) noexcept nogil
    cdef Py_ssize_t search(self, Py_ssize_t low, const Cell* key) noexcept nogil
