"""Tokens, and the engine's row keys for partitions. The format is in `partition_key.pxd`."""

from libc.stdint cimport INT64_MAX, INT64_MIN, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove

from hypercell.model.kernels.buffer cimport (
    append, bytes_of, contents, copy_to, extend, release, slice_at, slice_of, take_bytes,
)
from hypercell.typed.kernels.key_bytes cimport (
    AFTER, DIGIT, MAX_KEY_VALUE_BYTES, KeyReader, read_key, store_digits, take_digits,
)
from hypercell.typed.kernels.murmur3 cimport token_of
from hypercell.typed.kernels.value_type cimport point_at, split_sized, store_big, take

from hypercell.model.errors import Code, HypercellError, quote

MIN_TOKEN = INT64_MIN  # only an empty partition key has it, and only a view can have that
MAX_TOKEN = INT64_MAX
MAX_ROW_KEY_BYTES = TOKEN_BYTES + digits_for(MAX_KEY_VALUE_BYTES)


def partition_key(values):
    """Return the key that Cassandra and its drivers hash, from the values of its columns."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL), slices = Buffer(NULL, 0, 0, NULL)
    cdef tuple held = tuple(values)
    try:
        append_partition_key(&out, point_at(&slices, held), len(held))
        return take_bytes(&out)
    finally:
        release(&out)
        release(&slices)


def token(bytes key):
    return token_of(slice_of(key))


def row_key(bytes key):
    """Raise BAD_KEY if the partition key is empty, or takes 64 KiB or more."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        append_row_key(&out, slice_of(key))
        return take_bytes(&out)
    finally:
        release(&out)


def row_token(bytes row):
    """Return the token of a row key, or of a bound."""
    return token_of_row(slice_of(row))


def row_values(bytes row, size_t count):
    """Return the values of the `count` columns in a row key, or raise BAD_KEY.

    If a client sent the key, validate them, and see that they give the same key.
    """
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        decode_row_key(slice_of(row), count, &out)
        return split_sized(contents(&out))
    finally:
        release(&out)


def before_token(int64_t token):
    """Return a bound between the row keys with smaller tokens and the rest."""
    cdef uint8_t data[TOKEN_BYTES]
    store_token(data, token)
    return bytes_of(slice_at(data, TOKEN_BYTES))


def after_token(int64_t token):
    """Return a bound between the row keys with greater tokens and the rest."""
    return before_token(token) + bytes([AFTER])


EMPTY_PARTITION = before_token(MIN_TOKEN)  # its row key


cdef inline size_t digits_for(size_t size) noexcept nogil:
    return (8 * size + 6) // 7


cdef inline void store_token(uint8_t* out, int64_t token) noexcept nogil:
    cdef uint64_t bits = <uint64_t>token ^ 1ULL << 63
    store_digits(out, bits >> 1, TOKEN_BYTES - 1, 0)
    out[TOKEN_BYTES - 1] = DIGIT + (bits & 1)


cdef int refuse_size(size_t size) except -1 with gil:
    if size == 0:
        raise HypercellError(Code.BAD_KEY, "a partition key cannot be empty")
    cause = f"a partition key of {size} bytes is longer than the limit of {<int>MAX_KEY_VALUE_BYTES}"
    raise HypercellError(Code.BAD_KEY, cause)


cdef int refuse_row(Slice row) except -1 with gil:
    raise HypercellError(Code.BAD_KEY, f"{quote(bytes_of(row))} is not the row key of a partition of this table")


cdef int append_partition_key(Buffer* out, const Slice* values, size_t count) except -1 nogil:
    cdef uint8_t* data
    cdef size_t at
    if count == 1:
        return append(out, values[0])
    for at in range(count):
        if values[at].size > MAX_KEY_VALUE_BYTES:
            refuse_size(values[at].size)
        data = extend(out, values[at].size + 3)
        store_big(data, values[at].size, 2)
        copy_to(data + 2, values[at])[0] = 0
    return 0


cdef int append_row_key(Buffer* out, Slice partition_key) except -1 nogil:
    """The partition key must not lie in `out`."""
    cdef uint8_t* data
    cdef uint32_t pending = 0
    cdef size_t bits = 0, at
    if not 0 < partition_key.size <= MAX_KEY_VALUE_BYTES:
        refuse_size(partition_key.size)
    data = extend(out, TOKEN_BYTES + digits_for(partition_key.size))
    store_token(data, token_of(partition_key))
    data += TOKEN_BYTES
    for at in range(partition_key.size):
        pending, bits = pending << 8 | partition_key.data[at], bits + 8
        while bits >= 7:
            bits -= 7
            data[0] = DIGIT + (pending >> bits & 0x7f)
            data += 1
    if bits:
        data[0] = DIGIT + (pending << (7 - bits) & 0x7f)
    return 0


cdef int64_t token_of_row(Slice row) except? -1 nogil:
    cdef KeyReader reader = read_key(row)
    cdef uint64_t high = take_digits(&reader, TOKEN_BYTES - 1, 0)
    cdef uint64_t low = take_digits(&reader, 1, 0)
    if reader.damaged or low > 1:
        refuse_row(row)
    return <int64_t>((high << 1 | low) ^ 1ULL << 63)


cdef int decode_row_key(Slice row, size_t count, Buffer* out) except -1 nogil:
    """Append the value of each of `count` columns as a result's row has it, i32 size | bytes."""
    cdef size_t size = 7 * (row.size - TOKEN_BYTES) // 8 if row.size > TOKEN_BYTES else 0
    cdef uint8_t* data
    cdef Slice rest, value
    if count == 1 and row.size == TOKEN_BYTES and token_of_row(row) == INT64_MIN:
        store_big(extend(out, 4), 0, 4)
        return 0
    if not (0 < count <= size <= MAX_KEY_VALUE_BYTES and TOKEN_BYTES + digits_for(size) == row.size):
        refuse_row(row)
    # The key is unpacked behind room for the sizes, and its values then move forward.
    data = extend(out, 4 * count + size)
    rest = slice_at(data + 4 * count, size)
    if not unpack_digits(slice_at(row.data + TOKEN_BYTES, row.size - TOKEN_BYTES), data + 4 * count):
        refuse_row(row)
    if count == 1:
        store_big(data, size, 4)
        return 0
    while count:
        count -= 1
        size = rest.data[0] << 8 | rest.data[1] if rest.size >= 2 else 0
        if size + 3 > rest.size or rest.data[size + 2]:
            refuse_row(row)
        value = take(&rest, size + 3)
        store_big(data, size, 4)
        memmove(data + 4, value.data + 2, size)
        data += 4 + size
    if rest.size:
        refuse_row(row)
    out.size = data - out.data
    return 0


cdef inline bint unpack_digits(Slice digits, uint8_t* out) noexcept nogil:
    """Return false if a byte is no digit, or the padding is not zero."""
    cdef uint32_t pending = 0
    cdef uint8_t digit, seen = 0
    cdef size_t bits = 0, at
    for at in range(digits.size):
        digit = <uint8_t>(digits.data[at] - DIGIT)
        pending, bits, seen = pending << 7 | digit, bits + 7, seen | digit
        if bits >= 8:
            bits -= 8
            out[0] = <uint8_t>(pending >> bits)
            out += 1
    return seen < 0x80 and pending & ((1U << bits) - 1) == 0
