# The stored form of typed rows. They are cells (`cell.pxd`) of family 1, whose row is the partition's row key.
#
#   op              qualifier                                              value
#   ROW_FRAGMENT    the row's key: 01 02 for the static row,               atoms
#                   or else 03 | the clustering key
#   ELEMENT         the row's key | column id | the element's key          atoms of that column
#   RANGE_DELETION  02 | the bound where it ends                           sized bound where it starts | tombstones
#
# So a partition has its static row, then its range deletions, then its rows. Each row is followed by the elements of
# its collections and user types that are not frozen. A bound is 03 | a bound of `clustering_key.pxd`, or 03 or 04
# alone. A column id is an integer of `key_bytes.pxd`. An element's key is that of its value (`value_key.pxd`) in a set
# or a map, an integer for a field, and two integers in a list: when it was added, and its place among those added then.
#
# In a cell store, a partition's range deletions do not overlap. If it has any, they run from 03 to 04 without a gap,
# and those between the real ones have no tombstones.
#
# An *atom* is one value or one tombstone of one column. With the pieces of `varint.pxd`, it is:
#
#   16 x column id + 8 if it has a spelling + 4 if it has a stamp + its `AtomKind` | stamp | spelling | sized value
#
# Only a VALUE has the last two. Column 0 is the row itself: its value is the row's liveness, and its tombstone deletes
# the row, or in the static row the partition. The tombstone of a collection or a user type deletes all its elements.
#
# A *stamp* holds for its atom and those after it. It is three numbers: by how much the timestamp is less than the
# cell's; by how much the second of arrival is less than that of the cell's revision; and the expiry, which is 0 for
# never, 2n + 1 for n seconds after arrival, or 2n + 2 for the second n. Before the first stamp, all three are 0.
#
# A *spelling* is there if a key does not give its values back exactly, as with the decimal 1.50. It is sized, and holds
# each clustering value and then the element's key as i32 size | bytes.
#
# Atoms that are too large for one cell are stored as several with the same key. Each has a block to itself, and
# IN_PIECES as its `order`. The op is also the version: a changed layout gets a new one.

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, copy_to, extend, slice_at
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.varint cimport (
    MAX_NUMBER_SIZE, Unpacker, give_up, null_slice, store_number, take_at_most, take_sized, unpack,
)


cdef extern from *:
    """
    #define NEVER INT64_MAX
    #define MAX_SECONDS (1LL << 40)
    #define NS_PER_SECOND 1000000000LL
    """
    const int64_t NEVER
    const int64_t MAX_SECONDS  # in a stamp, which keeps sums of them from overflowing
    const int64_t NS_PER_SECOND


cdef enum:
    ROWS_FAMILY = 1
    IN_PIECES = 1


cdef enum:  # ops
    ROW_FRAGMENT = 16
    ELEMENT = 17
    RANGE_DELETION = 18


cdef enum:  # the first byte of a qualifier
    STATIC_SECTION = 1
    DELETIONS_SECTION = 2
    ROWS_SECTION = 3


cdef enum AtomKind:
    VALUE = 0
    TOMBSTONE = 1
    EXPIRED = 2  # a value without its bytes, which still beats late writes


cdef enum:
    HAS_STAMP = 4
    HAS_SPELLING = 8
    COLUMN_SHIFT = 4


cdef struct Stamp:
    int64_t timestamp  # microseconds
    int64_t arrived  # the second at which the range server took it
    int64_t expires  # the first second at which it is gone


cdef struct Atom:
    uint32_t column
    AtomKind kind
    Stamp stamp
    Slice value
    Slice spelling  # or null


cdef struct Fragment:  # the value of a cell, with what its stamps are relative to
    Slice atoms
    int64_t timestamp  # no atom's is greater
    int64_t revision


cdef struct FragmentReader:
    Unpacker packed
    Stamp base, stamp


cdef struct FragmentWriter:
    Buffer* out
    Stamp base, stamp
    bint fixes_expiry  # so that it does not move when the range server sets the revision


cdef inline Slice static_key() noexcept nogil:
    return slice_at(<const char*>b"\x01\x02", 2)


cdef inline Slice first_bound() noexcept nogil:
    return slice_at(<const char*>b"\x03", 1)


cdef inline Slice last_bound() noexcept nogil:
    return slice_at(<const char*>b"\x04", 1)


cdef inline int section_of(Slice qualifier) noexcept nogil:
    return qualifier.data[0] if qualifier.size else 0


cdef inline Slice without_section(Slice qualifier) noexcept nogil:
    return slice_at(qualifier.data + 1, qualifier.size - 1) if qualifier.size else qualifier


cdef inline Atom new_atom(uint32_t column, AtomKind kind, int64_t timestamp, int64_t arrived) noexcept nogil:
    cdef Atom atom
    atom.column, atom.kind, atom.value, atom.spelling = column, kind, null_slice(), null_slice()
    atom.stamp = Stamp(timestamp, arrived, NEVER)
    return atom


cdef inline Fragment new_fragment(Slice atoms, int64_t timestamp, int64_t revision) noexcept nogil:
    cdef Fragment fragment
    fragment.atoms, fragment.timestamp, fragment.revision = atoms, timestamp, revision
    return fragment


cdef inline Fragment fragment_of(const Cell* cell) noexcept nogil:
    return new_fragment(cell.value, cell.timestamp, cell.revision)


cdef inline Cell typed_cell(uint8_t op, Slice row, Slice qualifier, Fragment fragment) noexcept nogil:
    cdef Cell cell
    cell.op, cell.order, cell.family, cell.row, cell.qualifier = op, 0, ROWS_FAMILY, row, qualifier
    cell.value, cell.timestamp, cell.revision = fragment.atoms, fragment.timestamp, fragment.revision
    return cell


cdef inline Stamp base_stamp(int64_t timestamp, int64_t revision) noexcept nogil:
    return Stamp(timestamp, revision // NS_PER_SECOND, NEVER)


cdef inline FragmentReader read_fragment(const Fragment* fragment) noexcept nogil:
    cdef FragmentReader reader
    reader.packed = unpack(fragment.atoms)
    reader.base = reader.stamp = base_stamp(fragment.timestamp, fragment.revision)
    return reader


cdef inline int next_atom(FragmentReader* reader, Atom* atom) except -1 nogil:
    """Return 0 if there is none. Any bytes are safe."""
    cdef Unpacker* packed = &reader.packed
    if packed.at == packed.end:
        return 0
    cdef uint64_t tag = take_at_most(packed, 0xffffffffU)
    if tag & HAS_STAMP:
        take_stamp(reader)
    atom.column, atom.kind, atom.stamp = tag >> COLUMN_SHIFT, <AtomKind>(tag & 3), reader.stamp
    atom.spelling = atom.value = null_slice()
    if atom.kind == VALUE:
        if tag & HAS_SPELLING:
            atom.spelling = take_sized(packed)
        atom.value = take_sized(packed)
    elif atom.kind > EXPIRED:
        give_up(packed)
    if packed.damaged:
        with gil:
            raise ValueError("a fragment of a row is not valid")
    return 1


cdef inline void take_stamp(FragmentReader* reader) noexcept nogil:
    cdef uint64_t base = reader.base.timestamp
    reader.stamp.timestamp = <int64_t>(base - take_at_most(&reader.packed, base - <uint64_t>INT64_MIN))
    reader.stamp.arrived = reader.base.arrived - <int64_t>take_at_most(&reader.packed, MAX_SECONDS)
    cdef int64_t expiry = take_at_most(&reader.packed, 2 * MAX_SECONDS)
    if expiry & 1:
        reader.stamp.expires = reader.stamp.arrived + expiry // 2
    else:
        reader.stamp.expires = expiry // 2 - 1 if expiry else INT64_MAX


cdef inline int64_t greatest_timestamp(const Atom* atoms, size_t count) noexcept nogil:
    cdef int64_t greatest = INT64_MIN
    cdef size_t at
    for at in range(count):
        greatest = max(greatest, atoms[at].stamp.timestamp)
    return greatest


cdef inline int encode_atoms(Buffer* out, const Atom* atoms, size_t count, Fragment* fragment) except -1 nogil:
    """Fill in a fragment that has its revision. Its bytes take the place of what was in `out`."""
    cdef FragmentWriter writer = write_fragment(out, greatest_timestamp(atoms, count), fragment.revision)
    cdef size_t at
    out.size = 0
    for at in range(count):
        put_atom(&writer, &atoms[at])
    fragment.atoms, fragment.timestamp = slice_at(out.data, out.size), writer.base.timestamp
    return 0


cdef inline FragmentWriter write_fragment(Buffer* out, int64_t timestamp, int64_t revision) noexcept nogil:
    """No atom may have a later timestamp, or have arrived after the revision."""
    cdef FragmentWriter writer
    writer.out, writer.fixes_expiry = out, False
    writer.base = writer.stamp = base_stamp(timestamp, revision)
    return writer


cdef inline int put_atom(FragmentWriter* writer, const Atom* atom) except -1 nogil:
    cdef const Stamp* stamp = &atom.stamp
    cdef uint8_t* out = extend(writer.out, 6 * MAX_NUMBER_SIZE + atom.spelling.size + atom.value.size)
    cdef bint has_spelling = atom.kind == VALUE and atom.spelling.data != NULL
    cdef bint has_stamp = (
        stamp.timestamp != writer.stamp.timestamp or stamp.arrived != writer.stamp.arrived
        or stamp.expires != writer.stamp.expires
    )
    cdef uint64_t flags = has_spelling * HAS_SPELLING | has_stamp * HAS_STAMP | atom.kind
    out = store_number(out, <uint64_t>atom.column << COLUMN_SHIFT | flags)
    if has_stamp:
        out = store_number(out, <uint64_t>writer.base.timestamp - <uint64_t>stamp.timestamp)
        out = store_number(out, writer.base.arrived - stamp.arrived)
        out = store_number(out, expiry_code(stamp, writer.fixes_expiry))
        writer.stamp = stamp[0]
    if has_spelling:
        out = copy_to(store_number(out, atom.spelling.size), atom.spelling)
    if atom.kind == VALUE:
        out = copy_to(store_number(out, atom.value.size), atom.value)
    writer.out.size = out - writer.out.data
    return 0


cdef inline uint64_t expiry_code(const Stamp* stamp, bint is_fixed) noexcept nogil:
    if stamp.expires == NEVER:
        return 0
    if is_fixed or stamp.expires < stamp.arrived:
        return 2 * max(stamp.expires, 0) + 2
    return 2 * (stamp.expires - stamp.arrived) + 1
