# LZ4 frames, as Arrow keeps its buffers in them. They are coded here because no Python package offers the
# codec to C: a call for each buffer would take the GIL a dozen times a block. Tests hold this to Arrow's own.
#
#   frame     u32 magic | u8 flags | u8 largest piece | u8 hash of those two | piece | ... | u32 0
#   piece     u32 size, with the top bit set if the bytes are as they were | sequence | ...
#   sequence  u4 literal size, u4 match size - 4 | more literal size | literals | u16 distance | more match size
#
# A size of 15 goes on in further bytes, up to the first that is not 255. A piece's last sequence has no match.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from hypercell.model.kernels.buffer cimport Slice, load16, load32, load64, slice_at


cdef extern from *:
    int __builtin_ctzll(uint64_t) nogil


cdef enum:
    OVERRUN_BYTES = 32  # `decompress` copies in whole words, and needs this much room after its output
    GREATEST_RATIO = 255
    FRAME_MAGIC = 0x184d2204
    FRAME_HEADER_BYTES = 7
    PIECE_BYTES = 65536
    LEAST_MATCH = 4
    LAST_LITERALS = 5  # the format's rules for the end of a piece: these bytes are in no match,
    LAST_MATCH_START = 12  # and none starts within these
    HASH_BITS = 12
    TRIAL_BYTES = 4096  # if this many in a row have no match to speak of, the rest of a piece is not tried


cdef inline size_t frame_bound(size_t size) noexcept nogil:
    return size + size // 128 + 64


cdef inline uint8_t* compress(Slice data, uint8_t* out) noexcept nogil:
    """Write a frame, of at most `frame_bound` bytes, and return where it ends."""
    cdef size_t at = 0
    cdef uint32_t size
    cdef Slice piece
    memcpy(out, <const char*>b"\x04\x22\x4d\x18\x60\x40\x82", FRAME_HEADER_BYTES)  # pieces of 64 KiB that stand alone
    out += FRAME_HEADER_BYTES
    while at < data.size:
        piece = slice_at(data.data + at, min(data.size - at, <size_t>PIECE_BYTES))
        size = compress_piece(piece, out + 4) - (out + 4)
        if size >= piece.size:
            memcpy(out + 4, piece.data, piece.size)
            size = piece.size | 0x80000000U
        memcpy(out, &size, 4)
        out += 4 + (size & 0x7fffffff)
        at += piece.size
    memset(out, 0, 4)
    return out + 4


cdef inline uint8_t* compress_piece(Slice piece, uint8_t* start) noexcept nogil:
    """Greedy, with one candidate for each hash of five bytes. It strides faster the longer it finds nothing."""
    cdef uint16_t seen[1 << HASH_BITS]
    cdef const uint8_t* data = piece.data
    cdef uint8_t* out = start
    cdef size_t at = 1, done = 0, earlier, size, slot, next_trial = TRIAL_BYTES, saved = 0, saved_before = 0
    memset(seen, 0, sizeof(seen))
    while at + LAST_MATCH_START <= piece.size:
        slot = ((load64(data + at) << 24) * 0x9e3779b185ebca87ULL) >> (64 - HASH_BITS)
        earlier, seen[slot] = seen[slot], at
        if load32(data + earlier) == load32(data + at):
            while at > done and earlier and data[at - 1] == data[earlier - 1]:
                at, earlier = at - 1, earlier - 1
            size = shared_size(data + at, data + earlier, piece.size - LAST_LITERALS - at)
            out = put_literals(out, slice_at(data + done, at - done), size - LEAST_MATCH, piece.size - done)
            out[0], out[1] = (at - earlier) & 255, (at - earlier) >> 8
            out = put_rest_of_size(out + 2, size - LEAST_MATCH)
            at = done = at + size
        else:
            at += 1 + ((at - done) >> 5)
            if at > next_trial:
                saved = done - min(done, <size_t>(out - start))
                if saved < saved_before + TRIAL_BYTES // 64 and saved < at // 16:
                    break
                next_trial, saved_before = at + TRIAL_BYTES, saved
    return put_literals(out, slice_at(data + done, piece.size - done), 0, 0)


cdef inline size_t shared_size(const uint8_t* a, const uint8_t* b, size_t most) noexcept nogil:
    cdef size_t size = 0
    cdef uint64_t difference
    while size + 8 <= most:
        difference = load64(a + size) ^ load64(b + size)
        if difference:
            return size + (__builtin_ctzll(difference) >> 3)
        size += 8
    while size < most and a[size] == b[size]:
        size += 1
    return size


cdef inline uint8_t* put_literals(uint8_t* out, Slice literals, size_t match, size_t readable) noexcept nogil:
    out[0] = min(literals.size, <size_t>15) << 4 | min(match, <size_t>15)
    out = put_rest_of_size(out + 1, literals.size)
    copy_run(out, literals.data, literals.size, readable)
    return out + literals.size


cdef inline uint8_t* put_rest_of_size(uint8_t* out, size_t size) noexcept nogil:
    if size < 15:
        return out
    size -= 15
    while size >= 255:
        out[0] = 255
        out, size = out + 1, size - 255
    out[0] = size
    return out + 1


cdef inline void copy_run(uint8_t* out, const uint8_t* source, size_t size, size_t readable) noexcept nogil:
    if size <= 16 <= readable:
        memcpy(out, source, 16)  # one instruction
    else:
        memcpy(out, source, size)


cdef inline bint decompress(Slice frame, uint8_t* start, size_t size) noexcept nogil:
    """Return whether this is a frame of exactly `size` bytes. Any input is safe."""
    cdef size_t at = FRAME_HEADER_BYTES, piece_size
    cdef uint8_t* out = start
    cdef bint is_plain
    if frame.size < at or load32(frame.data) != FRAME_MAGIC or frame.data[4] | 0x20 != 0x60:
        return False
    while out and at + 4 <= frame.size:
        piece_size, is_plain = load32(frame.data + at) & 0x7fffffff, load32(frame.data + at) >> 31
        at += 4
        if piece_size == 0:
            return out == start + size
        if piece_size > frame.size - at or (is_plain and piece_size > <size_t>(start + size - out)):
            return False
        if is_plain:
            memcpy(out, frame.data + at, piece_size)
            out += piece_size
        else:
            out = expand_piece(slice_at(frame.data + at, piece_size), start, out, start + size)
        at += piece_size
    return False


cdef inline uint8_t* expand_piece(Slice piece, const uint8_t* start, uint8_t* out, const uint8_t* end) noexcept nogil:
    """Return where the output ends, or NULL."""
    cdef const uint8_t* source = piece.data
    cdef const uint8_t* source_end = piece.data + piece.size
    cdef size_t size, distance
    cdef uint8_t sizes
    while source < source_end:
        sizes, source = source[0], source + 1
        size = take_rest_of_size(&source, source_end, sizes >> 4)
        if size > <size_t>(source_end - source) or size > <size_t>(end - out):
            return NULL
        copy_run(out, source, size, source_end - source)
        out, source = out + size, source + size
        if source_end - source < 2:
            return out if source == source_end else NULL
        distance, source = load16(source), source + 2
        size = take_rest_of_size(&source, source_end, sizes & 15) + LEAST_MATCH
        if not 0 < distance <= <size_t>(out - start) or size > <size_t>(end - out):
            return NULL
        copy_match(out, distance, size)
        out += size
    return NULL


cdef inline size_t take_rest_of_size(const uint8_t** source, const uint8_t* end, size_t size) noexcept nogil:
    cdef bint goes_on = size == 15
    while goes_on and source[0] < end:
        size, goes_on = size + source[0][0], source[0][0] == 255
        source[0] += 1
    return size


cdef inline void copy_match(uint8_t* out, size_t distance, size_t size) noexcept nogil:
    """A match that is longer than its distance repeats itself, so each copy can be twice the last."""
    cdef const uint8_t* source = out - distance
    cdef uint8_t words[OVERRUN_BYTES]
    if size <= 8 <= distance:
        memcpy(out, source, 8)
    elif size <= distance and size <= OVERRUN_BYTES:
        memcpy(words, source, OVERRUN_BYTES)
        memcpy(out, words, OVERRUN_BYTES)
    else:
        while size > distance:
            memcpy(out, source, distance)
            out, size, distance = out + distance, size - distance, 2 * distance
        memcpy(out, source, size)
