"""Between packed cells (see cell.pxd) and the rows, columns and values of the Python API.

A column's name is `family:qualifier`, or `family` for the empty qualifier. It is decoded as UTF-8, with
`surrogateescape` for other bytes, and any str is encoded the same way. So whatever is read can be written back.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, assign, bytes_of, release, same, slice_at, slice_of
from hypercell.model.kernels.cell cimport (
    AUTO_TIMESTAMP, BY_REVISION, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, PUT, Cell, take_cell,
)
from hypercell.model.kernels.packing cimport Families, Packer

import re

from hypercell.api import values
from hypercell.model import limits
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.kernels.packing import SchemaMismatch

cdef Py_ssize_t MAX_KEY_BYTES = limits.MAX_KEY_BYTES
cdef tuple TOMBSTONES = ("row", "family", "column", "version")  # by Op
cdef object TOTAL = re.compile(rb"=?(-?[0-9]{1,19})")
cdef Slice NOTHING = slice_at(NULL, 0)


cdef struct Name:
    Slice family
    Slice qualifier
    bint has_colon


cpdef bytes as_bytes(text, str what):
    if type(text) is bytes:
        return text
    if isinstance(text, str):
        return str.encode(text, "utf-8", "surrogateescape")
    if isinstance(text, (bytes, bytearray, memoryview)):
        return bytes(text)
    raise TypeError(f"{what} must be str or bytes, not {type(text).__name__}")


cpdef bytes row_key(row):
    """Validate a row key for a read. A key that cannot be written is refused; an empty one would mean all rows."""
    cdef bytes key = as_bytes(row, "a row key")
    if not 0 < len(key) <= MAX_KEY_BYTES or b"\0" in key or key.startswith(b"\xff\xff"):
        raise HypercellError(
            Code.BAD_KEY, f"a row key has 1 to 65,536 bytes, no NUL, and no leading 0xff 0xff, unlike {quote(key)}"
        )
    return key


cdef Name split(bytes column) except *:
    cdef Slice whole = slice_of(column)
    cdef const uint8_t* colon = <const uint8_t*>memchr(whole.data, c":", whole.size)
    if colon == NULL:
        return Name(whole, NOTHING, False)
    cdef size_t size = colon - whole.data
    return Name(slice_at(whole.data, size), slice_at(colon + 1, whole.size - size - 1), True)


cdef inline bint is_counter(Families families, Slice family) noexcept:
    return families.orders[families.find(family)] == BY_REVISION


def add_puts(Packer packer not None, row, dict cells not None, timestamp):
    """Pack all of the cells, or none."""
    cdef bytes key = as_bytes(row, "a row key"), name, value
    cdef int64_t stamp = AUTO_TIMESTAMP if timestamp is None else timestamp
    cdef size_t size = packer.packed.size
    cdef Py_ssize_t count = packer.count
    cdef Name column
    try:
        for given_name, given_value in cells.items():
            name, value = as_bytes(given_name, "a column"), as_bytes(given_value, "a value")
            column = split(name)
            if is_counter(packer.families, column.family):
                value = setting_counter(name, value)
            packer.pack(slice_of(key), column.family, column.qualifier, slice_of(value), stamp, PUT)
    except BaseException:
        packer.packed.size, packer.count = size, count
        raise


cdef bytes setting_counter(bytes name, bytes value):
    total = TOTAL.fullmatch(value)
    if not total or not -(2**63) <= int(total[1]) < 2**63:
        cause = f"put sets the counter {quote(name)} to a 64-bit decimal number, not {quote(value)}; increment adds"
        raise SchemaMismatch(Code.BAD_VALUE, cause)
    return b"=" + total[1]


def add_increment(Packer packer not None, row, name, int64_t amount):
    cdef bytes key = as_bytes(row, "a row key"), whole = as_bytes(name, "a column"), digits = b"%d" % amount
    cdef Name column = split(whole)
    if packer.families.find(column.family) and not is_counter(packer.families, column.family):
        raise SchemaMismatch(Code.BAD_KEY, f"the column family {quote(bytes_of(column.family))} is not a COUNTER")
    packer.pack(slice_of(key), column.family, column.qualifier, slice_of(digits), AUTO_TIMESTAMP, PUT)


def add_deletes(Packer packer not None, row, list names, timestamp, bint one_version):
    """Pack all of the deletes, or none. With None for `names`, delete the row."""
    cdef bytes key = as_bytes(row, "a row key"), name
    cdef int64_t stamp = AUTO_TIMESTAMP if timestamp is None else timestamp
    cdef size_t size = packer.packed.size
    cdef Py_ssize_t count = packer.count
    cdef Name column
    if names is None:
        packer.pack(slice_of(key), NOTHING, NOTHING, NOTHING, stamp, DELETE_ROW)
        return
    try:
        for given in names:
            name = as_bytes(given, "a column")
            column = split(name)
            op = DELETE_VERSION if one_version else DELETE_CELL if column.has_colon else DELETE_FAMILY
            packer.pack(slice_of(key), column.family, column.qualifier, NOTHING, stamp, op)
    except BaseException:
        packer.packed.size, packer.count = size, count
        raise


@cython.final
cdef class Namer:
    """Builds column names. Most rows have the same columns, so the str objects are cached."""

    cdef Buffer spelling
    cdef list recent  # hash table of (name as bytes, name as str)

    def __cinit__(self):
        self.recent = [None] * 64

    def __dealloc__(self):
        release(&self.spelling)

    cdef str name(self, Families families, const Cell* cell):
        cdef size_t slot = cell.family, at
        for at in range(min(cell.qualifier.size, <size_t>32)):
            slot = slot * 31 + cell.qualifier.data[cell.qualifier.size - 1 - at]
        slot %= 64
        assign(&self.spelling, families.names[cell.family])
        if cell.qualifier.size:
            append(&self.spelling, slice_at(<const char*>b":", 1))
            append(&self.spelling, cell.qualifier)
        cdef Slice spelled = slice_at(self.spelling.data, self.spelling.size)
        cdef tuple known = self.recent[slot]
        if known is None or not same(slice_of(known[0]), spelled):
            known = bytes_of(spelled), PyUnicode_DecodeUTF8(<const char*>spelled.data, spelled.size, "surrogateescape")
            self.recent[slot] = known
        return known[1]


def columns_of(bytes packed, Families families not None):
    """Return the values of one row's cells, by column."""
    cdef Slice rest = slice_of(packed)
    cdef Namer namer = Namer()
    cdef Cell cell
    cdef dict columns = {}
    while take_cell(&rest, &cell):
        columns[namer.name(families, &cell)] = bytes_of(cell.value)
    return columns


def cells_of(bytes packed, Families families not None):
    cdef Slice rest = slice_of(packed)
    cdef Namer namer = Namer()
    cdef Cell cell
    cdef bytes row = b""
    cdef list cells = []
    make = values.Cell
    while take_cell(&rest, &cell):
        if not same(cell.row, slice_of(row)):
            row = bytes_of(cell.row)
        tombstone = TOMBSTONES[cell.op] if cell.op <= DELETE_VERSION else None
        cells.append(make(row, namer.name(families, &cell), bytes_of(cell.value), cell.timestamp, tombstone))
    return cells


@cython.final
cdef class RowBuilder:
    """Turns pages into (row, columns). It holds back a page's last row, which may continue in the next page."""

    cdef Namer namer
    cdef bytes row
    cdef dict columns

    def __cinit__(self):
        self.namer, self.row, self.columns = Namer(), b"", {}

    def feed(self, bytes packed, Families families not None):
        cdef Slice rest = slice_of(packed)
        cdef Cell cell
        cdef list rows = []
        while take_cell(&rest, &cell):
            if not same(cell.row, slice_of(self.row)):
                if self.columns:
                    rows.append((self.row, self.columns))
                self.row, self.columns = bytes_of(cell.row), {}
            self.columns[self.namer.name(families, &cell)] = bytes_of(cell.value)
        return rows

    def finish(self):
        return [(self.row, self.columns)] if self.columns else []
