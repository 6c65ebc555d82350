cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer
from hypercell.model.kernels.cell cimport Cell


cdef enum CursorState:
    UNPLACED  # has not been told where to start
    READY  # `cell` is valid until the cursor moves
    WAITING  # for a block
    DONE


cdef class Cursor:
    cdef Cell cell
    cdef CursorState state

    cdef void advance(self) noexcept nogil
    cdef void seek(self, const Cell* key) noexcept nogil
    cdef bint leap(self, int64_t until, int64_t timestamp) noexcept nogil
    cdef bint wake(self) except -1


@cython.final
cdef class Merge:
    cdef const Cell* top  # the least cell; NULL at the end, and while `waiting`
    cdef bint waiting
    cdef list cursors
    cdef PyObject** heap  # the cursors that are not DONE; a binary heap, unless `waiting`
    cdef Py_ssize_t size
    cdef Cell key  # of the last seek, which waiting cursors still need
    cdef Buffer key_bytes

    cdef void advance(self) noexcept nogil
    cdef void leap(self, int64_t until, int64_t timestamp) noexcept nogil
    cdef int seek(self, const Cell* key) except -1 nogil
    cdef Cursor wake(self)
    cdef void rebuild(self) noexcept nogil
    cdef void sink(self, Py_ssize_t at) noexcept nogil
