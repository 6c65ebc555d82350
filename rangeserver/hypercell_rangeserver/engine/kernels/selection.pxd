cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint16_t

from hypercell.model.kernels.buffer cimport Buffer, Slice


cdef enum Match:
    ANYTHING
    EXACT
    PREFIX
    REGEX


cdef struct Pattern:
    Match match
    Slice text  # for REGEX: what every match holds (see hypercell_rangeserver/engine/regexp_literals.py)
    bint at_start
    PyObject* search  # for REGEX: takes bytes, and returns something true on a match; NULL if `text` decides


cdef struct Test:
    Pattern qualifier
    Pattern value


cdef struct Tests:  # of one family
    const Test* first
    int count
    int named  # so many of them come first, and name one qualifier each, in order
    bint selected
    bint any_on_values


@cython.final
cdef class Selection:
    cdef readonly list families
    cdef Tests tests[256]
    cdef Pattern row, value
    cdef int64_t start_time, last_time  # both inclusive
    cdef int64_t versions, row_offset, row_limit, cell_offset, cell_limit, cell_limit_per_family
    cdef bint keys_only, return_deletes, regexp_tests_counters
    cdef bint is_plain  # whether it takes the best version of each column of its families, within the time window
    cdef Buffer storage
    cdef list referents  # of the patterns

    cdef int set_pattern(self, Pattern* pattern, source, compile_regex) except -1
    cdef int wants_column(self, uint16_t family, Slice qualifier) except -1 nogil
    cdef int wants_value(self, uint16_t family, Slice qualifier, Slice value) except -1 nogil
    cdef bint next_qualifier(self, uint16_t family, Slice qualifier, Slice* following) noexcept nogil


cdef int matches(const Pattern* pattern, Slice text) except -1 nogil
