# The byte-comparable form of a value: keys compare as bytes in the order of their values, and none starts another.
#
# With the pieces of `key_bytes.pxd`, a key is:
#
#   an empty value         11
#   number, date, boolean  an integer: the value's `rank`
#   time                   an integer: the nanoseconds, or 90 and an integer if their top bit is set
#   text, blob, inet, ...  80 | string
#   uuid, timeuuid         80 + version | 18 digits, with the 124 other bits in the order of `rank_of_uuid`
#   varint                 an integer, or past 64 bits: 90 | size as an integer | each 7 bytes or fewer in one digit
#                          more than that. A negative one has 6f and -size.
#   decimal                80 for zero, or 90 | exponent as an integer | 40 + each two digits | 01; inverted if negative
#   list, set, map         80 | the elements, or each key and its value | 01
#   tuple, user type       80 | the fields, with 10 for null and none for the nulls at the end | 01
#   vector                 the elements
#
# Its first byte lies between 10 and ef, inverted or not. It takes at most twice the value's bytes, and 2 more.
# A key does not change when its user type gains a field, and ascii, text and blob have the same keys.
# The format's version is that of the files that hold the keys.
#
# Values that compare equal have the same key, which decodes to their shortest form. So the decimal 1.50 comes back as
# 1.5 and 100 as 1E+2, a varint loses its padding, a tuple its last nulls, and a NaN or a `true` any unusual bits.
# Whoever stores such a value in a key must keep its bytes too: `decodes_exactly` says when.

from hypercell.model.kernels.buffer cimport Buffer, Slice, extend
from hypercell.typed.kernels.key_bytes cimport (
    ZERO, KeyReader, peek_byte, put_byte, put_integer, put_string, take_integer,
)
from hypercell.typed.kernels.value_order cimport has_rank, rank
from hypercell.typed.kernels.value_type cimport BIGINT, INT, TEXT, TIME, TIMESTAMP, ValueType, store_big


cdef enum:
    NULL_TAG = 0x10
    EMPTY_TAG = 0x11
    PLAIN_TAG = ZERO
    LARGE_TAG = 0x90


cdef int encode_any(Buffer* out, const ValueType* type, Slice value) except -1 nogil
cdef int decode_any(KeyReader* key, const ValueType* type, Buffer* out) except -1 nogil
cdef int decodes_exactly(const ValueType* type, Slice value) except -1 nogil


cdef inline int encode_value(Buffer* out, const ValueType* type, Slice value) except -1 nogil:
    """Append the key of a valid value. Other bytes are safe: they raise BAD_VALUE, or get a meaningless key."""
    if has_rank(type) and value.size == type.width and type.kind != TIME:
        return put_integer(out, rank(type, value))
    if type.kind == TEXT and value.size:
        put_byte(out, PLAIN_TAG)
        return put_string(out, value)
    return encode_any(out, type, value)


cdef inline int decode_value(KeyReader* key, const ValueType* type, Buffer* out) except -1 nogil:
    """Take one value off a key, and append it. Any bytes are safe: they set `key.damaged`, or give an invalid value."""
    if type.kind in (BIGINT, TIMESTAMP, INT) and peek_byte(key) != EMPTY_TAG:
        store_big(extend(out, type.width), take_integer(key), type.width)
        return 0
    return decode_any(key, type, out)
