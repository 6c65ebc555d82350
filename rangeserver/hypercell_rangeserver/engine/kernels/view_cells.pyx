"""Takes the updates of materialized views from a table's log entries to the views. The format is in the `.pxd`."""

from hypercell.model.kernels.buffer cimport (
    compare_slices, release, reserve, same, slice_of, slice_of_view, take_bytes, view_of,
)
from hypercell.model.kernels.cell cimport Cell, append_cell, take_cell
from hypercell.typed.kernels.fragment cimport ELEMENT, ROW_FRAGMENT, ROWS_FAMILY

from hypercell.model.errors import Code, HypercellError, Unavailable


def cells_for_view(bytes changes, str view):
    """Return what the updates among a range's changes have for one view."""
    cdef bytes id = view.encode()
    cdef Slice rest = slice_of(changes)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        while take_cell(&rest, &cell):
            if cell.op == VIEW_UPDATE and same(cell.qualifier, slice_of(id)):
                append(&out, cell.value)
        return take_bytes(&out)
    finally:
        release(&out)


def known_applied(bytes changes):
    """Return the revision up to which the updates had been applied when these were logged, or 0."""
    cdef Slice rest = slice_of(changes)
    cdef int64_t applied = 0
    cdef Cell cell
    while take_cell(&rest, &cell):
        if cell.op == VIEW_UPDATE:
            applied = max(applied, cell.timestamp)
    return applied


def stamp_view_cells(cells, bytes start, bytes end, int64_t revision):
    """Give a revision to the cells that have come for the rows of a view in (start, end]."""
    view = view_of(cells)
    cdef Slice rest = slice_of_view(view)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        reserve(&out, rest.size + 1)
        while take_cell(&rest, &cell):
            if cell.family != ROWS_FAMILY or cell.op not in (ROW_FRAGMENT, ELEMENT):
                raise HypercellError(Code.INVALID_ARGUMENT, "an update of a view is not valid")
            if compare_slices(cell.row, slice_of(start)) <= 0 or compare_slices(cell.row, slice_of(end)) > 0:
                raise Unavailable(Code.NOT_SERVING, "the partition is not in this range")
            cell.revision = revision
            append_cell(&out, &cell)
        return take_bytes(&out)
    finally:
        release(&out)


def postponed(bytes cells, int64_t delay):
    """Return the cells of a write as they would be had it come this much later. Their timestamps stay."""
    cdef Slice rest = slice_of(cells)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        while take_cell(&rest, &cell):
            cell.revision += delay
            append_cell(&out, &cell)
        return take_bytes(&out)
    finally:
        release(&out)
