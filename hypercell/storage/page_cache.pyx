"""Reads that never wait for the disk. `os.preadv` would need a second copy, and lacks the flag in some builds."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t


cdef extern from "<sys/uio.h>" nogil:
    struct iovec:
        void* iov_base
        size_t iov_len

    int RWF_NOWAIT
    ssize_t preadv2(int descriptor, const iovec* parts, int count, int64_t offset, int flags)


def read_cached(int descriptor, int64_t offset, Py_ssize_t size):
    """Return exactly these bytes if the page cache has them all. Return None if not, and after any failure."""
    cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
    cdef iovec part = iovec(PyBytes_AS_STRING(data), size)
    return data if offset >= 0 and preadv2(descriptor, &part, 1, offset, RWF_NOWAIT) == size else None
