from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Slice


cdef class Request:
    cdef readonly int version, stream, opcode
    cdef readonly bint is_traced
    cdef readonly size_t weight
    cdef readonly object error
    cdef readonly bint is_fatal
    cdef public object claim
    cdef object connection

    cdef readonly str text, keyspace
    cdef readonly bytes id, metadata_id, paging_state
    cdef readonly int consistency, serial_consistency, page_size, batch_type
    cdef readonly object now
    cdef readonly bint has_names, is_plain, is_groupable
    cdef public bint skips_metadata
    cdef readonly dict options
    cdef readonly list events

    cdef bytes body
    cdef int64_t default_timestamp
    cdef Slice arguments  # within `body`: the list of values, or a batch's list of statements, from its count on

    cdef int parse(self, bytes body, int flags) except -1
    cdef int parse_batch(self, Slice* rest) except -1
    cdef int parse_options(self, Slice* rest) except -1
