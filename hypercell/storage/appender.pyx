"""Appends to one log segment, on a thread that does not take the GIL between appends.

A Python thread would wait for the GIL after each system call, for up to 5 ms while the event loop is busy.

A sync is quicker if the file has not grown, since the inode need not be written too. So after a run of small synced
appends, zeros are written ahead of them. A fence finds the log's end by its records, not by the file's length.
"""

cimport cython
from libc.errno cimport EINTR, ENOENT, errno
from libc.stdint cimport int64_t, uint64_t
from posix.stat cimport fstat, lstat, struct_stat
from posix.unistd cimport close, fdatasync, pwrite, read, write

from hypercell.storage.file_io cimport (
    POSIX_FADV_DONTNEED, SYNC_FILE_RANGE_WRITE, posix_fadvise, sync_file_range, write_all,
)

import os


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cpdef enum Outcome:
    APPENDED
    NOT_STARTED  # the file has another length, or was removed
    WRITE_FAILED
    SYNC_FAILED
    FENCED


cdef enum:
    APPEND = 1  # this and STOP are signals to the thread
    STOP = 2
    FORGET_STEP_BYTES = 512 * 1024  # only a recovery reads a log, so its pages should not push out those of stores
    SMALL_BYTES = 16 * 1024  # for larger appends, writing each byte twice would cost more than it saves
    RUN_BEFORE_PADDING = 32  # of small appends
    PADDING_BYTES = 256 * 1024

cdef char ZEROS[PADDING_BYTES]


@cython.final
cdef class Appender:
    """It owns the descriptor. One thread calls `run`; another calls `start` and `finish` in turns, and last `stop`."""

    cdef readonly int finished  # a descriptor that is readable once `finish` will not wait
    cdef int _file, _started
    cdef bytes _fence, _data
    cdef const char* _fence_path
    cdef const char* _bytes
    cdef int64_t _offset, _size
    cdef int64_t _end, _file_size  # without and with the padding
    cdef int64_t _forgotten, _small_run
    cdef bint _sync
    cdef Outcome _outcome
    cdef int _errno

    def __cinit__(self):
        self._file = self._started = self.finished = -1

    def __init__(self, int descriptor, bytes fence not None):
        self._file, self._fence = descriptor, fence
        self._fence_path = self._fence
        self._end = self._file_size = os.fstat(descriptor).st_size
        self._started = os.eventfd(0)
        self.finished = os.eventfd(0)

    def __dealloc__(self):
        close(self._file)
        close(self._started)
        close(self.finished)

    def start(self, int64_t offset, bytes data not None, bint sync):
        self._data, self._offset, self._size, self._sync = data, offset, len(data), sync
        self._bytes = self._data
        signal(self._started, APPEND)
        sched_yield()  # if the thread has this core too, the caller's next work should overlap with the sync

    def finish(self):
        """Return the outcome, and the errno of a failure."""
        wait(self.finished)
        self._data = None
        return <int>self._outcome, self._errno

    def stop(self):
        """Make `run` close the file and return, once it has done any append that was started."""
        signal(self._started, STOP)

    def run(self):
        cdef uint64_t signals = 0
        with nogil:
            while not signals & STOP:
                signals = wait(self._started)
                if signals & APPEND:
                    self._outcome = self._append()
                    self._errno = errno
                    signal(self.finished, 1)
            close(self._file)  # here, because the last close of a removed file takes long
            self._file = -1

    cdef Outcome _append(self) noexcept nogil:
        cdef struct_stat status
        if self._offset != self._end or fstat(self._file, &status):
            return NOT_STARTED
        if not status.st_nlink or status.st_size != self._file_size:
            return NOT_STARTED
        if not write_all(self._file, self._bytes, self._size, self._offset):
            return WRITE_FAILED
        self._end += self._size
        if self._sync:
            self._small_run = self._small_run + 1 if self._size <= SMALL_BYTES else 0
        if self._end > self._file_size:
            self._file_size = self._end
            if self._small_run >= RUN_BEFORE_PADDING:
                self._file_size += max(pwrite(self._file, ZEROS, PADDING_BYTES, self._end), 0)  # a full disk gets less
        if self._offset - self._forgotten >= FORGET_STEP_BYTES:  # with no sync too, or each append takes fresh pages
            sync_file_range(self._file, self._offset, self._size, SYNC_FILE_RANGE_WRITE)  # the disk works meanwhile
            posix_fadvise(self._file, 0, self._offset, POSIX_FADV_DONTNEED)
            self._forgotten = self._offset
        if self._sync and fdatasync(self._file):
            return SYNC_FAILED
        if lstat(self._fence_path, &status) == 0:
            return FENCED
        return APPENDED if errno == ENOENT else WRITE_FAILED


cdef inline void signal(int event, uint64_t value) noexcept nogil:
    while write(event, &value, sizeof(value)) < 0 and errno == EINTR:
        pass


cdef inline uint64_t wait(int event) noexcept nogil:
    """Return the sum of the signals since the last wait."""
    cdef uint64_t value = STOP
    while read(event, &value, sizeof(value)) < 0 and errno == EINTR:
        pass
    return value
