cimport cython
from libc.stdint cimport int32_t, uint8_t

from hypercell.model.kernels.buffer cimport Slice


cdef enum MessageType:
    CALL = 1
    REPLY = 2
    EXCEPTION = 3


cdef struct Argument:
    int kind  # STOP if it was left out
    Slice value


@cython.final
cdef class Call:
    cdef readonly bytes name
    cdef int32_t sequence
    cdef object frame  # bytes, or a memoryview
    cdef Slice fields  # the struct of arguments, within it

    cdef bytes new_message(self, int kind, size_t body_size, size_t sent_apart, uint8_t** body)
    cdef bytes empty_reply(self)


cdef int find_arguments(Slice rest, Argument* found, Py_ssize_t count) except -1 nogil
