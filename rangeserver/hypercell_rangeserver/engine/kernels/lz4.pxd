from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport Slice


cdef enum:
    GREATEST_RATIO = 255


cdef inline size_t frame_bound(size_t size) noexcept nogil:
    return size + size // 128 + 64


# Write a frame, of at most `frame_bound` bytes, and return where it ends.
cdef uint8_t* compress(Slice data, uint8_t* out) except NULL nogil

# Return whether this is a frame of exactly `size` bytes. Any input is safe.
cdef bint decompress(Slice frame, uint8_t* out, size_t size) except -1 nogil
