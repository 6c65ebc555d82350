cimport cython
from libc.stdint cimport int64_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.fragment cimport Fragment
from hypercell_rangeserver.engine.kernels.arena cimport Arena
from hypercell_rangeserver.engine.kernels.key_tree cimport Entry, Tree
from hypercell_rangeserver.engine.kernels.row_fold cimport RowFold
from hypercell_rangeserver.engine.kernels.row_merge cimport Cover
from hypercell_rangeserver.engine.kernels.row_terms cimport RowTerms


cdef struct Version:  # of a key; its bytes follow
    Version* previous  # what the key was before this write
    Version* rest  # what it is besides these bytes
    int64_t timestamp
    int64_t revision
    size_t size


cdef struct Span:  # a range deletion. The bytes of a version of a partition's deletions are disjoint spans, in order.
    Slice start, end
    Fragment tombstones


cdef struct Posting:  # a key that has had a value with some term
    Posting* earlier  # of that term
    size_t count  # of this one and the earlier ones
    const Entry* partition
    const Entry* key


@cython.final
cdef class RowCache:
    cdef readonly size_t size  # bytes of packed cells
    cdef readonly size_t cells, deletes, key_bytes, value_bytes
    cdef readonly int64_t first_revision, last_revision  # 0 while empty
    cdef int64_t greatest_timestamp
    cdef uint64_t changes  # to the trees, after which places in them are stale
    cdef Arena arena
    cdef Tree partitions  # each has a tree of its qualifiers, and is marked if it has more than rows
    cdef Tree terms  # of all its indexes; each has its latest posting
    cdef RowTerms row_terms  # None if it has no indexes
    cdef RowFold fold
    cdef Buffer fragments, encoded, spans
    cdef Cover cover

    cdef int insert_cells(self, Slice packed) except -1
    cdef void clear(self) noexcept
    cdef int add(self, Entry* partition, const Cell* cell) except -1
    cdef int index(self, const Entry* partition, const Entry* key, const Cell* cell, bint is_new_key) except -1
    cdef Version* new_version(self, Version* previous, Version* rest, Fragment fragment) except NULL
    cdef Version* merged_fragments(self, Version* previous, Fragment fragment) except NULL
    cdef Version* merged_spans(self, Version* previous, const Cell* cell) except NULL
    cdef int sweep(self, Slice added, Version* older, Version* rest, int64_t revision) except -1
    cdef Slice keep(self, Slice text) except *
