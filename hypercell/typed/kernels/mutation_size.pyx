"""By how much mutations (`row_calls.pxd`) grow in a range server, where each of their cells has the partition's key."""

from hypercell.model.kernels.buffer cimport Slice, slice_of_view, view_of
from hypercell.model.kernels.cell cimport Cell, take_cell


def growth_of(mutations):
    """Return the bytes of the further copies of their keys."""
    view = view_of(mutations)
    cdef Slice rest = slice_of_view(view), items
    cdef size_t growth = 0
    cdef Cell mutation, item
    while take_cell(&rest, &mutation):
        items = mutation.value
        take_cell(&items, &item)
        while take_cell(&items, &item):
            growth += mutation.row.size
    return growth
