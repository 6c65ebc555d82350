# The cells of one block of a cell store, decoded: the columns of its record batch, in one allocation.

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport malloc

from hypercell.model.kernels.buffer cimport Slice, copy_to, load64, slice_at
from hypercell.model.kernels.cell cimport Cell
from hypercell_rangeserver.engine.kernels.blockmessage cimport (
    FAMILIES, LZ4, NO_CODEC, OPS, ORDERS, PAIR_BYTES, PARTS, QUALIFIER_OFFSETS, QUALIFIERS, REVISIONS, ROW_OFFSETS,
    ROWS, TIMESTAMPS, VALUE_OFFSETS, VALUES, Message, parse_message,
)
from hypercell_rangeserver.engine.kernels.lz4 cimport GREATEST_RATIO, decompress


cdef struct Strings:
    const int32_t* offsets
    const uint8_t* data


cdef struct Columns:
    uint8_t* memory  # for its owner to free
    size_t memory_size
    int count
    Strings rows, qualifiers, values
    const uint8_t* families
    const int64_t* timestamps
    const int64_t* revisions
    const uint8_t* ops
    const uint8_t* orders


cdef struct Stored:  # one buffer, as the file has it
    Slice data
    size_t size  # once decoded
    bint is_compressed


cdef inline int decode_columns(Slice data, Columns* columns) except -1 nogil:
    """Return whether this is a valid block, with LZ4 or no codec. Any input is safe."""
    cdef Message message
    cdef Stored stored[PARTS]
    cdef Slice parts[PARTS]
    cdef size_t total = 1  # malloc may refuse 0
    cdef int part
    if not parse_message(data, &message) or message.codec not in (NO_CODEC, LZ4):
        return False
    for part in range(PARTS):
        if not find_part(&message, data.data + message.buffers_at + part * PAIR_BYTES, &stored[part]):
            return False
        total += aligned(stored[part].size)
    cdef uint8_t* out = <uint8_t*>malloc(total)
    if out == NULL:
        with gil:
            raise MemoryError()
    columns.memory, columns.memory_size = out, total
    for part in range(PARTS):
        if not stored[part].is_compressed:
            copy_to(out, stored[part].data)
        elif not decompress(stored[part].data, out, stored[part].size):
            return False
        parts[part] = slice_at(out, stored[part].size)
        out += aligned(stored[part].size)
    return take_parts(columns, parts, load64(data.data + message.count_at))


cdef inline size_t aligned(size_t size) noexcept nogil:
    return (size + 7) & ~<size_t>7


cdef inline bint find_part(const Message* message, const uint8_t* entry, Stored* stored) noexcept nogil:
    cdef uint64_t offset = load64(entry), size = load64(entry + 8)
    if offset > message.body.size or size > message.body.size - offset:
        return False
    stored.data, stored.size, stored.is_compressed = slice_at(message.body.data + offset, size), size, False
    if message.codec == NO_CODEC or size == 0:
        return True
    if size < 8:
        return False
    cdef int64_t declared = load64(stored.data.data)
    stored.data, stored.is_compressed = slice_at(stored.data.data + 8, size - 8), declared != -1
    stored.size = <size_t>declared if stored.is_compressed else size - 8
    return stored.size <= GREATEST_RATIO * size


cdef inline bint take_parts(Columns* columns, const Slice* parts, uint64_t count) noexcept nogil:
    cdef size_t bytes_for = min(parts[FAMILIES].size, parts[OPS].size, parts[ORDERS].size)
    cdef size_t words_for = min(parts[TIMESTAMPS].size, parts[REVISIONS].size) // 8
    if not 0 < count <= min(bytes_for, words_for, <size_t>INT32_MAX):
        return False
    columns.count = count
    columns.families, columns.ops, columns.orders = parts[FAMILIES].data, parts[OPS].data, parts[ORDERS].data
    columns.timestamps = <const int64_t*>parts[TIMESTAMPS].data
    columns.revisions = <const int64_t*>parts[REVISIONS].data
    return (
        take_strings(&columns.rows, parts[ROW_OFFSETS], parts[ROWS], count)
        and take_strings(&columns.qualifiers, parts[QUALIFIER_OFFSETS], parts[QUALIFIERS], count)
        and take_strings(&columns.values, parts[VALUE_OFFSETS], parts[VALUES], count)
    )


cdef inline bint take_strings(Strings* strings, Slice offsets, Slice data, size_t count) noexcept nogil:
    cdef const int32_t* ends = <const int32_t*>offsets.data
    cdef size_t at
    if offsets.size // 4 <= count:
        return False
    for at in range(count):
        if ends[at + 1] < ends[at]:
            return False
    strings[0] = Strings(ends, data.data)
    return ends[0] >= 0 and <size_t>ends[count] <= data.size


cdef inline Slice string_at(Strings strings, int at) noexcept nogil:
    return slice_at(strings.data + strings.offsets[at], strings.offsets[at + 1] - strings.offsets[at])


cdef inline void view_column(const Columns* columns, int at, Cell* cell) noexcept nogil:
    cell.row, cell.qualifier = string_at(columns.rows, at), string_at(columns.qualifiers, at)
    cell.family, cell.op = columns.families[at], columns.ops[at]


cdef inline void view_at(const Columns* columns, int at, Cell* cell) noexcept nogil:
    view_column(columns, at, cell)
    cell.value, cell.order = string_at(columns.values, at), columns.orders[at]
    cell.timestamp, cell.revision = columns.timestamps[at], columns.revisions[at]
