"""Turns packed cells into the buffers of Arrow arrays: a record for each cell, or a record for each row.

`allocate` takes a size and returns a writable buffer, so that the arrays are made in place, in memory that Arrow owns.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memmove, memset

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, compare_slices, contents, copy_to, extend, release, same, slice_at,
    slice_of,
)
from hypercell.model.kernels.cell cimport Cell, take_cell, view_cell
from hypercell.model.kernels.packing cimport Families

from hypercell.model.errors import Code, HypercellError


cdef struct Filling:  # a binary array with preallocated buffers
    int32_t* offset  # the last offset written
    uint8_t* data
    uint8_t* end


def cell_columns(bytes packed, Families families not None, allocate):
    """Return the number of cells, and each field's buffers, without one for validity."""
    cdef Slice rest = slice_of(packed), family
    cdef const uint8_t* record = rest.data
    cdef size_t count = 0, row_bytes = 0, column_bytes = 0, value_bytes = 0, i
    cdef Cell cell
    with nogil:
        while take_cell(&rest, &cell):
            count += 1
            row_bytes += cell.row.size
            column_bytes += families.names[cell.family].size + (cell.qualifier.size > 0) + cell.qualifier.size
            value_bytes += cell.value.size
    fields = {"revision": [], "timestamp": [], "row": [], "column": [], "value": []}
    cdef int64_t* revisions = <int64_t*>new_buffer(fields["revision"], allocate, count * sizeof(int64_t))
    cdef int64_t* timestamps = <int64_t*>new_buffer(fields["timestamp"], allocate, count * sizeof(int64_t))
    cdef Filling rows = new_binary(fields["row"], allocate, count, row_bytes)
    cdef Filling columns = new_binary(fields["column"], allocate, count, column_bytes)
    cdef Filling values = new_binary(fields["value"], allocate, count, value_bytes)
    with nogil:
        for i in range(count):
            record = view_cell(record, &cell)
            revisions[i], timestamps[i], family = cell.revision, cell.timestamp, families.names[cell.family]
            columns.end = copy_to(columns.end, family)
            if cell.qualifier.size:
                columns.end = copy_to(columns.end, slice_at(b":", 1))
            fill(&rows, cell.row)
            fill(&columns, cell.qualifier)
            fill(&values, cell.value)
    return count, fields


cdef inline void fill(Filling* array, Slice text) noexcept nogil:
    """Append `text` to the current element, and finish that element."""
    array.end = copy_to(array.end, text)
    array.offset += 1
    array.offset[0] = array.end - array.data


cdef Filling new_binary(list buffers, allocate, size_t count, size_t size) except *:
    cdef Filling array
    check_size(size)
    array.offset = <int32_t*>new_buffer(buffers, allocate, (count + 1) * sizeof(int32_t))
    array.data = array.end = new_buffer(buffers, allocate, size)
    array.offset[0] = 0
    return array


cdef uint8_t* new_buffer(list buffers, allocate, size_t size) except NULL:
    """Add a buffer of at least `size` bytes to `buffers`, which keeps it alive."""
    buffers.append(allocate(max(size, <size_t>1)))
    cdef uint8_t[::1] view = memoryview(buffers[-1]).cast("B")
    if <size_t>view.shape[0] < size:
        raise ValueError("a new buffer is too short")
    return &view[0]


cdef inline int check_size(size_t size) except -1 nogil:
    if size > INT32_MAX:
        with gil:
            raise HypercellError(Code.LIMIT_EXCEEDED, "one page fills an Arrow array past 2 GiB; lower scan.page_size")
    return 0


cdef struct Growing:  # a growable binary array; trailing nulls are added later, by `pad`
    size_t count
    Buffer validity, offsets, data


cdef struct Column:
    uint8_t family
    Slice family_name
    Buffer qualifier
    Growing values


@cython.final
cdef class RowWriter:
    """Builds one record per row, from the first cell of each column. Not thread-safe.

    A page may end inside a row, so a batch ends where the first new row of the next page starts.
    """

    cdef object allocate
    cdef size_t max_columns
    cdef set schemas  # keeps the names of the families alive
    cdef Growing rows
    cdef Buffer row  # the key of the last row
    cdef Buffer columns  # sorted by family id and qualifier, as in a row
    cdef size_t width, expected

    def __cinit__(self, allocate, size_t max_columns):
        self.allocate, self.max_columns, self.schemas = allocate, max_columns, set()

    def __dealloc__(self):
        self.clear()

    def add(self, bytes packed, Families families not None):
        """Take a page, and return the batch that it completes, or None."""
        cdef Slice rest = slice_of(packed)
        self.schemas.add(families)
        with nogil:
            self.take_cells(&rest, families, True)
        if not rest.size:
            return None
        batch = self.take()
        with nogil:
            self.take_cells(&rest, families, False)
        return batch

    def take(self):
        """Return the number of rows, their keys' buffers, and those of each (family, qualifier); None for no rows."""
        cdef Column* columns = <Column*>self.columns.data
        cdef size_t count = self.rows.count, i
        if not count:
            return None
        values = {}
        for i in range(self.width):
            name = bytes_of(columns[i].family_name), bytes_of(contents(&columns[i].qualifier))
            values[name] = self.buffers_of(&columns[i].values, count)
        batch = count, self.buffers_of(&self.rows, count), values
        self.clear()
        return batch

    cdef int take_cells(self, Slice* rest, Families families, bint only_this_row) except -1 nogil:
        cdef Slice following = rest[0]
        cdef Growing* values
        cdef Cell cell
        while take_cell(&following, &cell):
            if not (self.rows.count and same(cell.row, contents(&self.row))):
                if only_this_row:
                    break
                assign(&self.row, cell.row)
                grow(&self.rows, self.rows.count, cell.row)
                self.expected = 0
            values = &self.column_of(&cell, families).values
            if values.count < self.rows.count:
                grow(values, self.rows.count - 1, cell.value)
            rest[0] = following
        return 0

    cdef inline Column* column_of(self, const Cell* cell, Families families) except NULL nogil:
        cdef Column* columns = <Column*>self.columns.data
        cdef size_t low = 0, high = self.width, middle = self.expected
        cdef int order
        while low < high:
            if not low <= middle < high:
                middle = (low + high) // 2
            order = <int>columns[middle].family - <int>cell.family
            order = order or compare_slices(contents(&columns[middle].qualifier), cell.qualifier)
            if order == 0:
                self.expected = middle + 1
                return &columns[middle]
            if order < 0:
                low = middle + 1
            else:
                high = middle
        return self.insert_column(low, cell, families)

    cdef Column* insert_column(self, size_t at, const Cell* cell, Families families) except NULL nogil:
        cdef Column* column
        if self.width == self.max_columns:
            with gil:
                raise too_wide(self.max_columns)
        extend(&self.columns, sizeof(Column))
        column = <Column*>self.columns.data + at
        memmove(column + 1, column, (self.width - at) * sizeof(Column))
        memset(column, 0, sizeof(Column))
        self.width, self.expected = self.width + 1, at + 1
        column.family, column.family_name = <uint8_t>cell.family, families.names[cell.family]
        assign(&column.qualifier, cell.qualifier)
        return column

    cdef list buffers_of(self, Growing* array, size_t count):
        cdef list buffers = []
        pad(array, count)
        copy_to(new_buffer(buffers, self.allocate, array.validity.size), contents(&array.validity))
        copy_to(new_buffer(buffers, self.allocate, array.offsets.size), contents(&array.offsets))
        copy_to(new_buffer(buffers, self.allocate, array.data.size), contents(&array.data))
        return buffers

    cdef void clear(self) noexcept:
        cdef Column* columns = <Column*>self.columns.data
        cdef size_t i
        for i in range(self.width):
            release(&columns[i].qualifier)
            release_array(&columns[i].values)
        self.width = 0
        release(&self.columns)
        release(&self.row)
        release_array(&self.rows)


def too_wide(max_columns):
    cause = f"the wide form takes at most {max_columns} columns; name some in `columns`, or read a record for each cell"
    return HypercellError(Code.TOO_MANY_COLUMNS, cause)


cdef inline int grow(Growing* array, size_t index, Slice text) except -1 nogil:
    """Make `text` the element at `index`, and those that are missing before it null."""
    check_size(array.data.size + text.size)
    pad(array, index + 1)
    append(&array.data, text)
    (<int32_t*>array.offsets.data)[index + 1] = array.data.size
    array.validity.data[index // 8] |= 1 << index % 8
    return 0


cdef inline int pad(Growing* array, size_t count) except -1 nogil:
    """Add nulls until there are `count` elements."""
    while array.offsets.size <= count * sizeof(int32_t):
        (<int32_t*>extend(&array.offsets, sizeof(int32_t)))[0] = array.data.size
    while array.validity.size * 8 < count:
        extend(&array.validity, 1)[0] = 0
    array.count = count
    return 0


cdef void release_array(Growing* array) noexcept:
    array.count = 0
    release(&array.validity)
    release(&array.offsets)
    release(&array.data)
