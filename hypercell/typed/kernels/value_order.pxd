# Cassandra's order of the values of each type. An empty value comes before all others.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t

from hypercell.model.kernels.buffer cimport Slice, compare_slices, slice_at
from hypercell.typed.kernels.value_type cimport (
    BOOLEAN, DATE, DOUBLE, FLOAT, INT, SMALLINT, TEXT, TIME, TINYINT, ValueType, big32, big64,
)


cdef int compare_unranked(const ValueType* type, Slice a, Slice b) noexcept nogil


cdef inline bint has_rank(const ValueType* type) noexcept nogil:
    """Whether each value that is not empty can be ordered by one integer."""
    return 0 < type.width <= 8


cdef inline int64_t rank_of_float(uint64_t bits, uint64_t sign, uint64_t infinity, uint64_t nan) noexcept nogil:
    """-0.0 comes before 0.0. Every NaN is the same, and comes last."""
    if bits & (sign - 1) > infinity:
        return <int64_t>nan
    return ~<int64_t>(bits ^ sign) if bits & sign else <int64_t>bits


cdef inline int64_t rank(const ValueType* type, Slice value) noexcept nogil:
    """The type must pass `has_rank`, and the value must have its width."""
    if type.kind == INT:
        return <int32_t>big32(value.data)
    if type.kind == DOUBLE:
        return rank_of_float(big64(value.data), 1ULL << 63, 0x7ffULL << 52, 0xfffULL << 51)
    if type.kind == FLOAT:
        return rank_of_float(big32(value.data), 1ULL << 31, 0xffULL << 23, 0x1ffULL << 22)
    if type.kind == DATE:  # unsigned, as a time is
        return <int32_t>(big32(value.data) ^ 0x80000000U)
    if type.kind == TIME:
        return <int64_t>(big64(value.data) ^ (1ULL << 63))
    if type.kind == SMALLINT:
        return <int16_t>(value.data[0] << 8 | value.data[1])
    if type.kind == TINYINT:
        return <int8_t>value.data[0]
    if type.kind == BOOLEAN:
        return value.data[0] != 0
    return <int64_t>big64(value.data)


# UUIDs are ordered by these three numbers in turn.
cdef struct UuidRank:
    uint64_t version
    uint64_t high  # 60 bits: the time for version 1, and otherwise the first eight bytes without the version
    uint64_t low  # the last eight bytes, which a timeuuid compares as signed ones


cdef inline UuidRank rank_of_uuid(Slice value, bint is_timeuuid) noexcept nogil:
    cdef uint64_t first = big64(value.data), version = first >> 12 & 0xf, high
    if version == 1:
        high = (first & 0xfff) << 48 | (first >> 16 & 0xffff) << 32 | first >> 32
    else:
        high = first >> 16 << 12 | first & 0xfff
    return UuidRank(version, high, big64(value.data + 8) ^ (0x8080808080808080ULL if is_timeuuid else 0))


cdef inline Slice trim_varint(Slice value) noexcept nogil:
    """Leave out the leading bytes that only repeat the sign."""
    while value.size > 1 and value.data[0] == (0xff if value.data[1] & 0x80 else 0):
        value = slice_at(value.data + 1, value.size - 1)
    return value


cdef inline int compare_values(const ValueType* type, Slice a, Slice b) noexcept nogil:
    """Return less than, equal to or more than 0. Any bytes are safe, but only valid values have a meaningful order."""
    cdef int64_t x, y
    if type.kind == TEXT:
        return compare_slices(a, b)
    if has_rank(type) and a.size == type.width and b.size == type.width:
        x, y = rank(type, a), rank(type, b)
        return (x > y) - (x < y)
    return compare_unranked(type, a, b)
