cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer


cdef struct Rule:
    int64_t since  # the revision of the ALTER that brought it in
    int64_t max_versions  # 0 keeps all
    int64_t ttl  # nanoseconds; 0 never expires


cdef struct Credit:  # see hypercell_idl/rangeserver.py
    int64_t since
    int64_t until
    int64_t extra


cdef struct Rules:  # of one family, oldest first; none for a family that is not live
    const Rule* first
    int count
    int credits  # how many lie just before `first`


@cython.final
cdef class Retention:
    cdef Rules families[256]
    cdef Buffer storage


cdef struct Span:  # a stretch of time with one limit and one count; it ends where the next begins
    int64_t since
    int64_t limit
    int64_t alive
    int before
    int after  # indexes of its neighbours, or -1


cdef struct Timeline:
    Buffer spans  # a linked list, because versions may come in either order of time
    int finger  # the span last used; the next is nearly always beside it


cdef int64_t expiry(Rules rules, int64_t timestamp, int64_t written) noexcept nogil
cdef int start_timeline(Timeline* timeline, Rules rules) except -1 nogil
cdef int admit(Timeline* timeline, int64_t written, int64_t* gone) except -1 nogil
