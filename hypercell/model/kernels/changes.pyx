"""Picks from the packed cells of a change feed: changes in revision order, and present rows in row order."""

from libc.stdint cimport INT64_MAX, int64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, bytes_of, compare_slices, release, reserve, same, slice_at, slice_of, take_bytes,
)
from hypercell.model.kernels.cell cimport Cell, append_cell, take_cell

from hypercell.model import range_deletes

cdef int DELETE_ROWS = range_deletes.DELETE_ROWS


def select_changes(bytes cells, bytes start, bytes end, int64_t after, int64_t until=INT64_MAX, size_t taken=0):
    """Return the cells of the rows in (start, end] that have a revision in (after, until].

    The first `taken` of those with the revision `after` + 1 are left out too. A delete of a row interval is cut to
    fit. If all cells are chosen as they are, they are not copied.
    """
    cdef bytes first_row = start + b"\0" if start else b"", stop_row = end + b"\0"
    cdef Slice rest = slice_of(cells), first = slice_of(first_row), stop = slice_of(stop_row), again = rest
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    if not taken:
        while take_cell(&again, &cell):
            if cell.op == DELETE_ROWS or not (after < cell.revision <= until and fit(&cell, first, stop)):
                break
        else:
            return cells
    try:
        reserve(&out, rest.size + 1)
        while take_cell(&rest, &cell):
            if not (after < cell.revision <= until and fit(&cell, first, stop)):
                continue
            if taken and cell.revision - 1 == after:
                taken -= 1
            else:
                append_cell(&out, &cell)
        return take_bytes(&out)
    finally:
        release(&out)


cdef inline bint fit(Cell* cell, Slice first, Slice stop) noexcept nogil:
    """Return whether the cell concerns the rows in [first, stop), and cut it to those."""
    if cell.op != DELETE_ROWS:
        return cell.row.size and compare_slices(cell.row, first) >= 0 and compare_slices(cell.row, stop) < 0
    if compare_slices(cell.row, first) < 0:
        cell.row = first
    if compare_slices(cell.qualifier, stop) > 0:
        cell.qualifier = stop
    return compare_slices(cell.row, cell.qualifier) < 0


def skip_cells(bytes cells, size_t count):
    """Return the cells after the first `count`, and how many of those were lacking."""
    cdef Slice rest = slice_of(cells)
    cdef Cell cell
    while count and take_cell(&rest, &cell):
        count -= 1
    return cells[len(cells) - rest.size:], count


def last_row_break(bytes cells):
    """Of cells in row order, return the last row but one (empty if there is none), the last, and its count of cells."""
    cdef Slice rest = slice_of(cells), before = slice_at(NULL, 0), row = before
    cdef size_t count = 0
    cdef Cell cell
    while take_cell(&rest, &cell):
        if not same(cell.row, row):
            before, row, count = row, cell.row, 0
        count += 1
    return bytes_of(before), bytes_of(row), count


def cut_at_range_deletes(bytes cells):
    """Return a cell table's changes in parts, in their order. Each delete of a row interval is a part by itself."""
    cdef Slice rest = slice_of(cells)
    cdef size_t size = rest.size, first = 0, at = 0
    cdef Cell cell
    parts = []
    while take_cell(&rest, &cell):
        if cell.op == DELETE_ROWS:
            parts += cells[first:at], cells[at:size - rest.size]
            first = size - rest.size
        at = size - rest.size
    parts.append(cells[first:])
    return [part for part in parts if part]
