"""Compares serialized values in Cassandra's order."""

from hypercell.model.kernels.buffer cimport load32, slice_of
from hypercell.typed.kernels.decimal_digits cimport compare_digits, is_decimal
from hypercell.typed.kernels.value_type cimport (
    DECIMAL, END, LIST, MALFORMED, NULL_PART, PART, TIMEUUID, UUID, VARINT, CompiledType, PartReader, Step, has_fields,
    next_part, open_parts,
)


def compare(CompiledType type not None, bytes a, bytes b):
    """Return -1, 0 or 1."""
    cdef int order = compare_values(&type.root, slice_of(a), slice_of(b))
    return (order > 0) - (order < 0)


cdef int compare_unranked(const ValueType* type, Slice a, Slice b) noexcept nogil:
    if a.size and b.size:
        if type.kind >= LIST:
            return compare_parts(type, a, b)
        if type.kind == VARINT:
            return compare_varints(a, b)
        if type.kind == DECIMAL and is_decimal(a) and is_decimal(b):
            if load32(a.data) != load32(b.data):
                return compare_digits(a, b)
            return compare_varints(slice_at(a.data + 4, a.size - 4), slice_at(b.data + 4, b.size - 4))
        if (type.kind == UUID or type.kind == TIMEUUID) and a.size == 16 and b.size == 16:
            return compare_uuids(rank_of_uuid(a, type.kind == TIMEUUID), rank_of_uuid(b, type.kind == TIMEUUID))
    return compare_slices(a, b)


cdef inline int compare_uuids(UuidRank a, UuidRank b) noexcept nogil:
    cdef uint64_t x = a.version << 60 | a.high, y = b.version << 60 | b.high
    if x == y:
        x, y = a.low, b.low
    return (x > y) - (x < y)


cdef int compare_varints(Slice a, Slice b) noexcept nogil:
    cdef int sign = -1 if a.data[0] & 0x80 else 1
    if (a.data[0] ^ b.data[0]) & 0x80:
        return sign
    a, b = trim_varint(a), trim_varint(b)
    if a.size != b.size:
        return sign if a.size > b.size else -sign
    return compare_slices(a, b)


cdef int compare_parts(const ValueType* type, Slice a, Slice b) noexcept nogil:
    """Part by part. A null field comes first, and equals one that was left out."""
    cdef PartReader left, right
    cdef Slice x, y
    cdef Step first, second
    cdef int order = 0
    if not (open_parts(&left, type, a) and open_parts(&right, type, b)):
        return compare_slices(a, b)
    while order == 0:
        first, second = next_part(&left, &x), next_part(&right, &y)
        if first == MALFORMED or second == MALFORMED or (first == END and second == END):
            break
        if first == PART and second == PART:
            order = compare_values(left.type, x, y)
        elif has_fields(type) or (first == NULL_PART and second == NULL_PART):
            order = (first == PART) - (second == PART)
        else:
            return 1 if first == PART or second == END else -1
    return order
