# The Bloom filter of one block: an array of bits, least significant first, with no header.
# The hash and the probe sequence are part of the cell store's format.

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Slice, scramble


cdef inline uint64_t hash_key(Slice row, uint16_t family) noexcept nogil:
    cdef uint64_t result = (<uint64_t>row.size << 16) | family, word
    cdef size_t at = 0
    while at < row.size:
        word = 0
        memcpy(&word, row.data + at, min(<size_t>8, row.size - at))
        result = scramble(scramble(result) ^ word)
        at += 8
    return result


cdef inline uint64_t probe(uint64_t key_hash, int number, size_t size) noexcept nogil:
    """Return the bit for one probe of a filter of `size` bytes, by double hashing."""
    return (((key_hash + number * (key_hash >> 32)) & 0xffffffffULL) * (size * 8)) >> 32


cdef inline void bloom_add(uint8_t* bits, size_t size, uint64_t key_hash, int probes) noexcept nogil:
    cdef uint64_t bit
    cdef int number
    for number in range(probes):
        bit = probe(key_hash, number, size)
        bits[bit >> 3] |= 1 << (bit & 7)


cdef inline bint bloom_may_hold(Slice bits, uint64_t key_hash, int probes) noexcept nogil:
    cdef uint64_t bit
    cdef int number
    for number in range(probes if bits.size else 0):
        bit = probe(key_hash, number, bits.size)
        if not bits.data[bit >> 3] & (1 << (bit & 7)):
            return False
    return True
