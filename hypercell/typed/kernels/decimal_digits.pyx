"""Converts a serialized decimal to its digits in base ten, and back."""

from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from hypercell.model.kernels.buffer cimport compare_slices, extend, slice_at
from hypercell.typed.kernels.value_type cimport big32, store_big

from hypercell.model.data_types import MAX_NUMBER_BYTES

assert NUMBER_BYTES == MAX_NUMBER_BYTES


cdef enum:
    GROUP_DIGITS = 9
    GROUP = 1000000000
    MAX_WORDS = NUMBER_BYTES // 4 + 8  # enough for MAX_DIGITS digits, and a sign


cdef void negate(uint32_t* words, size_t count) noexcept nogil:
    cdef uint64_t carry = 1
    cdef size_t at
    for at in range(count):
        carry += <uint32_t>~words[at]
        words[at] = <uint32_t>carry
        carry >>= 32


cdef void read_digits(Slice value, Digits* number) noexcept nogil:
    """`value` must pass `is_decimal`."""
    cdef uint32_t words[MAX_WORDS]  # the least significant first
    cdef size_t size = value.size - 4, count = size // 4 + 1, first = MAX_DIGITS, last = MAX_DIGITS, at
    cdef bint negative = value.data[4] >> 7
    cdef uint64_t rest
    words[count - 1] = 0xffffffffU if negative else 0
    for at in range(size):
        (<uint8_t*>words)[at] = value.data[value.size - 1 - at]
    if negative:
        negate(words, count)
    while True:
        while count and words[count - 1] == 0:
            count -= 1
        if count == 0:
            break
        rest = 0
        for at in range(count, 0, -1):
            rest = rest << 32 | words[at - 1]
            words[at - 1] = <uint32_t>(rest // GROUP)
            rest %= GROUP
        first -= GROUP_DIGITS
        for at in range(<size_t>GROUP_DIGITS, 0, -1):
            number.digits[first + at - 1] = rest % 10
            rest //= 10
    while first < last and number.digits[first] == 0:
        first += 1
    number.exponent = <int64_t>(last - first) - <int32_t>big32(value.data)
    while first < last and number.digits[last - 1] == 0:
        last -= 1
    number.count = last - first
    number.sign = 0 if first == last else -1 if negative else 1
    memmove(number.digits, number.digits + first, number.count)


cdef int compare_digits(Slice a, Slice b) noexcept nogil:
    """Compare two decimals, which must pass `is_decimal`."""
    cdef Digits x, y
    read_digits(a, &x)
    read_digits(b, &y)
    if x.sign != y.sign or x.sign == 0:
        return x.sign - y.sign
    if x.exponent != y.exponent:
        return x.sign if x.exponent > y.exponent else -x.sign
    return x.sign * compare_slices(slice_at(x.digits, x.count), slice_at(y.digits, y.count))


cdef int append_decimal(Buffer* out, Digits* number) except -1 nogil:
    """Append the form with the fewest digits, and return 1. Return 0 if no scale fits the exponent."""
    cdef uint32_t words[MAX_WORDS]
    cdef const uint8_t* little = <const uint8_t*>words
    cdef size_t count = 1, done = 0, at, size
    cdef uint64_t carry, factor
    cdef int64_t scale
    cdef uint8_t* data
    if not <int64_t>number.count - INT32_MAX <= number.exponent <= <int64_t>MAX_DIGITS - INT32_MIN:
        return 0
    scale = <int64_t>number.count - number.exponent
    if scale < INT32_MIN:  # its zeros were not all for the scale to express
        memset(number.digits + number.count, 0, INT32_MIN - scale)
        number.count += INT32_MIN - scale
        scale = INT32_MIN
    words[0] = 0
    while done < number.count:
        carry, factor = 0, 1
        while done < number.count and factor < GROUP:
            carry, factor, done = carry * 10 + number.digits[done], factor * 10, done + 1
        for at in range(count):
            carry += words[at] * factor
            words[at] = <uint32_t>carry
            carry >>= 32
        if carry:
            words[count] = <uint32_t>carry
            count += 1
    words[count] = 0
    if number.sign < 0:
        negate(words, count + 1)
    size = 4 * (count + 1)
    while size > 1 and little[size - 1] == (0xff if little[size - 2] & 0x80 else 0):
        size -= 1
    data = extend(out, 4 + size)
    store_big(data, <uint64_t>scale, 4)
    for at in range(size):
        data[4 + at] = little[size - 1 - at]
    return 1
