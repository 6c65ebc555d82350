"""Turns the changes of a cell table into rows, with the fields that `bulk/changes.py` lists."""

from libc.stdint cimport INT64_MAX, int64_t

from hypercell.bulk.kernels.change_fields cimport begin_field, end_field, put_bigint, put_field, put_null, put_place
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, load64, release, reserve, slice_at, slice_of, take_bytes,
)
from hypercell.model.kernels.cell cimport (
    ADD, BY_REVISION, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, PUT, SET, Cell, take_cell,
)
from hypercell.model.kernels.packing cimport Families

from hypercell.model import range_deletes
from hypercell.model.ranges import END_ROW

cdef int DELETE_ROWS = range_deletes.DELETE_ROWS
cdef dict KINDS = {
    DELETE_ROW: b"delete_row",
    DELETE_FAMILY: b"delete_family",
    DELETE_CELL: b"delete_column",
    DELETE_VERSION: b"delete_version",
    DELETE_ROWS: b"delete_rows",
    ADD: b"add",
    SET: b"set",
    PUT: b"put",
}
cdef Slice[256] kinds  # by operation; empty for one that is no change
for operation, kind in KINDS.items():
    kinds[operation] = slice_of(kind)


def cell_change_rows(bytes cells, Families families not None, bint are_present):
    """Return the rows, and the packed place after each. The cells of dropped families are left out.

    With `are_present`, the cells are from a scan, and get no revision.
    """
    cdef Slice rest = slice_of(cells)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL), places = out
    cdef size_t count = 0
    cdef Cell cell
    try:
        reserve(&out, rest.size + rest.size // 4 + 1)
        while take_cell(&rest, &cell):
            count += 1
            is_of_rows = cell.op == DELETE_ROW or cell.op == DELETE_ROWS
            if kinds[cell.op].size and (is_of_rows or families.live[cell.family]):
                put_change(&out, &cell, families, are_present)
                put_place(&places, count, cell.revision, 0)
        return take_bytes(&out), take_bytes(&places)
    finally:
        release(&places)
        release(&out)


cdef int put_change(Buffer* out, const Cell* cell, Families families, bint is_present) except -1:
    cdef bint is_total = cell.op == PUT and families.orders[cell.family] == BY_REVISION
    put_field(out, kinds[SET if is_total else cell.op])
    put_field(out, cell.row)
    put_column(out, cell, families)
    if cell.op == PUT:
        put_field(out, cell.value)
    elif cell.op >= ADD and cell.value.size == sizeof(int64_t):
        digits = str(<int64_t>load64(cell.value.data)).encode()
        put_field(out, slice_of(digits))
    else:
        put_null(out)
    if cell.op == DELETE_ROWS and cell.qualifier.data[:cell.qualifier.size] < END_ROW:
        put_field(out, cell.qualifier)
    else:
        put_null(out)
    put_bigint(out, cell.timestamp, cell.timestamp == INT64_MAX and cell.op < ADD and cell.op != DELETE_VERSION)
    return put_bigint(out, cell.revision, is_present)


cdef int put_column(Buffer* out, const Cell* cell, Families families) except -1:
    if not cell.family:
        return put_null(out)
    cdef size_t start = begin_field(out)
    append(out, families.names[cell.family])
    if cell.qualifier.size:
        append(out, slice_at(b":", 1))
        append(out, cell.qualifier)
    end_field(out, start)
    return 0
