cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.value_type cimport CompiledType, ValueType


@cython.final
cdef class Values:
    cdef CompiledType compiled
    cdef const ValueType* type
    cdef list held, children
    cdef size_t length, first, width
    cdef const uint8_t* validity  # NULL if no value is null
    cdef const int64_t* offsets  # from `first` on
    cdef Slice data
    cdef Buffer starts, serialized, normalised
    cdef uint8_t[16] fixed
    cdef bint is_string

    cdef Slice borrow(self, buffer, size_t least) except *
    cdef int find_elements(self) except -1
    cdef int get(self, size_t index, Slice* value) except -1
    cdef int string_at(self, size_t index, Slice* value) except -1
    cdef int append_to(self, Buffer* out, size_t index) except -1
    cdef int append_part(self, Buffer* out, Values child, size_t index) except -1


cdef inline bint is_null(Values values, size_t index) noexcept:
    index += values.first
    return values.validity != NULL and not values.validity[index // 8] >> index % 8 & 1
