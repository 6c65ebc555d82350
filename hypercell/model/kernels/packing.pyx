"""Turns a user's cells into packed cells (see cell.pxd), and checks them on the way."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memchr

from hypercell.model.kernels.buffer cimport Slice, bytes_of, release, same, slice_at, slice_of, take_bytes
from hypercell.model.kernels.cell cimport (
    ADD, AUTO_TIMESTAMP, BY_REVISION, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, NEWEST_FIRST, NULL_TIMESTAMP,
    OLDEST_FIRST, PUT, SET, Cell, append_cell, packed_size, take_cell,
)

from hypercell.model import limits
from hypercell.model.errors import Code, HypercellError, quote

cdef size_t MAX_KEY_BYTES = limits.MAX_KEY_BYTES
cdef size_t MAX_VALUE_BYTES = limits.MAX_VALUE_BYTES
cdef size_t MAX_BATCH_BYTES = limits.MAX_BATCH_BYTES
FAMILY_DELETE_WITH_QUALIFIER = "a delete of a family has the qualifier {}; leave that out, or use DELETE_CELL"


class SchemaMismatch(HypercellError):
    """The request does not fit the caller's schema, which may be stale."""


class UnknownFamily(SchemaMismatch):
    pass


@cython.final
cdef class Families:
    """The live families of a schema, as the kernels need them."""

    def __init__(self, schema):
        self.ids = {}
        for family in schema.families:
            if not 1 <= family.id <= 255:
                raise ValueError(f"family {family.name!r} has no id")
            name = family.name.encode()
            self.ids[name] = family.id
            self.live[family.id], self.expires[family.id] = True, bool(family.options.ttl)
            self.last_id = max(self.last_id, family.id)
            if family.options.counter:
                self.orders[family.id] = BY_REVISION
            else:
                self.orders[family.id] = OLDEST_FIRST if family.options.time_order_desc else NEWEST_FIRST
        for name, number in self.ids.items():
            self.names[number] = slice_of(name)

    cdef int find(self, Slice name) noexcept nogil:
        """Return a family's id, or 0."""
        cdef int number
        for number in range(1, self.last_id + 1):
            if self.live[number] and same(self.names[number], name):
                return number
        return 0


@cython.final
cdef class Packer:
    """Collects cells to write. If a cell is refused, the earlier ones are kept."""

    def __cinit__(self, Families families not None):
        self.families = families

    def __dealloc__(self):
        release(&self.packed)

    @property
    def size(self):
        return self.packed.size

    def add(self, bytes row, bytes family, bytes qualifier=b"", bytes value=b"", timestamp=None, int flag=PUT):
        cdef int64_t stamp = AUTO_TIMESTAMP if timestamp is None else timestamp
        self.pack(slice_of(row), slice_of(family), slice_of(qualifier), slice_of(value), stamp, flag)

    def take(self):
        """Return the cells so far, and start again."""
        self.count = 0
        return take_bytes(&self.packed)

    cdef int pack(
        self, Slice row, Slice family, Slice qualifier, Slice value, int64_t timestamp, int flag
    ) except -1 nogil:
        cdef Cell cell
        cdef int64_t amount = 0
        cdef Slice nothing = slice_at(NULL, 0)
        if not (flag == PUT or 0 <= flag <= DELETE_VERSION):  # against DELETE_ROW, `flag` would count as unsigned
            with gil:
                raise HypercellError(Code.BAD_KEY, f"unknown key flag {flag}")
        check_row(row)
        if timestamp == NULL_TIMESTAMP or (timestamp == AUTO_TIMESTAMP and flag == DELETE_VERSION):
            with gil:
                raise HypercellError(Code.BAD_KEY, f"a cell of row {quote(bytes_of(row))} needs a timestamp")
        cell.row, cell.timestamp, cell.revision, cell.op = row, timestamp, 0, flag
        cell.family, cell.order, cell.qualifier, cell.value = 0, NEWEST_FIRST, nothing, nothing
        if flag != DELETE_ROW:
            if not (self.recent_id and same(self.families.names[self.recent_id], family)):
                self.recent_id = self.families.find(family)
            if not self.recent_id:
                with gil:
                    raise UnknownFamily(Code.BAD_KEY, f"unknown column family {quote(bytes_of(family))}")
            check_key("qualifier", qualifier)
            if flag == DELETE_FAMILY and qualifier.size:
                with gil:
                    raise HypercellError(Code.BAD_KEY, FAMILY_DELETE_WITH_QUALIFIER.format(quote(bytes_of(qualifier))))
            cell.family, cell.order, cell.qualifier = self.recent_id, self.families.orders[self.recent_id], qualifier
        if flag == PUT and cell.order == BY_REVISION:
            cell.op = parse_counter(value, &amount)
            cell.value = slice_at(&amount, sizeof(amount))
        elif flag == PUT:
            if value.size > MAX_VALUE_BYTES:
                with gil:
                    raise HypercellError(Code.BAD_VALUE, f"a value has {value.size} bytes; the limit is 64 MiB")
            cell.value = value
        if self.packed.size + packed_size(&cell) > MAX_BATCH_BYTES:
            with gil:
                raise HypercellError(Code.LIMIT_EXCEEDED, "one call holds over 768 MiB of cells; send fewer at a time")
        append_cell(&self.packed, &cell)
        self.count += 1
        return 0


cdef int check_row(Slice row) except -1 nogil:
    if row.size == 0:
        with gil:
            raise HypercellError(Code.BAD_KEY, "the row key is empty")
    if row.size >= 2 and row.data[0] == 0xff and row.data[1] == 0xff:
        with gil:
            raise HypercellError(Code.BAD_KEY, "a row key may not start with 0xff 0xff")
    return check_key("row key", row)


cdef int check_key(const char* what, Slice key) except -1 nogil:
    if key.size > MAX_KEY_BYTES:
        with gil:
            raise HypercellError(Code.BAD_KEY, f"a {what.decode()} has {key.size} bytes; the limit is 64 KiB")
    if key.size and memchr(key.data, 0, key.size):
        with gil:
            raise HypercellError(Code.BAD_KEY, f"the {what.decode()} {quote(bytes_of(key))} contains a NUL")
    return 0


cdef int parse_counter(Slice text, int64_t* amount) except -1 nogil:
    """Read `[=][+|-]digits`, in decimal or after `0x` in hex, and return ADD or SET."""
    cdef const uint8_t* at = text.data
    cdef const uint8_t* end = at + text.size
    cdef uint64_t base = 10, digit, magnitude = 0, greatest = INT64_MAX
    cdef bint negative = False, too_large = False, valid
    cdef int op = ADD
    if text.size == 0:
        return op
    at = skip_spaces(at, end)
    if at < end and at[0] == c"=":
        op, at = SET, skip_spaces(at + 1, end)
    if at < end and (at[0] == c"+" or at[0] == c"-"):
        negative = at[0] == c"-"
        greatest += negative
        at += 1
    if end - at > 2 and at[0] == c"0" and at[1] | 0x20 == c"x":
        base, at = 16, at + 2
    valid = at < end
    while valid and at < end:
        digit = digit_value(at[0])
        valid = digit < base
        too_large |= magnitude > (greatest - digit) // base
        magnitude = magnitude * base + digit
        at += 1
    if not valid:
        with gil:
            raise SchemaMismatch(Code.BAD_KEY, f"a counter takes n, +n, -n or =n, not {quote(bytes_of(text))}")
    if too_large:
        with gil:
            raise SchemaMismatch(Code.BAD_KEY, f"a counter has 64 bits, and {quote(bytes_of(text))} does not fit")
    amount[0] = <int64_t>(0 - magnitude if negative else magnitude)
    return op


cdef inline const uint8_t* skip_spaces(const uint8_t* at, const uint8_t* end) noexcept nogil:
    while at < end and (at[0] == c" " or c"\t" <= at[0] <= c"\r"):
        at += 1
    return at


cdef inline uint64_t digit_value(uint8_t character) noexcept nogil:
    if c"0" <= character <= c"9":
        return character - c"0"
    return (character | 0x20) - c"a" + 10 if c"a" <= character | 0x20 <= c"f" else 255


def unpack(bytes packed, Families families not None):
    """Return (row, family, qualifier, value, timestamp, revision, flag) for each cell. Not for bulk paths."""
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    cells = []
    while take_cell(&rest, &cell):
        key = bytes_of(cell.row), bytes_of(families.names[cell.family]), bytes_of(cell.qualifier)
        cells.append((*key, bytes_of(cell.value), cell.timestamp, cell.revision, cell.op))
    return cells


def repack(bytes packed, Families old not None, Families new not None, bint skip_dropped=False, bint same_ids=False):
    """Convert cells that were packed for one schema to another.

    With `same_ids`, both are schemas of the same table, and the cells of a renamed family stay in that family.
    """
    cdef Packer out = Packer(new)
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    while take_cell(&rest, &cell):
        if cell.op != DELETE_ROW:
            name = bytes_of(old.names[cell.family])
            cell.family = new.ids.get(name, cell.family if same_ids and new.live[cell.family] else 0)
            if not cell.family or (cell.order == BY_REVISION) != (new.orders[cell.family] == BY_REVISION):
                if skip_dropped:
                    continue
                fate = "was added again with another COUNTER option" if cell.family else "was dropped or renamed"
                raise UnknownFamily(Code.BAD_KEY, f"the column family {quote(name)} {fate}")
            cell.order = new.orders[cell.family]
        append_cell(&out.packed, &cell)
    return out.take()
