# System calls that the kernels of this package share.

from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint8_t
from posix.unistd cimport pwrite


cdef extern from "<fcntl.h>" nogil:
    int POSIX_FADV_DONTNEED, SYNC_FILE_RANGE_WRITE
    int posix_fadvise(int descriptor, int64_t offset, int64_t size, int advice)
    int sync_file_range(int descriptor, int64_t offset, int64_t size, unsigned flags)


cdef inline bint write_all(int descriptor, const void* data, int64_t size, int64_t offset) noexcept nogil:
    """If it returns false, `errno` says why."""
    cdef int64_t done = 0, written
    while done < size:
        written = pwrite(descriptor, <const uint8_t*>data + done, size - done, offset + done)
        if written >= 0:
            done += written
        elif errno != EINTR:
            return False
    return True
