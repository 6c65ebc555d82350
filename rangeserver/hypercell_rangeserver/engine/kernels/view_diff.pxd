cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.fragment cimport FragmentWriter
from hypercell_rangeserver.engine.kernels.row_image cimport Item, RowImage
from hypercell_rangeserver.engine.kernels.view_projection cimport Projection, ViewRow


cdef enum Extent:  # how much of a row that stays in the view is sent
    WHAT_CHANGED
    ALL_VALUES
    AFTER_CLEARING  # all its values, after a tombstone for the row


@cython.final
cdef class ViewDiff:
    cdef Buffer out  # the updates so far
    cdef ViewRow old, new
    cdef Projection view
    cdef RowImage before, after
    cdef int64_t version, applied
    cdef Buffer value, spelling
    cdef FragmentWriter writer
    cdef size_t cell_at

    cdef int place(self, Projection view, RowImage before, RowImage after) except -1
    cdef bint keeps_key(self) noexcept
    cdef bint needs_all_values(self) noexcept
    cdef int put_update(self, Extent extent) except -1
    cdef bint put_row(self, Extent extent) except -1
    cdef int put_item(self, const Item* item, bint is_gone) except -1
    cdef int put_tombstone(self, size_t column, int64_t version) except -1
    cdef int begin_cell(self, uint8_t op, const ViewRow* row, Slice element) except -1
