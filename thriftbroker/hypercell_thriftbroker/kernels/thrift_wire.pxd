# Thrift's binary protocol. Integers are big-endian.
#
#   struct = (u8 type | i16 field id | value)* | u8 0
#   string = i32 size | bytes
#   list   = u8 element type | i32 count | value*                 a set is the same
#   map    = u8 key type | u8 value type | i32 count | (key | value)*
#
# `take_*` read from the front of a Slice, check every length, and raise ValueError on bad bytes.
# `put_*` write where the caller has made room, and return where they stopped.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Slice, copy_to, slice_at


cdef extern from * nogil:
    uint16_t swap16 "__builtin_bswap16"(uint16_t)
    uint32_t swap32 "__builtin_bswap32"(uint32_t)
    uint64_t swap64 "__builtin_bswap64"(uint64_t)


cdef enum WireType:
    STOP = 0
    BOOL = 2
    BYTE = 3
    DOUBLE = 4
    I16 = 6
    I32 = 8
    I64 = 10
    STRING = 11
    STRUCT = 12
    MAP = 13
    SET = 14
    LIST = 15


cdef enum:
    MAX_NESTING = 64  # hypercell.model.limits.MAX_NESTING; a call's arguments are the first level


cdef inline int malformed(const char* problem) except -1 with gil:
    raise ValueError(f"malformed Thrift message: {problem.decode()}")


cdef inline const uint8_t* take(Slice* rest, size_t size) except NULL nogil:
    if size > rest.size:
        malformed("it ends early")
    rest.data += size
    rest.size -= size
    return rest.data - size


cdef inline int take_byte(Slice* rest) except -1 nogil:
    return take(rest, 1)[0]


cdef inline int32_t take_i32(Slice* rest) except? -1 nogil:
    cdef uint32_t number
    memcpy(&number, take(rest, 4), 4)
    return <int32_t>swap32(number)


cdef inline int64_t take_i64(Slice* rest) except? -1 nogil:
    cdef uint64_t number
    memcpy(&number, take(rest, 8), 8)
    return <int64_t>swap64(number)


cdef inline int32_t take_count(Slice* rest) except -1 nogil:
    """Take the size of a string or a container. Each element has a byte at least."""
    cdef int32_t count = take_i32(rest)
    if count < 0 or <size_t>count > rest.size:
        malformed("a length is negative, or runs past the end")
    return count


cdef inline int take_string(Slice* rest, Slice* text) except -1 nogil:
    text.size = take_count(rest)
    text.data = take(rest, text.size)
    return 0


cdef inline int take_field(Slice* rest, int* field) except -1 nogil:
    """Take a field's header, and return its type. That is STOP, which is false, at the end of the struct."""
    cdef int kind = take_byte(rest)
    cdef const uint8_t* number
    if kind != STOP:
        number = take(rest, 2)
        field[0] = <int16_t>(number[0] << 8 | number[1])
    return kind


cdef inline int skip(Slice* rest, int kind, int level) except -1 nogil:
    """Pass over a value that lies inside `level` structs and containers."""
    if kind == STRING:
        take(rest, take_count(rest))
    elif kind == I32:
        take(rest, 4)
    elif kind == I64 or kind == DOUBLE:
        take(rest, 8)
    elif kind == BOOL or kind == BYTE:
        take(rest, 1)
    elif kind == I16:
        take(rest, 2)
    elif STRUCT <= kind <= LIST:
        skip_members(rest, kind, level + 1)
    else:
        malformed("a type is unknown")
    return 0


cdef inline int skip_members(Slice* rest, int kind, int level) except -1 nogil:
    cdef int key = STOP, member
    if level > MAX_NESTING:
        malformed("it is nested too deeply")
    if kind == STRUCT:
        return skip_fields(rest, level)
    if kind == MAP:
        key = take_byte(rest)
    member = take_byte(rest)
    for _ in range(take_count(rest)):
        if kind == MAP:
            skip(rest, key, level)
        skip(rest, member, level)
    return 0


cdef inline int skip_fields(Slice* rest, int level) except -1 nogil:
    """Cells are mostly strings, so those are passed with the place kept in registers."""
    cdef Slice here = rest[0]
    cdef int field = 0, kind = take_field(&here, &field)
    while kind:
        if kind == STRING:
            take(&here, take_count(&here))
        else:
            rest[0] = here
            skip(rest, kind, level)
            here = rest[0]
        kind = take_field(&here, &field)
    rest[0] = here
    return 0


cdef inline uint8_t* put_byte(uint8_t* out, uint8_t number) noexcept nogil:
    out[0] = number
    return out + 1


cdef inline uint8_t* put_i32(uint8_t* out, uint32_t number) noexcept nogil:
    number = swap32(number)
    return copy_to(out, slice_at(&number, 4))


cdef inline uint8_t* put_i64(uint8_t* out, uint64_t number) noexcept nogil:
    number = swap64(number)
    return copy_to(out, slice_at(&number, 8))


cdef inline uint8_t* put_string(uint8_t* out, Slice text) noexcept nogil:
    return copy_to(put_i32(out, text.size), text)


cdef inline uint8_t* put_field(uint8_t* out, uint8_t kind, uint8_t field) noexcept nogil:
    out[0], out[1], out[2] = kind, 0, field
    return out + 3
