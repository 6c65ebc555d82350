# Where things lie in a block, which is one record batch message of Arrow's IPC format:
#
#   u32 0xffffffff | u32 size of the metadata | metadata, a FlatBuffer (Arrow's Message.fbs) | body
#
# The metadata gives the number of cells, and the place in the body of each buffer of each column. With a codec,
# a buffer that is not empty starts with an i64: its size before compression, or -1 if it was left as it was.

from libc.stdint cimport int32_t, int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Slice, load16, load32, load64, slice_at


cdef enum:  # the buffers of a block, in order; the numbers between them are validity bitmaps, and empty
    ROW_OFFSETS = 1
    ROWS = 2
    FAMILIES = 4
    QUALIFIER_OFFSETS = 6
    QUALIFIERS = 7
    TIMESTAMPS = 9
    VALUE_OFFSETS = 11
    VALUES = 12
    REVISIONS = 14
    OPS = 16
    ORDERS = 18
    PARTS = 19


cdef enum:
    COLUMNS = 8
    PAIR_BYTES = 16  # two i64: a column's length and its nulls, or a buffer's offset and size
    RECORD_BATCH = 3  # among the kinds of message


cdef enum:  # codecs
    NO_CODEC = 256  # not one of Arrow's
    LZ4 = 0
    ZSTD = 1


cdef struct Message:
    Slice body
    int codec
    size_t body_size_at, count_at, columns_at, buffers_at  # from the start of the message


cdef inline bint parse_message(Slice data, Message* message) noexcept nogil:
    """Return whether `data` starts with a whole block. Any input is safe."""
    if data.size < 12 or load32(data.data) != 0xffffffffU or load32(data.data + 4) > data.size - 8:
        return False
    cdef Slice head = slice_at(data.data, 8 + <size_t>load32(data.data + 4))
    cdef size_t root = follow(head, 8), kind = field(head, root, 1, 1)
    cdef size_t batch = follow(head, field(head, root, 2, 4))
    cdef size_t compression = follow(head, field(head, batch, 3, 4)), codec = field(head, compression, 0, 1)
    message.body_size_at, message.count_at = field(head, root, 3, 8), field(head, batch, 0, 8)
    message.columns_at = pairs(head, follow(head, field(head, batch, 1, 4)), COLUMNS)
    message.buffers_at = pairs(head, follow(head, field(head, batch, 2, 4)), PARTS)
    message.codec = NO_CODEC
    if compression:
        message.codec = head.data[codec] if codec else 0  # a field that is absent has its default
    if not (kind and message.body_size_at and message.count_at and message.columns_at and message.buffers_at):
        return False
    message.body = slice_at(head.data + head.size, load64(head.data + message.body_size_at))
    return head.data[kind] == RECORD_BATCH and message.body.size <= data.size - head.size


# Each of these takes and gives places in `head`, with 0 for something that is absent or out of bounds.

cdef inline size_t follow(Slice head, size_t pointer) noexcept nogil:
    if not pointer or pointer + 4 > head.size:
        return 0
    cdef size_t target = pointer + load32(head.data + pointer)
    return target if target + 4 <= head.size else 0


cdef inline size_t field(Slice head, size_t table, size_t number, size_t size) noexcept nogil:
    cdef int64_t layout = <int64_t>table - <int32_t>load32(head.data + table)
    cdef size_t entry = 4 + 2 * number
    if not table or layout < 0 or layout + entry + 2 > head.size or entry >= load16(head.data + layout):
        return 0
    cdef size_t offset = load16(head.data + layout + entry)
    return table + offset if offset and table + offset + size <= head.size else 0


cdef inline size_t pairs(Slice head, size_t vector, size_t count) noexcept nogil:
    cdef const uint8_t* length = head.data + vector
    return vector + 4 if vector and load32(length) == count and vector + 4 + count * PAIR_BYTES <= head.size else 0
