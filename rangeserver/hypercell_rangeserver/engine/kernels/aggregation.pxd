cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell_rangeserver.engine.kernels.row_selectors cimport RowSelectors


cdef extern from *:
    ctypedef long long int128_t "__int128"


cdef struct FloatSum:
    double total, error
    double not_finite  # the sum of the infinities and NaNs
    double overflow  # what `total` could not hold, scaled down


cdef struct Accumulator:
    int64_t count  # of the values that were not null
    Buffer best
    int128_t total  # what has not been added to the exact sum yet
    int64_t scale  # of `total`, for decimals
    FloatSum floats


@cython.final
cdef class Aggregation:
    cdef RowSelectors selectors
    cdef Accumulator* accumulators
    cdef size_t size
    cdef int64_t rows
    cdef Buffer group  # the clustering prefix of its rows
    cdef dict exact  # by output: for each scale, the sum of what `total` could not take

    cdef int add_row(self) except -1 nogil
    cdef int add_value(self, size_t output, Slice value) except -1 nogil
    cdef int add_number(self, size_t output, Slice value) except -1 nogil
    cdef int add_exactly(self, size_t output, object number, int64_t scale) except -1
    cdef tuple exact_sum(self, size_t output)
    cdef int put_result(self, Buffer* out) except -1 nogil
    cdef int keep_long_result(self, size_t output) except -1
    cdef bytes partial(self)
    cdef int merge(self, bytes packed) except -1
