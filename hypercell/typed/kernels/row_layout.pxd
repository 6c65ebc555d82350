cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, slice_at
from hypercell.typed.kernels.clustering_key cimport ClusteringCodec
from hypercell.typed.kernels.key_bytes cimport KeyReader, read_key, take_integer
from hypercell.typed.kernels.value_type cimport ValueType


cdef enum Role:
    ABSENT  # dropped, or not known
    IN_PARTITION_KEY
    IN_CLUSTERING_KEY
    STATIC
    REGULAR


cdef struct ColumnInfo:
    const ValueType* type  # NULL if it is ABSENT
    Role role
    size_t position  # within its key
    bint has_elements  # a collection or a user type that is not frozen
    bint was_dropped
    int64_t dropped_at


cdef struct ElementKey:  # the parts of an element's qualifier
    Slice row
    Slice prefix  # the row's key and the column's id
    Slice element
    uint32_t column


@cython.final
cdef class RowLayout:
    cdef readonly object table
    cdef readonly ClusteringCodec clustering
    cdef ColumnInfo* columns  # by id. Column 0 is ABSENT.
    cdef size_t column_count, partition_count
    cdef bint has_elements, has_counters, is_view
    cdef bint has_spellings  # a clustering key may not give its values back exactly
    cdef int64_t last_drop  # the greatest `dropped_at`, or 0
    cdef dict by_id
    cdef list types

    cdef object column(self, id)
    cdef Py_ssize_t prefix_size(self, Slice qualifier, size_t count, Buffer* scratch) except -1 nogil
    cdef int split_element(self, Slice qualifier, ElementKey* key, Buffer* scratch) except -1 nogil


cdef inline const ColumnInfo* column_info(RowLayout layout, uint64_t id) noexcept nogil:
    return &layout.columns[id if id < layout.column_count else 0]


cdef inline int split_after_row(Slice qualifier, size_t row_size, ElementKey* key) except -1 nogil:
    """The same as `split_element`, for a qualifier that is known to start with a row's key of this size."""
    cdef KeyReader reader = read_key(slice_at(qualifier.data + row_size, qualifier.size - row_size))
    cdef int64_t column = take_integer(&reader)
    if reader.damaged or not 0 < column < 1 << 28:
        with gil:
            raise ValueError("the key of an element is not valid")
    key.row, key.prefix = slice_at(qualifier.data, row_size), slice_at(qualifier.data, reader.at - qualifier.data)
    key.element, key.column = slice_at(reader.at, reader.end - reader.at), column
    return 0
