cimport cython
from libc.stdint cimport int64_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.fragment cimport Atom
from hypercell.typed.kernels.row_layout cimport ColumnInfo, RowLayout
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.row_fold cimport RowFold
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge


cdef struct Item:  # the value of a column, or of one of its elements
    uint32_t column
    int64_t timestamp
    int64_t expires
    Slice element  # what its qualifier has after the row's key; empty for the value of a column
    Slice value
    Slice spelling  # of the element's key, as i32 size | bytes; or empty


cdef struct Wanted:  # which of a row's elements to read
    bint is_all
    const Slice* qualifiers  # otherwise these, in order
    size_t count
    bint needs_expiry  # of the row, which may take other elements


@cython.final
cdef class RowImage:
    cdef const Item* items  # the columns by id, and then the elements in order
    cdef size_t count
    cdef bint exists
    cdef bint is_whole  # no element was left out
    cdef int64_t expires  # when the last of its values does, if it is whole or that was wanted
    cdef size_t read_bytes

    cdef RowLayout layout
    cdef Lifetimes lifetimes
    cdef RowMerge merge
    cdef RowFold fold
    cdef dict held
    cdef Slice partition
    cdef Buffer room, text, key_values, keys

    cdef int read(self, Slice partition, Slice key, const Wanted* wanted) except -1
    cdef Slice key_value(self, const ColumnInfo* column) noexcept
    cdef int fold_covers(self, Slice key) except -1
    cdef int seek(self, Slice qualifier) except -1
    cdef bint is_at(self, Slice prefix) except -1
    cdef int read_elements(self, Slice key, const Wanted* wanted) except -1
    cdef int take_atoms(self, Slice element, bint keeps) except -1
    cdef int keep(self, const Atom* atom, Slice element, int64_t expires) except -1
    cdef int finish(self, Slice key) except -1
