"""Writes packed cells straight into a Thrift reply, in any of their encodings, and cuts a scan into replies."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, copy_to, extend, grow, release, reserve, same, slice_at, slice_of, take_bytes,
)
from hypercell.model.kernels.cell cimport ADD, PUT, SET, Cell, take_cell
from hypercell.model.kernels.packing cimport Families
from hypercell_thriftbroker.kernels.thrift_call cimport REPLY, Call
from hypercell_thriftbroker.kernels.thrift_serialized cimport (
    END_OF_BUFFER, END_OF_SCAN, HAS_TIMESTAMP, SERIALIZED_VERSION,
)
from hypercell_thriftbroker.kernels.thrift_wire cimport (
    I32, I64, LIST, STOP, STRING, STRUCT, put_byte, put_field, put_i32, put_i64, put_string,
)

from hypercell.model import limits
from hypercell.model.errors import Code, HypercellError

cdef enum:
    BATCH_BYTES = 512000
    LARGE_PAGE_BYTES = 32768
    LISTED_CELL_BYTES = 32  # what a cell of a list counts towards a batch, beside its key and value
    SERIALIZED_CELL_BYTES = 17  # what a serialized cell takes, beside its key and value
    SERIALIZED_BUFFER_BYTES = 5  # the version and the terminator
    MAX_CELL_OVERHEAD_BYTES = 64  # in any encoding
    MAX_NUMBER_BYTES = 24  # a 64-bit number as text, with `=`, a sign and a NUL
    MAX_REPLY_OVERHEAD_BYTES = 512  # all of a frame but its cells

cdef size_t MAX_CELLS_BYTES = limits.MAX_FRAME_BYTES - MAX_REPLY_OVERHEAD_BYTES


cpdef enum Encoding:
    STRUCTS  # list<Cell>
    ARRAYS  # list<CellAsArray>
    SERIALIZED  # CellsSerialized


cpdef enum Extent:  # how much of a scan one reply takes
    BATCH
    ROW
    ALL


@cython.final
cdef class Page:
    """A page of a scan, and how far replies have got through it."""

    cdef readonly bytes packed
    cdef readonly Families families
    cdef Slice rest

    def __cinit__(self, bytes packed, Families families not None):
        self.packed, self.families, self.rest = packed, families, slice_of(packed)

    @property
    def offset(self):
        """The offset of the first cell that no reply has taken."""
        return <size_t>len(self.packed) - self.rest.size

    def copy(self):
        """Return an independent copy at the same position."""
        cdef Page page = Page(self.packed, self.families)
        page.rest = self.rest
        return page


@cython.final
cdef class CellsReply:
    """The cells of one reply. Fill it from page after page, until it is full or the scan ends.

    With `writes`, the pages hold cells that were to be written, and they come out in a form that can be sent again.
    """

    cdef Encoding encoding
    cdef Extent extent
    cdef bint writes
    cdef Buffer encoded
    cdef int32_t count
    cdef size_t listed_bytes  # the measure of a batch, in the two list encodings
    cdef size_t row_at, row_size  # the latest row key, within `encoded`
    cdef bint full

    def __cinit__(self, Encoding encoding, Extent extent, bint writes=False):
        self.encoding, self.extent, self.writes = encoding, extent, writes

    def __dealloc__(self):
        release(&self.encoded)

    def fill(self, Page page not None):
        """Take cells off the page. Return whether the reply is full; if it is not, the page is used up."""
        if self.extent == BATCH and page.rest.size >= LARGE_PAGE_BYTES:
            reserve(&self.encoded, 2 * BATCH_BYTES)
        with nogil:
            self.take_cells(&page.rest, page.families.names)
        return self.full

    def frame(self, Call call not None, uint8_t field=0, bytes other_fields=b""):
        """Take the cells, and return the two pieces of the frame that answers a call with them.

        Given `field`, the result is a struct that has them there. `other_fields` is its rest, encoded, with no STOP.
        """
        cdef bint serialized = self.encoding == SERIALIZED
        cdef size_t size = self.encoded.size
        cdef size_t head_size = (11 if serialized else 8) + (3 + len(other_fields) if field else 0)
        cdef int32_t version = SERIALIZED_VERSION
        cdef uint8_t* out
        if serialized:
            put_byte(extend(&self.encoded, 1), END_OF_BUFFER if self.full else END_OF_BUFFER | END_OF_SCAN)
        for _ in range(2 if field else 1):
            put_byte(extend(&self.encoded, 1), STOP)
        head = call.new_message(REPLY, head_size, self.encoded.size, &out)
        if field:
            out = copy_to(put_field(out, STRUCT, 0), slice_of(other_fields))
        if serialized:
            copy_to(put_i32(put_field(out, STRING, field), size + SERIALIZED_BUFFER_BYTES), slice_at(&version, 4))
        else:
            put_i32(put_byte(put_field(out, LIST, field), STRUCT if self.encoding == STRUCTS else LIST), self.count)
        return head, take_bytes(&self.encoded)

    cdef int take_cells(self, Slice* rest, const Slice* names) except -1 nogil:
        cdef Slice after = rest[0]
        cdef Cell cell
        cdef bint same_row
        cdef char[MAX_NUMBER_BYTES] amount
        while not self.full and take_cell(&after, &cell):
            if self.writes and (cell.op == ADD or cell.op == SET):
                spell_counter(&cell, amount)
            same_row = self.count and same(cell.row, slice_at(self.encoded.data + self.row_at, self.row_size))
            if self.count and self.holds_back(&cell, names[cell.family], same_row):
                self.full = True
            else:
                self.add(&cell, names[cell.family], same_row)
                rest[0] = after
                self.full = self.extent == BATCH and self.listed_bytes >= BATCH_BYTES
        return 0

    cdef inline bint holds_back(self, const Cell* cell, Slice family, bint same_row) noexcept nogil:
        """Whether a cell goes in the next reply. A serialized batch stays within its limit; a list may cross it."""
        cdef size_t size
        if self.extent == BATCH and self.encoding == SERIALIZED:
            size = SERIALIZED_CELL_BYTES + text_size(cell, family) - (cell.row.size if same_row else 0)
            return SERIALIZED_BUFFER_BYTES + self.encoded.size + size > BATCH_BYTES
        return self.extent == ROW and not same_row

    cdef inline int add(self, const Cell* cell, Slice family, bint same_row) except -1 nogil:
        cdef size_t start = self.encoded.size, size = text_size(cell, family)
        cdef uint8_t* out
        if start + size + MAX_CELL_OVERHEAD_BYTES > MAX_CELLS_BYTES:
            too_large()
        out = extend(&self.encoded, size + MAX_CELL_OVERHEAD_BYTES)
        if self.encoding == SERIALIZED:
            out = put_serialized(out, cell, family, same_row)
        else:
            if self.encoding == STRUCTS:
                out = put_struct(out, cell, family)
            else:
                out = put_array(out, cell, family, self.writes)
            self.listed_bytes += size + LISTED_CELL_BYTES
        if not same_row:  # a row key starts 10 bytes into a struct, and 9 into the other encodings
            self.row_at, self.row_size = start + (10 if self.encoding == STRUCTS else 9), cell.row.size
        self.encoded.size = out - self.encoded.data
        self.count += 1
        return 0


def cells_frame(Call call not None, encoding, bytes packed, Families families not None):
    """Return the answer to a call whose result is all of these cells."""
    cdef CellsReply reply = CellsReply.__new__(CellsReply, encoding, <int>ALL)
    cdef Slice rest = slice_of(packed)
    with nogil:
        reply.take_cells(&rest, families.names)
    return reply.frame(call)


cdef bytes small_cells_frame(Call call, encoding, Slice packed, Families families):
    """`cells_frame` in one piece."""
    cdef CellsReply reply = CellsReply.__new__(CellsReply, encoding, <int>ALL)
    grow(&reply.encoded, 2 * packed.size + MAX_REPLY_OVERHEAD_BYTES)
    reply.take_cells(&packed, families.names)
    head, rest = reply.frame(call)
    return head + rest


cdef bytes value_frame(Call call, Slice value):
    """Return the answer to a call whose result is a string."""
    cdef uint8_t* out
    message = call.new_message(REPLY, 8 + value.size, 0, &out)
    put_byte(put_string(put_field(out, STRING, 0), value), STOP)
    return message


cdef int too_large() except -1 with gil:
    raise HypercellError(Code.LIMIT_EXCEEDED, "the reply would pass 256 MiB; read it in batches, through a scanner")


cdef inline size_t text_size(const Cell* cell, Slice family) noexcept nogil:
    return cell.row.size + family.size + cell.qualifier.size + cell.value.size


cdef void spell_counter(Cell* cell, char* text) noexcept nogil:
    """Turn a change of a counter back into the insert that asked for it. Its value then lies in `text`."""
    cdef int64_t amount
    cdef int size
    memcpy(&amount, cell.value.data, sizeof(amount))
    if cell.op == SET:
        size = snprintf(text, MAX_NUMBER_BYTES, "=%lld", <long long>amount)
    else:
        size = snprintf(text, MAX_NUMBER_BYTES, "%+lld", <long long>amount)
    cell.op, cell.value = PUT, slice_at(text, size)


cdef inline uint8_t* put_struct(uint8_t* out, const Cell* cell, Slice family) noexcept nogil:
    out = put_field(out, STRUCT, 1)
    out = put_string(put_field(out, STRING, 1), cell.row)
    out = put_string(put_field(out, STRING, 2), family)
    out = put_string(put_field(out, STRING, 3), cell.qualifier)
    out = put_i64(put_field(out, I64, 4), cell.timestamp)
    out = put_i64(put_field(out, I64, 5), cell.revision)
    out = put_byte(put_i32(put_field(out, I32, 6), cell.op), STOP)
    if cell.value.size:
        out = put_string(put_field(out, STRING, 2), cell.value)
    return put_byte(out, STOP)


cdef inline uint8_t* put_array(uint8_t* out, const Cell* cell, Slice family, bint with_flag) noexcept nogil:
    out = put_string(put_i32(put_byte(out, STRING), 7 if with_flag else 5), cell.row)
    out = put_string(put_string(put_string(out, family), cell.qualifier), cell.value)
    out = put_decimal(out, cell.timestamp)
    return put_decimal(put_decimal(out, 0), cell.op) if with_flag else out


cdef inline uint8_t* put_decimal(uint8_t* out, int64_t number) noexcept nogil:
    cdef uint8_t[MAX_NUMBER_BYTES] digits
    cdef int first = sizeof(digits)
    cdef uint64_t rest = 0 - <uint64_t>number if number < 0 else <uint64_t>number
    while rest or first == sizeof(digits):
        first -= 1
        digits[first] = c"0" + rest % 10
        rest //= 10
    if number < 0:
        first -= 1
        digits[first] = c"-"
    return put_string(out, slice_at(digits + first, sizeof(digits) - first))


cdef inline uint8_t* put_serialized(uint8_t* out, const Cell* cell, Slice family, bint same_row) noexcept nogil:
    cdef uint32_t value_size = cell.value.size
    out = copy_to(put_byte(out, HAS_TIMESTAMP), slice_at(&cell.timestamp, 8))
    out = put_byte(out if same_row else copy_to(out, cell.row), 0)
    out = put_byte(copy_to(out, family), 0)
    out = put_byte(copy_to(out, cell.qualifier), 0)
    return put_byte(copy_to(copy_to(out, slice_at(&value_size, 4)), cell.value), cell.op)
