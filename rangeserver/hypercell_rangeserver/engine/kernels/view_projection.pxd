cimport cython
from libc.stdint cimport int64_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.clustering_key cimport ClusteringCodec
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell_rangeserver.engine.kernels.row_image cimport RowImage


cdef enum Standing:  # of a table's row in a view
    LEFT_OUT
    SHOWN
    KEY_TOO_LONG


cdef struct ViewRow:
    Standing standing
    int64_t expires
    Buffer row, qualifier
    Buffer spelling  # its clustering values, each as i32 size | bytes
    bint needs_spelling


@cython.final
cdef class Projection:
    cdef readonly str id, name
    cdef bytes packed_id
    cdef RowLayout base
    cdef ClusteringCodec clustering
    cdef size_t partition_count
    cdef Buffer key_columns, not_null  # ids
    cdef bytearray selected  # by id: whether the view has the column outside its key
    cdef list tests
    cdef bint needs_all_elements, needs_row_expiry  # to place a row
    cdef Buffer values, partition_key

    cdef int place(self, RowImage image, ViewRow* row) except -1
    cdef bint meets_query(self, RowImage image, int64_t* expires) except -1
    cdef bint put_keys(self, const Slice* values, ViewRow* row) except -1


cdef inline bint selects(Projection view, uint32_t column) noexcept:
    return (<const char*>view.selected)[column]
