"""Receive buffers."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize


def room_for(Py_ssize_t size):
    """Return an uninitialized, writable buffer. A large one uses physical memory only as it is filled."""
    return memoryview(PyByteArray_FromStringAndSize(NULL, size))
