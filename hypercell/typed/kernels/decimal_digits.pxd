# Converts a serialized decimal (i32 scale | unscaled varint) to its digits in base ten, and back.

from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice


cdef enum:
    NUMBER_BYTES = 16384  # `data_types.MAX_NUMBER_BYTES`
    MAX_DIGITS = 39480  # of such a number, with room for a last group of nine


# The number 0.ddd x 10^exponent, with no zero as its first or last digit. It is too large for a recursive function.
cdef struct Digits:
    int sign  # -1, 0 or 1
    int64_t exponent
    size_t count
    uint8_t digits[MAX_DIGITS]


cdef inline bint is_decimal(Slice value) noexcept nogil:
    return 4 < value.size <= 4 + NUMBER_BYTES


cdef void read_digits(Slice value, Digits* number) noexcept nogil
cdef int compare_digits(Slice a, Slice b) noexcept nogil
cdef int append_decimal(Buffer* out, Digits* number) except -1 nogil
