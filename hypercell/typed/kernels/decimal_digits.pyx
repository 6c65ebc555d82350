"""Converts a serialized decimal to its digits in base ten, and back."""

from libc.math cimport NAN, fabs, log10
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from hypercell.model.kernels.buffer cimport compare_slices, extend, same, slice_at
from hypercell.typed.kernels.value_type cimport big32, store_big

from hypercell.model.data_types import MAX_NUMBER_BYTES

assert NUMBER_BYTES == MAX_NUMBER_BYTES


cdef extern from *:  # the long decimal that this thread compared last, and room for its `Digits`
    """
    static _Thread_local unsigned char last_long[4 + 16384];
    static _Thread_local size_t last_long_size[1];
    static _Thread_local long long last_long_digits[5000];
    """
    uint8_t last_long[4 + NUMBER_BYTES]
    size_t last_long_size[1]
    long long last_long_digits[5000]

assert sizeof(last_long) == 4 + NUMBER_BYTES and sizeof(last_long_digits) >= sizeof(Digits)

cdef enum:
    SHORT_BYTES = 64  # of a decimal whose digits take no time to read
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


cdef void read_for_comparing(Slice value, Digits* number) noexcept nogil:
    """Reading takes a time that grows with the square of the size, and a filter compares each row with one operand."""
    cdef Digits* known = <Digits*>last_long_digits
    if value.size <= SHORT_BYTES:
        read_digits(value, number)
        return
    if not same(value, slice_at(last_long, last_long_size[0])):
        read_digits(value, known)
        memmove(last_long, value.data, value.size)
        last_long_size[0] = value.size
    number.sign, number.exponent, number.count = known.sign, known.exponent, known.count
    memmove(number.digits, known.digits, known.count)


cdef double magnitude(Slice value) noexcept nogil:
    """Return the base-ten logarithm of a decimal's absolute value to within 0.001, or else NaN."""
    cdef size_t at, used = min(value.size, <size_t>11)
    cdef double leading = -1 if value.data[4] >> 7 else 0
    for at in range(4, used):
        leading = 256 * leading + value.data[at]
    if fabs(leading) < (1 if used == value.size else 1 << 16):  # zero, or padded
        return NAN
    return log10(fabs(leading)) + (value.size - used) * log10(256) - <int32_t>big32(value.data)


cdef int compare_digits(Slice a, Slice b) noexcept nogil:
    """Compare two decimals, which must pass `is_decimal`."""
    cdef Digits x, y
    cdef double lead = magnitude(a) - magnitude(b) if max(a.size, b.size) > SHORT_BYTES else 0
    if fabs(lead) > 0.01:  # the sign of the one that is further from zero decides
        return (-1 if a.data[4] >> 7 else 1) if lead > 0 else (1 if b.data[4] >> 7 else -1)
    read_for_comparing(a, &x)
    read_for_comparing(b, &y)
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
