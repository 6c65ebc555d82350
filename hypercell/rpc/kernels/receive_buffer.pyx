"""Receive buffers, and splitting their contents into frames."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromObject

from hypercell.model.kernels.buffer cimport Slice, bytes_of, slice_at, slice_of, slice_of_view


def room_for(Py_ssize_t size):
    """Return an uninitialized, writable buffer. A large one uses physical memory only as it is filled."""
    return memoryview(PyByteArray_FromStringAndSize(NULL, size))


def whole_frames(bytes earlier not None, landing, size_t size, size_t max_length):
    """Cut `earlier` and the first `size` bytes of a view from `room_for` into frames, up to one that is too long.

    Return a copy of each body, and of the bytes that are left.
    """
    if type(landing) is not memoryview or size > slice_of_view(landing).size:
        raise ValueError("the bytes are not in the view")
    cdef Slice rest = slice_at(slice_of_view(landing).data, size)
    cdef size_t length
    cdef list bodies = []
    if earlier:
        earlier += bytes_of(rest)
        rest = slice_of(earlier)
    while rest.size >= 4:
        length = <size_t>rest.data[0] << 24 | <size_t>rest.data[1] << 16 | <size_t>rest.data[2] << 8 | rest.data[3]
        if length > min(max_length, rest.size - 4):
            break
        bodies.append(PyMemoryView_FromObject(bytes_of(slice_at(rest.data + 4, length))))
        rest = slice_at(rest.data + 4 + length, rest.size - 4 - length)
    return bodies, bytes_of(rest)
