"""Reads and writes that work with the page cache, in ways that the module `os` cannot."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport int64_t, uint8_t

from hypercell.storage.file_io cimport (
    POSIX_FADV_DONTNEED, SYNC_FILE_RANGE_WRITE, posix_fadvise, sync_file_range, write_all,
)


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


def write_behind(int descriptor, const uint8_t[::1] data not None, int64_t offset, bint keeps_pages):
    """Write all of `data`, and start it on its way to the disk, so that the final sync does not delay the log's.

    It takes the GIL back only once. Unless it `keeps_pages`, those that have reached the disk leave the cache.
    """
    cdef int64_t size = len(data)
    cdef bint has_failed
    if not size:
        return
    cdef const uint8_t* start = &data[0]
    with nogil:
        has_failed = not write_all(descriptor, start, size, offset)
        if not has_failed:
            sync_file_range(descriptor, offset, size, SYNC_FILE_RANGE_WRITE)
            if offset and not keeps_pages:
                posix_fadvise(descriptor, 0, offset, POSIX_FADV_DONTNEED)
    if has_failed:
        PyErr_SetFromErrno(OSError)
