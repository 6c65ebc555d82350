"""Memory to receive into."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize


def room_for(Py_ssize_t size):
    """Return a writable view whose bytes are not set. So a large one takes memory only as it is filled."""
    return memoryview(PyByteArray_FromStringAndSize(NULL, size))
