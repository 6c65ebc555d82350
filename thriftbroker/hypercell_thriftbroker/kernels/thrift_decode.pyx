"""Reads the cells of a Thrift call, in any of their encodings, straight into a Packer."""

cimport cython
from libc cimport errno
from libc.stdint cimport SIZE_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport strtoull
from libc.string cimport memchr, memcpy, memset, strpbrk

from hypercell.model.kernels.buffer cimport Slice, bytes_of, copy_to, reserve, slice_at, slice_of_view, view_of
from hypercell.model.kernels.cell cimport AUTO_TIMESTAMP, DELETE_ROW, NULL_TIMESTAMP, PUT
from hypercell.model.kernels.packing cimport Packer
from hypercell_thriftbroker.kernels.thrift_serialized cimport (
    ASSIGN_TIMESTAMP, END_OF_BUFFER, FLUSH, HAS_REVISION, HAS_TIMESTAMP, REVISION_IS_TIMESTAMP, SERIALIZED_VERSION,
)
from hypercell_thriftbroker.kernels.thrift_wire cimport (
    I32, I64, LIST, STRING, STRUCT, skip, take, take_byte, take_count, take_field, take_i32, take_i64, take_string,
)

from hypercell.model import limits
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.kernels.packing import SchemaMismatch
from hypercell.model.timestamps import COARSE_COUNTS, check_nanoseconds

# A serialized buffer names a row once for any number of cells, so its size does not bound theirs.
cdef size_t MAX_PACKED_BYTES = limits.MAX_FRAME_BYTES
cdef int64_t COARSE_START = COARSE_COUNTS.start, COARSE_STOP = COARSE_COUNTS.stop

cdef enum:
    LARGE_CALL_BYTES = 32768


cpdef enum Form:
    CELL
    CELL_LIST
    ARRAY
    ARRAY_LIST
    SERIALIZED


cdef struct Write:
    Slice row
    Slice family
    Slice qualifier
    Slice value
    int64_t timestamp
    int flag


@cython.final
cdef class SentCells:
    """The cells argument of a call, still encoded."""

    cdef readonly Form form
    cdef object encoded  # a memoryview
    cdef readonly bint asks_for_flush  # known once they are packed
    cdef readonly bytes skipped_family  # likewise: one that was unknown, or None

    def __cinit__(self, Form form, encoded):
        self.form, self.encoded = form, view_of(encoded)

    def pack(self, Packer packer not None, bint skip_unknown=False):
        """Add the cells to `packer`, up to the first that is refused. Those of unknown families may be skipped."""
        cdef Slice rest = slice_of_view(self.encoded)
        cdef Slice buffer, skipped = slice_at(NULL, 0)
        cdef Slice* unknown = &skipped if skip_unknown else NULL
        if rest.size >= LARGE_CALL_BYTES and packer.count == 0:
            reserve(&packer.packed, rest.size + rest.size // 4)
        if self.form != SERIALIZED:
            with nogil:
                pack_thrift(&rest, self.form, packer, unknown)
        else:
            take_string(&rest, &buffer)
            try:
                with nogil:
                    self.asks_for_flush = pack_serialized(buffer, packer, unknown, SIZE_MAX)
            except HypercellError:
                with nogil:
                    pack_serialized(buffer, None, NULL, 0)  # damage anywhere in the buffer outranks a bad cell
                raise
        self.skipped_family = bytes_of(skipped) if skipped.data else None

    def discard(self):
        """Release the frame, once the cells will not be packed again."""
        if slice_of_view(self.encoded).size >= LARGE_CALL_BYTES:  # a small one may be the default that calls share
            self.encoded = view_of(b"")


cdef int pack_argument(Slice encoded, int form, Packer packer, size_t most_bytes) except -1:
    """`SentCells.pack` for a small call. Which error it raises for bad cells is not defined.

    Serialized cells may grow by any factor, so it also gives up on them once the packer has over `most_bytes`.
    """
    cdef Slice buffer
    if form != SERIALIZED:
        return pack_thrift(&encoded, <Form>form, packer, NULL)
    take_string(&encoded, &buffer)
    return pack_serialized(buffer, packer, NULL, most_bytes)


cdef inline int pack_write(Packer packer, const Write* cell, Slice* unknown) except -1 nogil:
    """With `unknown`, a cell of a family that the table lacks is skipped, and the family is noted there."""
    if unknown and cell.flag != DELETE_ROW and not packer.families.find(cell.family):
        unknown[0] = cell.family if cell.family.size else slice_at(b"", 0)
        return 0
    if COARSE_START <= cell.timestamp < COARSE_STOP and cell.flag == PUT:
        check_unit(packer, cell)
    packer.pack(cell.row, cell.family, cell.qualifier, cell.value, cell.timestamp, cell.flag)
    if packer.packed.size > MAX_PACKED_BYTES:
        with gil:
            raise HypercellError(Code.LIMIT_EXCEEDED, "the cells of one call take more than 256 MiB; use several calls")
    return 0


cdef int check_unit(Packer packer, const Write* cell) except -1 nogil:
    """Thrift timestamps have no unit. Refuse one in seconds or the like only where a TTL would expire it at once."""
    if packer.families.expires[packer.families.find(cell.family)]:
        with gil:
            try:
                check_nanoseconds(cell.timestamp)
            except ValueError as error:
                cause = f"the TTL of {quote(bytes_of(cell.family))} would expire the cell: {error}; send nanoseconds"
                raise SchemaMismatch(Code.BAD_KEY, cause) from None
    return 0


cdef int pack_thrift(Slice* rest, Form form, Packer packer, Slice* unknown) except -1 nogil:
    cdef bint arrays = form == ARRAY or form == ARRAY_LIST
    cdef bint listed = form == CELL_LIST or form == ARRAY_LIST
    cdef int32_t count = take_list(rest, LIST if arrays else STRUCT) if listed else 1
    cdef Write cell
    for _ in range(count):
        memset(&cell, 0, sizeof(cell))
        cell.timestamp, cell.flag = AUTO_TIMESTAMP, PUT
        if arrays:
            take_array(rest, &cell)
        else:
            take_cell_struct(rest, &cell, 2 + listed)
        pack_write(packer, &cell, unknown)
    return 0


cdef inline int32_t take_list(Slice* rest, int wanted) except -1 nogil:
    cdef int kind = take_byte(rest)
    cdef int32_t count = take_count(rest)
    if count and kind != wanted:
        with gil:
            raise HypercellError(Code.INVALID_ARGUMENT, "the cells do not have the type in the IDL")
    return count


cdef inline int take_cell_struct(Slice* rest, Write* cell, int level) except -1 nogil:
    cdef int field = 0
    cdef int kind = take_field(rest, &field)
    while kind:
        if field == 1 and kind == STRUCT:
            take_key_struct(rest, cell, level + 1)
        elif field == 2 and kind == STRING:
            take_string(rest, &cell.value)
        else:
            skip(rest, kind, level)
        kind = take_field(rest, &field)
    return 0


cdef inline int take_key_struct(Slice* rest, Write* cell, int level) except -1 nogil:
    cdef int field = 0
    cdef int kind = take_field(rest, &field)
    while kind:
        if field == 1 and kind == STRING:
            take_string(rest, &cell.row)
        elif field == 2 and kind == STRING:
            take_string(rest, &cell.family)
        elif field == 3 and kind == STRING:
            take_string(rest, &cell.qualifier)
        elif field == 4 and kind == I64:
            cell.timestamp = take_i64(rest)
        elif field == 6 and kind == I32:
            cell.flag = take_i32(rest)
        else:
            skip(rest, kind, level)
        kind = take_field(rest, &field)
    return 0


cdef int take_array(Slice* rest, Write* cell) except -1 nogil:
    cdef Slice[7] slots
    cdef int32_t index, count = take_list(rest, STRING)
    cdef int64_t flag
    if not 2 <= count <= 7:
        with gil:
            raise HypercellError(Code.BAD_KEY, f"a cell as an array has 2 to 7 elements, not {count}")
    slots[2] = slots[3] = slice_at(NULL, 0)
    for index in range(count):
        take_string(rest, &slots[index])
    cell.row, cell.family, cell.qualifier, cell.value = slots[0], slots[1], slots[2], slots[3]
    if count > 4 and slots[4].size:  # an empty element is like a missing one
        cell.timestamp = parse_number("timestamp", slots[4])
    if count > 5 and slots[5].size:
        parse_number("revision", slots[5])
    if count > 6 and slots[6].size:
        flag = parse_number("key flag", slots[6])
        if not 0 <= flag <= 255:
            bad_number("key flag", slots[6])
        cell.flag = flag
    return 0


cdef int64_t parse_number(const char* what, Slice text) except? -1 nogil:
    """Read decimal, or hex after `0x`. From 2**63 up it wraps, because Hypertable prints timestamps unsigned."""
    cdef char[64] digits
    cdef char* end
    cdef uint64_t number
    if text.size >= sizeof(digits):
        bad_number(what, text)
    copy_to(<uint8_t*>digits, text)[0] = 0
    errno.errno = 0
    number = strtoull(digits, &end, 16 if strpbrk(digits, "xX") else 10)
    if end != digits + text.size or errno.errno == errno.ERANGE:
        bad_number(what, text)
    if <int64_t>number > 0 and memchr(digits, c"-", text.size):  # it lies below -2**63
        bad_number(what, text)
    return <int64_t>number


cdef int bad_number(const char* what, Slice text) except -1 with gil:
    raise HypercellError(Code.BAD_KEY, f"{quote(bytes_of(text))} is not a valid {what.decode()}")


cdef int pack_serialized(Slice rest, Packer packer, Slice* unknown, size_t most_bytes) except -1 nogil:
    """Return whether the buffer asks for a flush. With no packer, only check that it is whole."""
    cdef int32_t version
    cdef int control
    cdef Write cell
    memcpy(&version, take_raw(&rest, 4), 4)
    if version != SERIALIZED_VERSION:
        with gil:
            raise HypercellError(Code.SERIALIZATION_VERSION_MISMATCH, f"the cells have version {version}, not 1")
    cell.row, cell.timestamp = slice_at(NULL, 0), NULL_TIMESTAMP
    control = take_raw(&rest, 1)[0]
    while not control & END_OF_BUFFER:
        take_serialized_cell(&rest, control, &cell)
        if packer is not None:
            pack_write(packer, &cell, unknown)
            if packer.packed.size > most_bytes:
                with gil:
                    raise ValueError("the cells take more than their room")
        control = take_raw(&rest, 1)[0]
    return control & FLUSH != 0


cdef inline int take_serialized_cell(Slice* rest, int control, Write* cell) except -1 nogil:
    """`cell` holds the one before, whose row and timestamp this one may share."""
    cdef Slice row
    cdef uint32_t value_size
    if control & HAS_TIMESTAMP:
        memcpy(&cell.timestamp, take_raw(rest, 8), 8)
    elif control & ASSIGN_TIMESTAMP:
        cell.timestamp = AUTO_TIMESTAMP
    if control & HAS_REVISION and not control & REVISION_IS_TIMESTAMP:
        take_raw(rest, 8)
    take_terminated(rest, &row)
    if row.size:
        cell.row = row
    elif not cell.row.size:
        with gil:
            raise HypercellError(Code.BAD_FORMAT, "the first serialized cell has no row")
    take_terminated(rest, &cell.family)
    take_terminated(rest, &cell.qualifier)
    memcpy(&value_size, take_raw(rest, 4), 4)
    cell.value = slice_at(take_raw(rest, value_size), value_size)
    cell.flag = take_raw(rest, 1)[0]
    return 0


cdef inline const uint8_t* take_raw(Slice* rest, size_t size) except NULL nogil:
    """`take`, within a serialized buffer: the message is sound, so a short buffer is an ordinary error."""
    if size > rest.size:
        with gil:
            raise HypercellError(Code.SERIALIZATION_INPUT_OVERRUN, "the serialized cells end before their terminator")
    return take(rest, size)


cdef inline int take_terminated(Slice* rest, Slice* text) except -1 nogil:
    cdef const uint8_t* end = <const uint8_t*>memchr(rest.data, 0, rest.size)
    text.size = <size_t>(end - rest.data) if end else rest.size
    text.data = take_raw(rest, text.size + 1)
    return 0
