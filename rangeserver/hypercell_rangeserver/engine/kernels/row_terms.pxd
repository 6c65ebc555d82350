cimport cython
from libc.stdint cimport uint8_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.row_layout cimport ColumnInfo, Role, RowLayout
from hypercell.typed.kernels.value_type cimport ValueType
from hypercell_rangeserver.engine.kernels.row_selectors cimport RowSelectors


cdef enum Target:
    COLUMN
    VALUES
    KEYS
    ENTRIES


cdef struct Indexed:
    uint32_t column
    uint8_t kind  # the target and the analysis together
    Target target
    int analysis
    const ColumnInfo* info
    const ValueType* type  # of the column, its values or its keys; for entries, of the values


@cython.final
cdef class RowTerms:
    cdef Buffer found  # after `extract`: the cell's terms, each sized
    cdef RowLayout layout
    cdef tuple indexes
    cdef Buffer room
    cdef const Indexed* all
    cdef size_t count
    cdef bint on_partition_key, on_clustering_key, on_columns, on_elements
    cdef Buffer last_row, last_key, term, decoded, analysed

    cdef int extract(self, const Cell* cell, bint is_new_partition, bint is_new_key) except -1 nogil
    cdef int take_keys(self, const Cell* cell, bint is_new_partition, bint is_new_key) except -1 nogil
    cdef int take_key_values(self, Role role) except -1 nogil
    cdef int take_atoms(self, const Cell* cell) except -1 nogil
    cdef int take_element(self, const Indexed* index, Slice qualifier, Slice value) except -1 nogil
    cdef int add(self, const Indexed* index, Slice key, Slice value) except -1 nogil
    cdef list lookups(self, RowSelectors selectors)
