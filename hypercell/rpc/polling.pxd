cimport cython


@cython.final
cdef class Poller:
    cdef object loop
    cdef double for_reply, for_request
    cdef double paused_until
    cdef bint is_polling
    cdef bint is_writing  # the latest request was a write
    cdef double renewal  # seconds of polling to start when the current work is done
    cdef double turn_began, deadline
    cdef int credit

    cpdef on_received(self)
    cpdef on_request_sent(self)
    cpdef on_read_answered(self)
    cpdef on_write_sent(self)
    cdef void poll_for(self, double seconds) except *
    cdef void stop(self, int cost) except *
