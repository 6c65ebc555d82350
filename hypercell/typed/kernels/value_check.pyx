"""Validates serialized values, and puts their sets and maps in order.

The rules are Cassandra's, except that it lets through some values that it or its drivers then cannot read: text that is
not strict UTF-8, and a decimal without digits. Values and numbers also have a limit on their size.
"""

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport append, extend, load64, release, slice_at, slice_of, take_bytes
from hypercell.typed.kernels.decimal_digits cimport NUMBER_BYTES
from hypercell.typed.kernels.value_order cimport compare_values
from hypercell.typed.kernels.value_type cimport (
    ASCII, DATE, DECIMAL, DURATION, END, INET, LIST, MALFORMED, MAP, NULL_PART, SET, SMALLINT, TEXT, TIME, TINYINT,
    VARINT, CompiledType, PartReader, Step, begin_part, big32, end_part, has_fields, is_collection, next_part,
    open_parts, put_null_part, set_count, take_vint,
)

from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_VALUE_BYTES

cdef size_t VALUE_BYTES = MAX_VALUE_BYTES


def validate(CompiledType type not None, bytes value):
    """Return the value with every set and map in it sorted and without repeats, or raise BAD_VALUE.

    Of equal elements or keys the first is kept, and for a repeated key the last value.
    """
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    if not check_value(&type.root, slice_of(value)):
        return value
    try:
        append_normalised(&out, &type.root, slice_of(value))
        return take_bytes(&out)
    finally:
        release(&out)


cdef int refuse(const ValueType* type, const char* cause, size_t number=0) except -1 with gil:
    raise HypercellError(Code.BAD_VALUE, f"invalid {list(Kind)[type.kind]} value: {cause.decode().format(number)}")


cdef int check_in_full(const ValueType* type, Slice value) except -1 nogil:
    cdef size_t valid
    if value.size > VALUE_BYTES:
        refuse(type, "it is longer than the limit of {} bytes", VALUE_BYTES)
    if type.kind == TEXT or type.kind == ASCII:
        valid = utf8_prefix(value) if type.kind == TEXT else skip_ascii(value, 0)
        if valid < value.size:
            refuse(type, "the byte at offset {} starts no character", valid)
    elif type.kind >= LIST:
        return check_parts(type, value)
    elif type.kind == DURATION:
        check_duration(type, value)
    elif value.size == 0:
        if type.kind in (DATE, SMALLINT, TIME, TINYINT):  # the types that came after empty values were given up
            refuse(type, "it cannot be empty")
    elif type.width and value.size != type.width:
        refuse(type, "its length must be {}", type.width)
    elif type.kind == TIMEUUID and value.data[6] >> 4 != 1:
        refuse(type, "its version is {}, not 1", value.data[6] >> 4)
    elif type.kind == INET and value.size != 4 and value.size != 16:
        refuse(type, "it has {} bytes, not 4 or 16", value.size)
    elif type.kind == DECIMAL and value.size < 5:
        refuse(type, "it has {} bytes, too few for a scale and digits", value.size)
    elif type.kind in (DECIMAL, VARINT) and value.size > NUMBER_BYTES + <size_t>(4 if type.kind == DECIMAL else 0):
        refuse(type, "its digits take more than the limit of {} bytes", NUMBER_BYTES)
    return 0


cdef inline size_t skip_ascii(Slice text, size_t at) noexcept nogil:
    while at + 8 <= text.size and not load64(text.data + at) & 0x8080808080808080ULL:
        at += 8
    while at < text.size and text.data[at] < 0x80:
        at += 1
    return at


cdef size_t utf8_prefix(Slice text) noexcept nogil:
    """Return how many bytes at the start are whole characters."""
    cdef size_t at = skip_ascii(text, 0), size, next
    cdef uint8_t lead, lowest, highest
    while at < text.size:
        lead = text.data[at]
        if lead < 0x80:
            at = skip_ascii(text, at)
            continue
        size = 2 if lead < 0xe0 else 3 if lead < 0xf0 else 4
        # The second byte rules out overlong forms, surrogates, and what lies past U+10FFFF.
        lowest = 0xa0 if lead == 0xe0 else 0x90 if lead == 0xf0 else 0x80
        highest = 0x9f if lead == 0xed else 0x8f if lead == 0xf4 else 0xbf
        if not (0xc2 <= lead <= 0xf4 and at + size <= text.size and lowest <= text.data[at + 1] <= highest):
            break
        for next in range(2, size):
            if text.data[at + next] & 0xc0 != 0x80:
                return at
        at += size
    return at


cdef int check_duration(const ValueType* type, Slice value) except -1 nogil:
    """Months, days and nanoseconds are vints, each with its sign in the lowest bit."""
    cdef uint64_t number = 0
    cdef int signs = 0, field
    for field in range(3):
        if not take_vint(&value, &number):
            refuse(type, "it ends before its months, days and nanoseconds do")
        if field < 2 and number > UINT32_MAX:
            refuse(type, "its months and days must each fit 32 bits")
        if number:
            signs |= 1 << (number & 1)
    if signs == 3:
        refuse(type, "its months, days and nanoseconds must have the same sign")
    return 0


cdef int check_parts(const ValueType* type, Slice value) except -1 nogil:
    cdef PartReader reader
    cdef Slice part, previous = value
    cdef Step step
    cdef bint unsorted = False
    if not open_parts(&reader, type, value):
        refuse(type, "it does not start with a count of its elements")
    while (step := next_part(&reader, &part)) != END:
        if step == MALFORMED:
            refuse(type, "its {} bytes do not divide into the parts that it should have", value.size)
        if step == NULL_PART:
            if not has_fields(type):
                refuse(type, "a collection cannot hold null")
            continue
        unsorted |= check_value(reader.type, part)
        if not unsorted and (type.kind == SET or (type.kind == MAP and reader.index & 1)):
            unsorted = reader.index > 1 and compare_values(reader.type, previous, part) >= 0
            previous = part
    return unsorted


cdef int append_normalised(Buffer* out, const ValueType* type, Slice value) except -1 nogil:
    """The value must have passed `check_value`, and must not lie in `out`."""
    cdef PartReader reader
    cdef Slice part
    cdef Step step
    cdef size_t first = out.size, start
    if type.kind < LIST or not open_parts(&reader, type, value):
        return append(out, value)
    if is_collection(type):
        append(out, slice_at(value.data, 4))
    while (step := next_part(&reader, &part)) != END and step != MALFORMED:
        if step == NULL_PART:
            put_null_part(out)
        else:
            start = begin_part(out, type)
            append_normalised(out, reader.type, part)
            end_part(out, type, start)
    if type.kind == SET or type.kind == MAP:
        sort_entries(out, type, first)
    return 0


cdef inline Slice part_at(const uint8_t* data, size_t offset) noexcept nogil:
    return slice_at(data + offset + 4, big32(data + offset))


cdef inline Slice with_size(Slice part) noexcept nogil:
    return slice_at(part.data - 4, part.size + 4)


cdef inline Slice part_after(Slice part) noexcept nogil:
    return part_at(part.data, part.size)


cdef int sort_entries(Buffer* out, const ValueType* type, size_t first) except -1 nogil:
    """Rewrite the set or map that starts at `first` and ends the buffer."""
    cdef Buffer scratch = Buffer(NULL, 0, 0, NULL)
    cdef size_t count = big32(out.data + first), size = out.size - first, offset = 4, kept = 0, at
    cdef uint32_t* offsets
    cdef const uint8_t* data
    cdef Slice key, last
    if count < 2:
        return 0
    try:
        extend(&scratch, 8 * count)  # two arrays of offsets, and then a copy of the entries
        append(&scratch, slice_at(out.data + first, size))
        offsets, data = <uint32_t*>scratch.data, scratch.data + 8 * count
        for at in range(count):
            offsets[at] = offset
            offset += 4 + big32(data + offset)
            if type.kind == MAP:
                offset += 4 + big32(data + offset)
        offsets = merge_sort(type.parts, data, offsets, offsets + count, count)
        out.size, at = first + 4, 0
        while at < count:
            key = last = part_at(data, offsets[at])
            at += 1
            while at < count and compare_values(type.parts, key, part_at(data, offsets[at])) == 0:
                last = part_at(data, offsets[at])
                at += 1
            append(out, with_size(key))
            if type.kind == MAP:
                append(out, with_size(part_after(last)))
            kept += 2 if type.kind == MAP else 1
        set_count(out, type, first, kept)
    finally:
        release(&scratch)
    return 0


cdef uint32_t* merge_sort(
    const ValueType* type, const uint8_t* data, uint32_t* offsets, uint32_t* spare, size_t count
) noexcept nogil:
    """Sort the offsets by the parts at them, keeping the order of equal ones. Return the array that has the result."""
    cdef size_t run = 1, at, left, middle, right, end
    while run < count:
        at = 0
        while at < count:
            left, middle, end = at, min(at + run, count), min(at + 2 * run, count)
            right = middle
            while at < end:
                if left == middle or (
                    right < end
                    and compare_values(type, part_at(data, offsets[right]), part_at(data, offsets[left])) < 0
                ):
                    spare[at], right = offsets[right], right + 1
                else:
                    spare[at], left = offsets[left], left + 1
                at += 1
        offsets, spare, run = spare, offsets, 2 * run
    return offsets
