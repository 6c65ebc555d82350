"""The cell-level steps of check-and-put and increment (see serving/conditional_writes.py)."""

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, contents, release, same, slice_at, slice_of
from hypercell.model.kernels.cell cimport (
    ADD, AUTO_TIMESTAMP, BY_REVISION, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, NEWEST_FIRST, OLDEST_FIRST, PUT, SET,
    Cell, append_cell, position, ranks_before, take_cell,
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


def columns_to_read(bytes packed, bytes row):
    """Validate the cells of a check-and-put. Return the columns that `prevailing` and `refuse_overflow` need."""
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
        elif cell.op == ADD:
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


def refuse_overflow(bytes packed, dict current not None):
    """Raise if a cell would take a counter past 64 bits, from its total in `current` (see `by_column`).

    An earlier cell may set the counter or delete it. A delete with a timestamp is taken to leave it as it is.
    """
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    cdef int64_t amount = 0
    cdef size_t place = 0
    deleted_at = {}  # by row (), family or column: the place of its last delete
    totals = {}  # by column: the place of its last change, and its total then
    while take_cell(&rest, &cell):
        place += 1
        column = cell.family, bytes_of(cell.qualifier)
        if cell.op <= DELETE_CELL and cell.timestamp == AUTO_TIMESTAMP:
            deleted_at[() if cell.op == DELETE_ROW else column[:1] if cell.op == DELETE_FAMILY else column] = place
        elif cell.op in (ADD, SET) and cell.order == BY_REVISION and cell.value.size == sizeof(amount):
            memcpy(&amount, cell.value.data, sizeof(amount))
            changed_at, total = totals.get(column) or (0, int(current[column][1]) if column in current else 0)
            if cell.op == SET or any([deleted_at.get(scope, 0) > changed_at for scope in ((), column[:1], column)]):
                total = 0
            if not INT64_MIN <= total + amount <= INT64_MAX:
                raise HypercellError(Code.BAD_KEY, f"a counter has 64 bits, and {total} + {amount} does not fit")
            totals[column] = place, total + amount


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
