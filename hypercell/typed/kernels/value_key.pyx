"""Turns values into byte-comparable keys, and back. The format is in `value_key.pxd`."""

from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport contents, release, same, slice_at, slice_of, take_bytes
from hypercell.typed.kernels.decimal_digits cimport MAX_DIGITS, Digits, append_decimal, is_decimal, read_digits
from hypercell.typed.kernels.key_bytes cimport (
    DIGIT, INVERTED, STOP, invert_from, read_key, store_digits, take_byte, take_digits, take_string,
)
from hypercell.typed.kernels.value_order cimport UuidRank, rank_of_uuid, trim_varint
from hypercell.typed.kernels.value_type cimport (
    DATE, DECIMAL, DOUBLE, END, FLOAT, LIST, MALFORMED, MAP, NULL_PART, TIMEUUID, VARINT, VECTOR, CompiledType,
    PartReader, Step, begin_part, big64, end_part, has_fields, is_collection, next_part, open_parts, part_type,
    put_null_part, set_count, take,
)

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_VALUE_BYTES

cdef size_t VALUE_BYTES = MAX_VALUE_BYTES


def encode(CompiledType type not None, bytes value):
    """Return the key of a valid value, in ascending order."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        encode_value(&out, &type.root, slice_of(value))
        return take_bytes(&out)
    finally:
        release(&out)


def decode(CompiledType type not None, bytes key):
    """Return the shortest of the values that have this key, or raise BAD_KEY."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef KeyReader reader = read_key(slice_of(key))
    try:
        decode_value(&reader, &type.root, &out)
        if reader.damaged or reader.at != reader.end:
            raise HypercellError(Code.BAD_KEY, f"{quote(key)} is not the key of a {type.source.kind} value")
        return take_bytes(&out)
    finally:
        release(&out)


cdef int decodes_exactly(const ValueType* type, Slice value) except -1 nogil:
    """Return 1 if the key of this valid value decodes to the same bytes."""
    cdef Buffer key = Buffer(NULL, 0, 0, NULL), decoded = Buffer(NULL, 0, 0, NULL)
    cdef KeyReader reader
    if not type.has_equal_forms:
        return 1
    try:
        encode_value(&key, type, value)
        reader = read_key(contents(&key))
        decode_value(&reader, type, &decoded)
        return same(contents(&decoded), value)
    finally:
        release(&key)
        release(&decoded)


cdef int refuse() except -1 with gil:
    raise HypercellError(Code.BAD_VALUE, "a value in a key does not have the form of its type")


cdef int encode_any(Buffer* out, const ValueType* type, Slice value) except -1 nogil:
    if value.size == 0:
        return put_byte(out, EMPTY_TAG)
    if type.kind >= LIST:
        return encode_parts(out, type, value)
    if type.kind == VARINT:
        return encode_varint(out, trim_varint(value))
    if type.kind == DECIMAL:
        return encode_decimal(out, value) if is_decimal(value) else refuse()
    if type.width == 0:
        put_byte(out, PLAIN_TAG)
        return put_string(out, value)
    if value.size != type.width:
        return refuse()
    if type.kind == TIME:  # it is unsigned, and its `rank` would make every real time long
        if value.data[0] & 0x80:
            put_byte(out, LARGE_TAG)
        return put_integer(out, <int64_t>big64(value.data))
    if has_rank(type):
        return put_integer(out, rank(type, value))
    return encode_uuid(out, rank_of_uuid(value, type.kind == TIMEUUID))


cdef int decode_any(KeyReader* key, const ValueType* type, Buffer* out) except -1 nogil:
    if type.kind != VECTOR and peek_byte(key) == EMPTY_TAG:
        take_byte(key)
    elif type.kind >= LIST:
        decode_parts(key, type, out)
    elif type.kind == VARINT:
        decode_varint(key, out)
    elif type.kind == DECIMAL:
        decode_decimal(key, out)
    elif type.width == 0:
        expect(key, PLAIN_TAG)
        take_string(key, out)
    elif has_rank(type):
        if type.kind == TIME and peek_byte(key) == LARGE_TAG:
            take_byte(key)
        store_big(extend(out, type.width), bits_of_rank(type, take_integer(key)), type.width)
    else:
        decode_uuid(key, type.kind == TIMEUUID, extend(out, 16))
    return 0


cdef inline void expect(KeyReader* key, uint8_t byte) noexcept nogil:
    if take_byte(key) != byte:
        key.damaged = True


cdef inline uint64_t bits_of_rank(const ValueType* type, int64_t number) noexcept nogil:
    if type.kind == DATE:
        return <uint64_t>number ^ 0x80000000U
    if (type.kind == FLOAT or type.kind == DOUBLE) and number < 0:
        return <uint64_t>~number | 1ULL << (8 * type.width - 1)
    return <uint64_t>number


cdef inline int encode_uuid(Buffer* out, UuidRank uuid) except -1 nogil:
    cdef uint8_t* data = extend(out, 19)
    data[0] = PLAIN_TAG + uuid.version
    store_digits(data + 1, uuid.high << 1 | uuid.low >> 63, 9, 0)
    store_digits(data + 10, uuid.low, 9, 0)
    return 0


cdef inline void decode_uuid(KeyReader* key, bint is_timeuuid, uint8_t* out) noexcept nogil:
    cdef uint64_t version = <uint8_t>(take_byte(key) - PLAIN_TAG)
    cdef uint64_t high = take_digits(key, 9, 0)
    cdef uint64_t low = take_digits(key, 9, 0) | high << 63
    high >>= 1
    key.damaged |= version > 0xf
    if version == 1:
        high = high << 32 | (high >> 32 & 0xffff) << 16 | high >> 48
    else:
        high = high >> 12 << 16 | high & 0xfff
    store_big(out, high | version << 12, 8)
    store_big(out + 8, low ^ (0x8080808080808080ULL if is_timeuuid else 0), 8)


cdef int encode_varint(Buffer* out, Slice value) except -1 nogil:
    cdef bint negative = value.data[0] >> 7
    cdef size_t width
    if value.size <= 8:
        return put_integer(out, <int64_t>shift_in(UINT64_MAX if negative else 0, value))
    put_byte(out, LARGE_TAG ^ (INVERTED if negative else 0))
    put_integer(out, -<int64_t>value.size if negative else <int64_t>value.size)
    while value.size:
        width = min(value.size, <size_t>7)
        store_digits(extend(out, width + 1), shift_in(0, take(&value, width)), width + 1, 0)
    return 0


cdef inline uint64_t shift_in(uint64_t number, Slice data) noexcept nogil:
    cdef size_t at
    for at in range(data.size):
        number = number << 8 | data.data[at]
    return number


cdef int decode_varint(KeyReader* key, Buffer* out) except -1 nogil:
    cdef uint8_t wide[8]
    cdef size_t width
    cdef int64_t size
    cdef uint64_t number
    if peek_byte(key) == LARGE_TAG or peek_byte(key) == LARGE_TAG ^ INVERTED:
        take_byte(key)
        size = take_integer(key)
        number = -<uint64_t>size if size < 0 else <uint64_t>size
        while number and not key.damaged:
            width = min(number, <uint64_t>7)
            store_big(extend(out, width), take_digits(key, width + 1, 0), width)
            number -= width
        return 0
    number = <uint64_t>take_integer(key)
    store_big(wide, number, 8)
    width = trim_varint(slice_at(wide, 8)).size
    store_big(extend(out, width), number, width)
    return 0


cdef int encode_decimal(Buffer* out, Slice value) except -1 nogil:
    cdef Digits number
    cdef size_t start = out.size, at
    read_digits(value, &number)
    if number.sign == 0:
        return put_byte(out, PLAIN_TAG)
    put_byte(out, LARGE_TAG)
    put_integer(out, number.exponent)
    number.digits[number.count] = 0
    for at in range(0, number.count, 2):
        put_byte(out, DIGIT + 10 * number.digits[at] + number.digits[at + 1])
    put_byte(out, STOP)
    if number.sign < 0:
        invert_from(out, start)
    return 0


cdef int decode_decimal(KeyReader* key, Buffer* out) except -1 nogil:
    cdef Digits number
    cdef uint8_t mask = key.mask, pair
    number.sign = (peek_byte(key) > PLAIN_TAG) - (peek_byte(key) < PLAIN_TAG)
    number.exponent = number.count = 0
    if number.sign == 0:
        take_byte(key)
        return append_decimal(out, &number)
    if number.sign < 0:
        key.mask ^= INVERTED
    expect(key, LARGE_TAG)
    number.exponent = take_integer(key)
    while DIGIT <= peek_byte(key) < DIGIT + 100 and number.count < MAX_DIGITS:
        pair = take_byte(key) - DIGIT
        number.digits[number.count], number.digits[number.count + 1] = pair // 10, pair % 10
        number.count += 2
    expect(key, STOP)
    key.mask = mask
    if number.count and number.digits[number.count - 1] == 0:
        number.count -= 1
    if key.damaged or not append_decimal(out, &number):
        key.damaged = True
    return 0


cdef int encode_parts(Buffer* out, const ValueType* type, Slice value) except -1 nogil:
    cdef PartReader reader
    cdef Slice part
    cdef Step step
    cdef size_t end
    if not open_parts(&reader, type, value):
        refuse()
    if type.kind != VECTOR:
        put_byte(out, PLAIN_TAG)
    end = out.size
    while (step := next_part(&reader, &part)) != END:
        if step == MALFORMED or (step == NULL_PART and not has_fields(type)):
            refuse()
        if step == NULL_PART:
            put_byte(out, NULL_TAG)
        else:
            encode_value(out, reader.type, part)
            end = out.size
    out.size = end
    return 0 if type.kind == VECTOR else put_byte(out, STOP)


cdef int decode_parts(KeyReader* key, const ValueType* type, Buffer* out) except -1 nogil:
    cdef size_t first = out.size, count = 0, start
    if type.kind != VECTOR:
        expect(key, PLAIN_TAG)
    if is_collection(type):
        extend(out, 4)
    while not key.damaged and peek_byte(key) != STOP and (is_collection(type) or count < type.count):
        if has_fields(type) and peek_byte(key) == NULL_TAG:
            take_byte(key)
            put_null_part(out)
        else:
            start = begin_part(out, type)
            decode_value(key, part_type(type, count), out)
            if out.size - first > VALUE_BYTES:
                key.damaged = True
                return 0
            end_part(out, type, start)
        count += 1
    if type.kind == VECTOR:
        key.damaged |= count != type.count
        return 0
    expect(key, STOP)
    if is_collection(type):
        set_count(out, type, first, count)
        key.damaged |= type.kind == MAP and count % 2 == 1
    elif count == 0:  # with no field at all it would be the empty value
        put_null_part(out)
    return 0
