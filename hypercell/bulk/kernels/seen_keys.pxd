# The keys that a load has written, as a hash table of their 96-bit digests, each with a 32-bit mark.
#
# Among 30 million keys, two have the same digest in one load of 10^14. The top bits of a digest choose its slot, so the
# slots are nearly in the order of their digests.

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from hypercell.model.kernels.buffer cimport Slice, load64
from hypercell.typed.kernels.murmur3 cimport avalanche, rotate, scramble_first, scramble_second


cdef struct Digest:
    uint64_t high, low


cdef struct Slot:
    uint64_t high
    uint32_t low
    uint32_t mark  # 0 if the slot is free


cdef struct SeenKeys:  # all zeroes is an empty table
    Slot* slots
    size_t bits, count


cdef inline Digest digest_after(Digest before, Slice text) noexcept:
    cdef uint64_t high = before.high ^ text.size, low = before.low + text.size, word
    cdef size_t at, tail
    for at in range(0, text.size, 8):
        if at + 8 <= text.size:
            word = load64(text.data + at)
        else:
            word = 0
            for tail in range(at, text.size):
                word = word << 8 | text.data[tail]
        high = (rotate(high ^ scramble_first(word), 27) + low) * 5 + 0x52dce729U
        low = (rotate(low ^ scramble_second(word), 31) + high) * 5 + 0x38495ab5U
    high, low = avalanche(high + 1), avalanche(low)
    return Digest(high + low, high + 2 * low)


cdef inline Slot* home_of(const SeenKeys* seen, Digest digest) noexcept:
    return seen.slots + (digest.high >> (64 - seen.bits))


cdef inline Slot* slot_for(const SeenKeys* seen, Digest digest) noexcept:
    """Return the digest's slot, or the free one that it would get. `make_room` must have been called."""
    cdef Slot* slot = home_of(seen, digest)
    while slot.mark and not (slot.high == digest.high and slot.low == <uint32_t>digest.low):
        slot = seen.slots + ((slot - seen.slots + 1) & ((<size_t>1 << seen.bits) - 1))
    return slot


cdef inline void set_mark(SeenKeys* seen, Digest digest, uint32_t mark) noexcept:
    cdef Slot* slot = slot_for(seen, digest)
    seen.count += slot.mark == 0
    slot[0] = Slot(digest.high, <uint32_t>digest.low, mark)


cdef inline int make_room(SeenKeys* seen, size_t more) except -1:
    cdef SeenKeys grown = SeenKeys(NULL, max(seen.bits, <size_t>8), 0)
    cdef size_t at
    while 4 * (seen.count + more) > <size_t>3 << grown.bits:
        grown.bits += 1
    if grown.bits > seen.bits:
        grown.slots = <Slot*>calloc(<size_t>1 << grown.bits, sizeof(Slot))
        if grown.slots == NULL:
            raise MemoryError()
        for at in range(<size_t>1 << seen.bits if seen.slots else 0):
            if seen.slots[at].mark:
                set_mark(&grown, Digest(seen.slots[at].high, seen.slots[at].low), seen.slots[at].mark)
        free(seen.slots)
        seen[0] = grown
    return 0


cdef inline void forget_all(SeenKeys* seen) noexcept:
    free(seen.slots)
    seen[0] = SeenKeys(NULL, 0, 0)
