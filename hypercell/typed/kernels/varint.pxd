# The pieces of which typed rows, and the requests about them, are packed.
#
#   number    seven bits to a byte, the least first; the top bit says that more follow
#   sized     its size as a number | its bytes
#   optional  0 for null, or its size + 1 as a number | its bytes
#
# In memory, null is a slice whose `data` is NULL.

from libc.stdint cimport uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, extend, slice_at


cdef enum:
    MAX_NUMBER_SIZE = 10


# Reading never fails. Past the end it gives zeros and empty slices, and the caller tests `damaged` once.
cdef struct Unpacker:
    const uint8_t* at
    const uint8_t* end
    bint damaged


cdef inline Slice null_slice() noexcept nogil:
    return slice_at(NULL, 0)


cdef inline Slice not_null(Slice text) noexcept nogil:
    """An empty buffer has no address, and would pass for null."""
    return text if text.data else slice_at(<const char*>b"", 0)


cdef inline Unpacker unpack(Slice packed) noexcept nogil:
    packed = not_null(packed)
    return Unpacker(packed.data, packed.data + packed.size, False)


cdef inline Slice rest_of(const Unpacker* packed) noexcept nogil:
    return slice_at(packed.at, packed.end - packed.at)


cdef inline void give_up(Unpacker* packed) noexcept nogil:
    packed.at, packed.damaged = packed.end, True


cdef inline uint64_t take_number(Unpacker* packed) noexcept nogil:
    cdef uint64_t number = 0
    cdef int shift = 0
    cdef uint8_t byte
    while packed.at < packed.end and shift < 64:
        byte = packed.at[0]
        packed.at += 1
        number |= <uint64_t>(byte & 0x7f) << shift
        if byte < 0x80:
            return number
        shift += 7
    give_up(packed)
    return 0


cdef inline uint64_t take_at_most(Unpacker* packed, uint64_t most) noexcept nogil:
    cdef uint64_t number = take_number(packed)
    if number <= most:
        return number
    give_up(packed)
    return 0


cdef inline size_t take_count(Unpacker* packed) noexcept nogil:
    """Of things that follow, each of which takes a byte or more."""
    return take_at_most(packed, packed.end - packed.at)


cdef inline Slice take_slice(Unpacker* packed, uint64_t size) noexcept nogil:
    if size > <uint64_t>(packed.end - packed.at):
        give_up(packed)
        size = 0
    packed.at += size
    return slice_at(packed.at - size, size)


cdef inline Slice take_sized(Unpacker* packed) noexcept nogil:
    return take_slice(packed, take_number(packed))


cdef inline Slice take_optional(Unpacker* packed) noexcept nogil:
    cdef uint64_t size = take_number(packed)
    return take_slice(packed, size - 1) if size else null_slice()


cdef inline uint8_t* store_number(uint8_t* out, uint64_t number) noexcept nogil:
    while number >= 0x80:
        out[0] = <uint8_t>number | 0x80
        out += 1
        number >>= 7
    out[0] = <uint8_t>number
    return out + 1


cdef inline int put_number(Buffer* out, uint64_t number) except -1 nogil:
    cdef uint8_t* end = store_number(extend(out, MAX_NUMBER_SIZE), number)
    out.size = end - out.data
    return 0


cdef inline int put_sized(Buffer* out, Slice text) except -1 nogil:
    put_number(out, text.size)
    return append(out, text)


cdef inline int put_optional(Buffer* out, Slice text) except -1 nogil:
    put_number(out, text.size + 1 if text.data else 0)
    return append(out, text)
