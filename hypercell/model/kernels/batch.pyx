"""The write path for a batch of packed cells: partition it by range, validate it, and assign revisions."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.stdlib cimport calloc, free

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, bytes_of, compare_slices, contents, copy_to, release, same, slice_of, slice_of_view, view_of,
)
from hypercell.model.kernels.cell cimport (
    ADD, AUTO_TIMESTAMP, BY_REVISION, DELETE_CELL, DELETE_ROW, DELETE_VERSION, NEWEST_FIRST, PUT, SET, Cell, Header,
    append_cell, take_cell,
)
from hypercell.model.kernels.routing cimport find_range
from hypercell.model.kernels.packing cimport Families

from hypercell.model.errors import Code, HypercellError, Unavailable, quote


def partition(bytes packed, list ends not None):
    """Return the cells of each range that gets any, by its index in the sorted last rows `ends`.

    If one range gets them all, they are not copied.
    """
    if (only := only_range(slice_of(packed), ends)) >= 0:
        return {only: packed}
    cdef Slice rest = slice_of(packed), row = rest
    cdef Py_ssize_t count = len(ends), index = -1
    cdef Cell cell
    cdef Buffer* parts = <Buffer*>calloc(count, sizeof(Buffer))
    if parts == NULL:
        raise MemoryError()
    try:
        while take_cell(&rest, &cell):
            if index < 0 or not same(cell.row, row):
                row, index = cell.row, find_range(ends, cell.row)
            append_cell(&parts[index], &cell)
        return {index: bytes_of(contents(&parts[index])) for index in range(count) if parts[index].size}
    finally:
        for index in range(count):
            release(&parts[index])
        free(parts)


cdef Py_ssize_t only_range(Slice rest, list ends) except -2:
    """Return the range that holds every cell, or -1."""
    cdef Cell cell
    if not take_cell(&rest, &cell):
        return -1
    cdef Py_ssize_t index = find_range(ends, cell.row)
    cdef Slice end = slice_of(ends[index]), start = slice_of(ends[index - 1]) if index else end
    while take_cell(&rest, &cell):
        if compare_slices(cell.row, end) > 0 or (index and compare_slices(cell.row, start) <= 0):
            return -1
    return index


def rows_of(bytes packed):
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    rows = set()
    while take_cell(&rest, &cell):
        rows.add(bytes_of(cell.row))
    return rows


def stamp(packed, Families families not None, bytes start, bytes end, int64_t after):
    """Check a client's cells for the range (start, end], and give them the revisions that follow `after`.

    A delete with no timestamp covers every time, so it hides versions that are dated in the future too.
    Return the stamped cells and their last revision.
    """
    view = view_of(packed)
    cdef Slice rest = slice_of_view(view), first = slice_of(start), last = slice_of(end)
    cdef bytes stamped = PyBytes_FromStringAndSize(NULL, rest.size)
    cdef Header* header = <Header*>PyBytes_AS_STRING(stamped)
    cdef Cell cell
    copy_to(<uint8_t*>header, rest)
    rest.data = <uint8_t*>header
    while take_cell(&rest, &cell):
        if compare_slices(cell.row, first) <= 0 or compare_slices(cell.row, last) > 0:
            raise Unavailable(Code.NOT_SERVING, f"the row {quote(bytes_of(cell.row))} is not in this range")
        if header.retracted or not fits_schema(&cell, families):
            raise HypercellError(Code.BAD_KEY, f"a cell of row {quote(bytes_of(cell.row))} does not fit the schema")
        after += 1
        header.revision = after
        if cell.timestamp == AUTO_TIMESTAMP:
            header.timestamp = INT64_MAX if cell.op <= DELETE_CELL else after
        header = <Header*>rest.data
    return stamped, after


cdef inline bint fits_schema(const Cell* cell, Families families) noexcept:
    if cell.op == DELETE_ROW:
        return cell.family == 0 and cell.order == NEWEST_FIRST
    if not families.live[cell.family] or cell.order != families.orders[cell.family]:
        return False
    if cell.op <= DELETE_VERSION:
        return True
    if cell.order == BY_REVISION:
        return (cell.op == ADD or cell.op == SET) and cell.value.size == sizeof(int64_t)
    return cell.op == PUT
