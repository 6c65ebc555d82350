# A partition's token: the first half of MurmurHash3 x64 128 with seed 0, as Cassandra computes it.
#
# Cassandra sign-extends the bytes after the last whole block, so stock libraries disagree with it on some keys.

from libc.stdint cimport INT64_MAX, INT64_MIN, int8_t, int64_t, uint64_t

from hypercell.model.kernels.buffer cimport Slice, load64


cdef inline uint64_t rotate(uint64_t word, int bits) noexcept nogil:
    return word << bits | word >> (64 - bits)


cdef inline uint64_t scramble_first(uint64_t word) noexcept nogil:
    return rotate(word * 0x87c37b91114253d5ULL, 31) * 0x4cf5ad432745937fULL


cdef inline uint64_t scramble_second(uint64_t word) noexcept nogil:
    return rotate(word * 0x4cf5ad432745937fULL, 33) * 0x87c37b91114253d5ULL


cdef inline uint64_t avalanche(uint64_t word) noexcept nogil:
    word = (word ^ word >> 33) * 0xff51afd7ed558ccdULL
    word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53ULL
    return word ^ word >> 33


cdef inline uint64_t signed_tail(Slice key, size_t start) noexcept nogil:
    cdef uint64_t word = 0
    cdef size_t at
    for at in range(start, min(start + 8, key.size)):
        word ^= <uint64_t><int64_t><int8_t>key.data[at] << (8 * (at - start))
    return word


cdef inline int64_t token_of(Slice key) noexcept nogil:
    """Only the empty key, which no partition has, gets the minimum token."""
    cdef uint64_t first = 0, second = 0
    cdef size_t at = 0
    cdef int64_t token
    if key.size == 0:
        return INT64_MIN
    while at + 16 <= key.size:
        first = (rotate(first ^ scramble_first(load64(key.data + at)), 27) + second) * 5 + 0x52dce729U
        second = (rotate(second ^ scramble_second(load64(key.data + at + 8)), 31) + first) * 5 + 0x38495ab5U
        at += 16
    first ^= scramble_first(signed_tail(key, at)) ^ key.size
    second ^= scramble_second(signed_tail(key, at + 8)) ^ key.size
    first += second
    second += first
    token = <int64_t>(avalanche(first) + avalanche(second))
    return INT64_MAX if token == INT64_MIN else token
