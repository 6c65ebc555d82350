# Byte strings that the kernels borrow (Slice) or own (Buffer).

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.ref cimport PyObject, Py_INCREF, Py_XDECREF
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy


cdef extern from *:
    uint64_t __builtin_bswap64(uint64_t) nogil


cdef extern from "Python.h":
    object PyMemoryView_GetContiguous(object source, int access, char order)
    Py_buffer* PyMemoryView_GET_BUFFER(object view)
    const int PyBUF_READ
    int _PyBytes_Resize(PyObject** data, Py_ssize_t size) except -1


cdef enum:
    SHORT_BYTES = 48


cdef struct Slice:
    const uint8_t* data
    size_t size


# All zeroes is an empty buffer, so a field of a cdef class needs only `release` in `__dealloc__`.
cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity
    PyObject* owner  # after `reserve`: the bytes object that `data` lies in


cdef inline Slice slice_at(const void* data, size_t size) noexcept nogil:
    cdef Slice result
    result.data = <const uint8_t*>data
    result.size = size
    return result


cdef inline Slice slice_of(bytes data) except *:
    """The caller keeps `data` alive."""
    if data is None:
        raise TypeError("expected bytes, not None")
    return slice_at(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline object view_of(object source):
    """Return a memoryview that no one else can release."""
    return PyMemoryView_GetContiguous(source, PyBUF_READ, c"C")


cdef inline Slice slice_of_view(object view) noexcept:
    return slice_at(PyMemoryView_GET_BUFFER(view).buf, PyMemoryView_GET_BUFFER(view).len)


cdef inline bytes bytes_of(Slice text):
    return PyBytes_FromStringAndSize(<const char*>text.data, text.size)


cdef inline uint16_t load16(const uint8_t* data) noexcept nogil:
    cdef uint16_t word
    memcpy(&word, data, sizeof(word))
    return word


cdef inline uint32_t load32(const uint8_t* data) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, data, sizeof(word))
    return word


cdef inline uint64_t load64(const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, sizeof(word))
    return word


cdef inline int compare_slices(Slice a, Slice b) noexcept nogil:
    """Most keys are short, and for them a call of `memcmp` costs more than the comparing."""
    cdef size_t shared = min(a.size, b.size), at = 0
    cdef uint64_t x, y
    cdef int order = 0
    if shared > SHORT_BYTES:
        order = memcmp(a.data, b.data, shared)
    elif shared >= 8:
        while at + 8 < shared and load64(a.data + at) == load64(b.data + at):
            at += 8
        at = min(at, shared - 8)
        x, y = __builtin_bswap64(load64(a.data + at)), __builtin_bswap64(load64(b.data + at))
        order = (x > y) - (x < y)
    else:
        while at < shared and not order:
            order, at = <int>a.data[at] - b.data[at], at + 1
    return order if order else (a.size > b.size) - (a.size < b.size)


cdef inline bint starts_with(Slice text, Slice prefix) noexcept nogil:
    return text.size >= prefix.size and (prefix.size == 0 or memcmp(text.data, prefix.data, prefix.size) == 0)


cdef inline bint same(Slice a, Slice b) noexcept nogil:
    return a.size == b.size and compare_slices(a, b) == 0


cdef inline Slice contents(const Buffer* buffer) noexcept nogil:
    return slice_at(buffer.data, buffer.size)


cdef inline uint8_t* extend(Buffer* buffer, size_t size) except NULL nogil:
    """Make the buffer `size` bytes longer, and return where they start. Earlier pointers into it die."""
    if buffer.size + size >= buffer.capacity:
        grow(buffer, max(2 * buffer.capacity, buffer.size + size + 256))
    buffer.size += size
    return buffer.data + buffer.size - size


cdef inline int grow(Buffer* buffer, size_t capacity) except -1 nogil:
    cdef void* grown = NULL if buffer.owner else realloc(buffer.data, capacity)
    if grown == NULL:
        with gil:
            return reserve(buffer, capacity)
    buffer.data, buffer.capacity = <uint8_t*>grown, capacity
    return 0


cdef inline int reserve(Buffer* buffer, size_t capacity) except -1:
    """Make room for a large result at once, inside a bytes object, so that `take_bytes` need not copy it."""
    cdef size_t size = buffer.size
    if capacity > buffer.capacity:
        owner = PyBytes_FromStringAndSize(NULL, capacity)
        copy_to(<uint8_t*>PyBytes_AS_STRING(owner), contents(buffer))
        release(buffer)
        Py_INCREF(owner)
        buffer[0] = Buffer(<uint8_t*>PyBytes_AS_STRING(owner), size, capacity, <PyObject*>owner)
    return 0


cdef inline bytes take_bytes(Buffer* buffer):
    """Return the contents, and leave the buffer empty."""
    cdef Buffer taken = buffer[0]
    if taken.owner == NULL:
        buffer.size = 0
        return bytes_of(contents(&taken))
    buffer[0] = Buffer(NULL, 0, 0, NULL)
    _PyBytes_Resize(&taken.owner, taken.size)
    result = <bytes>taken.owner
    Py_XDECREF(taken.owner)
    return result


cdef inline void copy_ends(uint8_t* out, Slice text, size_t size) noexcept nogil:
    memcpy(out, text.data, size)
    memcpy(out + text.size - size, text.data + text.size - size, size)


cdef inline uint8_t* copy_to(uint8_t* out, Slice text) noexcept nogil:
    """Keys and names are short, and for them a call of `memcpy` costs more than the copying."""
    if text.size > 32:
        memcpy(out, text.data, text.size)
    elif text.size >= 16:
        copy_ends(out, text, 16)
    elif text.size >= 8:
        copy_ends(out, text, 8)
    elif text.size >= 4:
        copy_ends(out, text, 4)
    elif text.size:
        copy_ends(out, text, 1)
        out[text.size // 2] = text.data[text.size // 2]
    return out + text.size


cdef inline int append(Buffer* buffer, Slice text) except -1 nogil:
    copy_to(extend(buffer, text.size), text)
    return 0


cdef inline int assign(Buffer* buffer, Slice text) except -1 nogil:
    buffer.size = 0
    return append(buffer, text)


cdef inline void release(Buffer* buffer) noexcept nogil:
    if buffer.owner:
        with gil:
            Py_XDECREF(buffer.owner)
    else:
        free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0, NULL)


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    """The finalizer of SplitMix64. It is part of the cell store's format, through the Bloom filter."""
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL
    return bits ^ (bits >> 31)
