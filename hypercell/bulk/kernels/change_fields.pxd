# Changes are built as rows of the CQL protocol, in which each field is i32 size | bytes, and null has the size -1.

from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, extend
from hypercell.typed.kernels.value_type cimport store_big


cdef inline int put_field(Buffer* out, Slice value) except -1 nogil:
    store_big(extend(out, 4), value.size, 4)
    return append(out, value)


cdef inline int put_null(Buffer* out) except -1 nogil:
    store_big(extend(out, 4), 0xffffffffU, 4)
    return 0


cdef inline int put_bigint(Buffer* out, int64_t number, bint is_null) except -1 nogil:
    if is_null:
        return put_null(out)
    store_big(extend(out, 4), 8, 4)
    store_big(extend(out, 8), number, 8)
    return 0


cdef inline Py_ssize_t begin_field(Buffer* out) except -1 nogil:
    """Start a field whose size is not known yet. Pass the result to `end_field`."""
    extend(out, 4)
    return out.size


cdef inline void end_field(Buffer* out, size_t start) noexcept nogil:
    store_big(out.data + start - 4, out.size - start, 4)
