# One operation on a cell, its packed form, and the order of a table.
#
# Packed cells are the one form in which cells travel: from client to server, into the commit log
# and the cell cache, and back in the pages of a scan. They are records with nothing between them:
#
#   u8 op | u8 order | u8 family | u8 retracted | u32 row size | u32 qualifier size | u32 value size
#   i64 timestamp | i64 revision | row | qualifier | value
#
# Integers are little-endian. The format's version is that of the commit log that holds them.
# The value of ADD and SET is an i64. A scan returns a counter as a PUT of its total in decimal.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, compare_slices, copy_to, extend, slice_at


cdef extern from *:
    """
    #if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "Hypercell needs a little-endian machine"
    #endif
    #define NULL_TIMESTAMP (INT64_MIN + 1)
    #define AUTO_TIMESTAMP (INT64_MIN + 2)
    """
    const int64_t NULL_TIMESTAMP  # never valid
    const int64_t AUTO_TIMESTAMP  # the server puts the revision in its place; in a delete, the greatest time


cdef enum Op:  # but for ADD and SET, these are Hypertable's key flags
    DELETE_ROW = 0  # its family is 0
    DELETE_FAMILY = 1
    DELETE_CELL = 2
    DELETE_VERSION = 3
    ADD = 253
    SET = 254
    PUT = 255


cdef enum Order:  # how the operations on one cell sort; fixed for a family, and carried so that sorting needs no schema
    NEWEST_FIRST = 0
    OLDEST_FIRST = 1
    BY_REVISION = 2  # counters


cdef packed struct Header:
    uint8_t op
    uint8_t order
    uint8_t family
    uint8_t retracted  # set only in a cell cache, on a write that the log refused
    uint32_t row_size
    uint32_t qualifier_size
    uint32_t value_size
    int64_t timestamp
    int64_t revision


cdef struct Cell:
    Slice row
    Slice qualifier
    Slice value
    int64_t timestamp
    int64_t revision
    uint16_t family  # 256 in a position that lies after every family
    uint8_t op
    uint8_t order


cdef inline const uint8_t* view_cell(const uint8_t* record, Cell* cell) noexcept nogil:
    """Point `cell` into a record that is known to be whole, and return where the next one starts."""
    cdef const Header* header = <const Header*>record
    cell.op, cell.order, cell.family = header.op, header.order, header.family
    cell.timestamp, cell.revision = header.timestamp, header.revision
    cell.row = slice_at(record + sizeof(Header), header.row_size)
    cell.qualifier = slice_at(cell.row.data + header.row_size, header.qualifier_size)
    cell.value = slice_at(cell.qualifier.data + header.qualifier_size, header.value_size)
    return cell.value.data + header.value_size


cdef inline int take_cell(Slice* packed, Cell* cell) except -1 nogil:
    """Take the first cell off `packed`, checking its lengths. Return 0 if there is none."""
    cdef const Header* header = <const Header*>packed.data
    cdef uint64_t size = sizeof(Header)
    if packed.size == 0:
        return 0
    if packed.size >= size:
        size += <uint64_t>header.row_size + header.qualifier_size + header.value_size
    if packed.size < size:
        with gil:
            raise ValueError("packed cells end in the middle of a cell")
    packed.data = view_cell(packed.data, cell)
    packed.size -= size
    return 1


cdef inline size_t packed_size(const Cell* cell) noexcept nogil:
    return sizeof(Header) + cell.row.size + cell.qualifier.size + cell.value.size


cdef inline int append_cell(Buffer* packed, const Cell* cell) except -1 nogil:
    cdef uint8_t* out = extend(packed, packed_size(cell))
    cdef Header* header = <Header*>out
    header.op, header.order, header.family, header.retracted = cell.op, cell.order, <uint8_t>cell.family, 0
    header.row_size, header.qualifier_size, header.value_size = cell.row.size, cell.qualifier.size, cell.value.size
    header.timestamp, header.revision = cell.timestamp, cell.revision
    copy_to(copy_to(copy_to(out + sizeof(Header), cell.row), cell.qualifier), cell.value)
    return 0


cdef inline bint is_heading(const Cell* cell) noexcept nogil:
    """Whether this deletes a row or a family, and so sorts ahead of all the cells that it may hide."""
    return cell.op <= DELETE_FAMILY


cdef inline int compare_columns(const Cell* a, const Cell* b) noexcept nogil:
    """Order by row, family and qualifier alone. This is all that a position in a table has."""
    cdef int order = compare_slices(a.row, b.row)
    if order:
        return order
    if a.family != b.family:
        return <int>a.family - <int>b.family
    if is_heading(a) or is_heading(b):
        return is_heading(b) - is_heading(a)
    return compare_slices(a.qualifier, b.qualifier)


cdef inline int compare_cells(const Cell* a, const Cell* b) noexcept nogil:
    """The order of storage. Within a column: its deletes, its version deletes, then its puts, best first."""
    cdef int order = compare_columns(a, b)
    cdef int by_revision = (a.revision > b.revision) - (a.revision < b.revision)
    if order:
        return order
    if a.order == BY_REVISION:
        return by_revision
    if a.op != b.op:
        return <int>a.op - <int>b.op
    if a.op < DELETE_VERSION:
        return by_revision
    if a.timestamp != b.timestamp:
        return -1 if ranks_before(a.timestamp, b.timestamp, a.order) else 1
    return -by_revision if a.op == PUT and a.order == NEWEST_FIRST else by_revision


cdef inline bint ranks_before(int64_t a, int64_t b, uint8_t order) noexcept nogil:
    """Timestamps rank as unsigned, as they do in Hypertable: a negative one counts as the newest."""
    return <uint64_t>a > <uint64_t>b if order == NEWEST_FIRST else <uint64_t>a < <uint64_t>b


cdef inline Cell position(Slice row, uint16_t family, Slice qualifier) noexcept nogil:
    """The place just ahead of a column; with no qualifier, ahead of the family's deletes too.

    Keys hold no NUL, so the place just after a row or a qualifier is that name with a NUL added.
    """
    cdef Cell key
    key.row, key.family, key.qualifier, key.value = row, family, qualifier, slice_at(NULL, 0)
    key.op, key.order, key.timestamp, key.revision = PUT if qualifier.size else DELETE_FAMILY, NEWEST_FIRST, 0, 0
    return key
