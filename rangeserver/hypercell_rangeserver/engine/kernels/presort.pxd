# Walks a batch of packed cells roughly in the order of its rows. The cells of one row keep their order.
#
# A cell cache that takes a batch in this order goes through its tree from left to right, and lays the records
# down so that a scan reads a few streams of memory, and not a page for each cell.

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from hypercell.model.kernels.buffer cimport Slice, slice_at
from hypercell.model.kernels.cell cimport Cell, Header, take_cell


cdef enum:
    LEAST_SORTED_BYTES = 16384
    PREFIX_BYTES = 16  # of a row; no later byte has a say
    DIGITS = 4  # the first bytes in which the batch's rows differ, by which they are sorted


cdef struct Stretch:  # neighbouring cells whose rows have the same prefix
    uint8_t prefix[PREFIX_BYTES]
    uint32_t start, size


cdef struct Place:
    uint8_t digits[DIGITS]
    uint32_t stretch


cdef struct Presort:
    const uint8_t* packed
    Slice rest  # of the stretch at hand; or of the whole batch, if that is taken as it is
    Stretch* stretches
    Place* places
    size_t count, taken


cdef inline int start_presort(Presort* walk, Slice packed) except -1:
    """`end_presort` must follow, even if this fails."""
    memset(walk, 0, sizeof(Presort))
    walk.packed, walk.rest = packed.data, packed
    if not LEAST_SORTED_BYTES <= packed.size <= UINT32_MAX:
        return 0
    walk.stretches = <Stretch*>malloc((packed.size // sizeof(Header) + 1) * sizeof(Stretch))
    if walk.stretches == NULL:
        raise MemoryError()
    cdef size_t count = find_stretches(packed, walk.stretches)
    if ascend(walk.stretches, count):
        return 0
    walk.places = <Place*>malloc(2 * count * sizeof(Place))
    if walk.places == NULL:
        raise MemoryError()
    pick_digits(walk.stretches, walk.places, count)
    sort_places(walk.places, walk.places + count, count)
    walk.count, walk.rest.size = count, 0
    return 0


cdef inline int next_presorted(Presort* walk, Cell* cell) except -1:
    """Take the next cell. Return 0 if there is none."""
    cdef const Stretch* stretch
    if walk.rest.size == 0 and walk.taken < walk.count:
        stretch = &walk.stretches[walk.places[walk.taken].stretch]
        walk.rest, walk.taken = slice_at(walk.packed + stretch.start, stretch.size), walk.taken + 1
    return take_cell(&walk.rest, cell)


cdef inline void end_presort(Presort* walk) noexcept:
    free(walk.stretches)
    free(walk.places)


cdef inline Py_ssize_t find_stretches(Slice packed, Stretch* stretches) except -1:
    cdef Slice rest = packed
    cdef Py_ssize_t count = 0
    cdef size_t start = 0, end
    cdef Stretch* new
    cdef Cell cell
    while take_cell(&rest, &cell):
        new, end = &stretches[count], packed.size - rest.size
        if cell.row.size >= PREFIX_BYTES:
            memcpy(new.prefix, cell.row.data, PREFIX_BYTES)
        else:
            memset(new.prefix, 0, PREFIX_BYTES)
            memcpy(new.prefix, cell.row.data, cell.row.size)
        if count == 0 or memcmp(new.prefix, stretches[count - 1].prefix, PREFIX_BYTES):
            new.start, count = start, count + 1
        stretches[count - 1].size, start = end - stretches[count - 1].start, end
    return count


cdef inline bint ascend(const Stretch* stretches, size_t count) noexcept:
    cdef size_t at
    for at in range(1, count):
        if memcmp(stretches[at - 1].prefix, stretches[at].prefix, PREFIX_BYTES) > 0:
            return False
    return True


cdef inline void pick_digits(const Stretch* stretches, Place* places, size_t count) noexcept:
    cdef uint8_t differences[PREFIX_BYTES]
    cdef int offsets[DIGITS]
    cdef int offset, digit = 0
    cdef size_t at
    memset(differences, 0, PREFIX_BYTES)
    memset(offsets, 0, sizeof(offsets))
    for at in range(count):
        for offset in range(PREFIX_BYTES):
            differences[offset] |= stretches[at].prefix[offset] ^ stretches[0].prefix[offset]
    for offset in range(PREFIX_BYTES):
        if differences[offset] and digit < DIGITS:
            offsets[digit], digit = offset, digit + 1
    for at in range(count):
        places[at].stretch = at
        for digit in range(DIGITS):
            places[at].digits[digit] = stretches[at].prefix[offsets[digit]]


cdef inline void sort_places(Place* places, Place* spare, size_t count) noexcept:
    """A radix sort, which is stable. After an even number of passes, the result is back in `places`."""
    cdef uint32_t starts[256]
    cdef uint32_t total
    cdef int digit, value
    cdef size_t at
    for digit in range(DIGITS - 1, -1, -1):
        memset(starts, 0, sizeof(starts))
        for at in range(count):
            starts[places[at].digits[digit]] += 1
        total = 0
        for value in range(256):
            starts[value], total = total, total + starts[value]
        for at in range(count):
            value = places[at].digits[digit]
            spare[starts[value]] = places[at]
            starts[value] += 1
        places, spare = spare, places
