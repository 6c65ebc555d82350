"""The cell-level steps of check-and-put and increment (see serving/conditional_writes.py)."""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, contents, release, same, slice_at, slice_of
from hypercell.model.kernels.cell cimport (
    ADD, AUTO_TIMESTAMP, BY_REVISION, DELETE_CELL, NEWEST_FIRST, OLDEST_FIRST, PUT, Cell, append_cell, position,
    ranks_before, take_cell,
)

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_CHECKED_CELLS


def cells_in_row(list batches not None, bytes row):
    cdef Slice rest, wanted = slice_of(row)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        for batch in batches:
            rest = slice_of(batch)
            while take_cell(&rest, &cell):
                if same(cell.row, wanted):
                    append_cell(&out, &cell)
        return bytes_of(contents(&out))
    finally:
        release(&out)


def columns_put(bytes packed, bytes row):
    """Validate the cells of a check-and-put. Return the columns whose current version `prevailing` needs."""
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    cdef size_t count = 0, most = MAX_CHECKED_CELLS
    columns = set()
    while take_cell(&rest, &cell):
        count += 1
        if count > most:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"a check-and-put may write at most {MAX_CHECKED_CELLS:,} cells")
        if not same(cell.row, slice_of(row)):
            cause = f"a check of row {quote(row)} can only write to that row, not to {quote(bytes_of(cell.row))}"
            raise HypercellError(Code.BAD_KEY, cause)
        if cell.op == PUT:
            if cell.timestamp != AUTO_TIMESTAMP:
                cause = "a check-and-put takes no timestamps: it picks them, so that the next read sees its cells"
                raise HypercellError(Code.BAD_KEY, cause)
            if cell.order == NEWEST_FIRST:
                columns.add((cell.family, bytes_of(cell.qualifier)))
    return columns


def by_column(bytes packed):
    """Return the timestamp and value of each cell, by family and qualifier."""
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    found = {}
    while take_cell(&rest, &cell):
        found[cell.family, bytes_of(cell.qualifier)] = cell.timestamp, bytes_of(cell.value)
    return found


def prevailing(bytes packed, dict current not None, int64_t revision):
    """Change cells so that, stamped from `revision` on, they win over the `current` ones (see `by_column`).

    If the current version is newer than the clock, the put gets its timestamp + 1, or the same if there is no room.
    Where the oldest version wins, the column is deleted first.
    """
    cdef Slice rest = slice_of(packed)
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell, delete
    cdef int64_t best
    try:
        while take_cell(&rest, &cell):
            if cell.op == PUT and cell.order == OLDEST_FIRST:
                delete = cell
                delete.op, delete.timestamp, delete.value.size = DELETE_CELL, INT64_MAX, 0
                append_cell(&out, &delete)
            elif cell.op == PUT and (version := current.get((cell.family, bytes_of(cell.qualifier)))):
                best = version[0]
                if not ranks_before(revision, best, NEWEST_FIRST):
                    cell.timestamp = best + (0 <= best < INT64_MAX)
            append_cell(&out, &cell)
        return bytes_of(contents(&out))
    finally:
        release(&out)


def addition(bytes row, uint8_t family, bytes qualifier, int64_t amount):
    """Return the cell that adds to a counter."""
    cdef Cell cell = position(slice_of(row), family, slice_of(qualifier))
    cell.op, cell.order, cell.timestamp = ADD, BY_REVISION, AUTO_TIMESTAMP
    cell.value = slice_at(&amount, sizeof(amount))
    return alone(&cell)


def blank(bytes row, int64_t revision):
    """Return a no-op cell of no family. It makes a cell cache non-empty, but no read or flush sees it."""
    cdef Cell cell = position(slice_of(row), 0, slice_at(NULL, 0))
    cell.op, cell.timestamp, cell.revision = PUT, revision, revision
    return alone(&cell)


cdef bytes alone(const Cell* cell):
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        append_cell(&out, cell)
        return bytes_of(contents(&out))
    finally:
        release(&out)
