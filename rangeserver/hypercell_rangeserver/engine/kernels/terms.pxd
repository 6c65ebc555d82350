cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell


cdef struct Term:
    uint64_t hash
    size_t offset  # in `texts`
    uint32_t size
    uint32_t count  # of its postings
    uint32_t last  # the index of its last posting


cdef packed struct Posting:
    uint64_t place
    uint32_t before  # the index of the term's posting before this one


cdef class Terms:
    cdef uint8_t kinds[256]  # by family: a bit for each kind of index
    cdef Buffer texts, terms, postings
    cdef Buffer table  # open addressing: the index of a term plus one, or 0

    cdef int add(self, const Cell* cell, uint64_t place) except -1 nogil  # a typed table has its own

    @cython.final
    cdef void clear(self) noexcept

    @cython.final
    cdef int add_term(self, uint8_t family, uint8_t kind, Slice text, uint64_t place) except -1 nogil

    @cython.final
    cdef int post(self, Slice text, uint64_t place) except -1 nogil

    @cython.final
    cdef uint32_t* slot_of(self, Slice text, uint64_t text_hash) noexcept nogil

    @cython.final
    cdef int grow(self) except -1 nogil

    @cython.final
    cdef Slice text_of(self, const Term* term) noexcept nogil

    @cython.final
    cdef int encode(self, const Term* term, Buffer* page) except -1 nogil
