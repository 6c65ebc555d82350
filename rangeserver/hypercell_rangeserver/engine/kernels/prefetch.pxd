cdef extern from *:
    """
    /* GCC assumes that a function which only prefetches has no effect, and drops the calls to it. */
    #define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    void prefetch(const void*) nogil
