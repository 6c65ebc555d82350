"""Finds where a page of a scan can be cut, so that the scan can read the rest again."""

from hypercell.model.kernels.buffer cimport Slice, bytes_of, same, slice_of
from hypercell.model.kernels.cell cimport Cell, take_cell


def cut_page(bytes packed, size_t offset, bint whole_rows):
    """Find the first boundary between two columns, or with `whole_rows` between two rows, at or after a byte offset.

    Return None if there is none. Otherwise: its offset, the row, family and qualifier before it, whether that row
    continues, and how many rows and cells begin after it.
    """
    cdef Slice rest = slice_of(packed)
    cdef Cell before, cell
    cdef size_t at, rows = 0, cells = 0
    cdef bint same_row
    cut = None
    if not take_cell(&rest, &before):
        return None
    while True:
        at = <size_t>len(packed) - rest.size
        if not take_cell(&rest, &cell):
            return None if cut is None else (*cut, rows, cells)
        same_row = same(cell.row, before.row)
        if cut is None and at >= offset and not (same_row and (whole_rows or same_column(&cell, &before))):
            cut = at, bytes_of(before.row), before.family, bytes_of(before.qualifier), same_row
        if cut is not None:
            rows, cells = rows + (not same_row), cells + 1
        before = cell


cdef inline bint same_column(const Cell* a, const Cell* b) noexcept:
    return a.family == b.family and same(a.qualifier, b.qualifier)
