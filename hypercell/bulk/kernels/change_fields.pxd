# Changes are built as rows of the CQL protocol, in which each field is i32 size | bytes, and null has the size -1.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Buffer, Slice, __builtin_bswap64, copy_to, extend


cdef extern from *:
    uint32_t __builtin_bswap32(uint32_t) nogil


cdef inline uint8_t* store_size(uint8_t* out, uint32_t size) noexcept nogil:
    size = __builtin_bswap32(size)
    return <uint8_t*>memcpy(out, &size, 4) + 4


cdef inline int put_field(Buffer* out, Slice value) except -1 nogil:
    copy_to(store_size(extend(out, 4 + value.size), value.size), value)
    return 0


cdef inline int put_null(Buffer* out) except -1 nogil:
    store_size(extend(out, 4), 0xffffffffU)
    return 0


cdef inline int put_bigint(Buffer* out, int64_t number, bint is_null) except -1 nogil:
    cdef uint64_t big = __builtin_bswap64(number)
    if is_null:
        return put_null(out)
    memcpy(store_size(extend(out, 12), 8), &big, 8)
    return 0


cdef inline Py_ssize_t begin_field(Buffer* out) except -1 nogil:
    """Start a field whose size is not known yet. Pass the result to `end_field`."""
    extend(out, 4)
    return out.size


cdef inline void end_field(Buffer* out, size_t start) noexcept nogil:
    store_size(out.data + start - 4, out.size - start)


cdef inline int put_place(Buffer* places, int64_t done, int64_t revision, int64_t taken) except -1 nogil:
    """Pack a `Place` of hypercell/client/feed.py as three native i64."""
    cdef int64_t[3] place = [done, revision, taken]
    memcpy(extend(places, sizeof(place)), place, sizeof(place))
    return 0
