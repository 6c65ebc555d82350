cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer
from hypercell.typed.kernels.fragment cimport NEVER, Stamp


cdef struct Grace:
    int64_t since  # the first second in which it holds
    int64_t seconds


cdef struct Credit:  # in seconds; see hypercell_idl/rangeserver.py
    int64_t since
    int64_t until
    int64_t extra


@cython.final
cdef class Lifetimes:
    cdef Buffer graces, credits

    cdef int64_t lapse(self, int64_t arrived) noexcept nogil
    cdef int64_t credited(self, int64_t arrived, int64_t deadline) noexcept nogil


cdef inline int64_t expiry(Lifetimes lifetimes, const Stamp* stamp) noexcept nogil:
    if stamp.expires == NEVER or lifetimes.credits.size == 0:
        return stamp.expires
    return lifetimes.credited(stamp.arrived, stamp.expires)


cdef inline int64_t end_of_value(Lifetimes lifetimes, const Stamp* stamp) noexcept nogil:
    """Return the first second in which a value no longer beats late writes. Once expired, it is a tombstone."""
    return NEVER if stamp.expires == NEVER else max(expiry(lifetimes, stamp), lifetimes.lapse(stamp.arrived))
