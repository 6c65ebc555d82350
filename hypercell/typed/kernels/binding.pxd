cimport cython

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell.typed.kernels.value_type cimport CompiledType


cdef struct Given:
    Slice value  # null if it is unset too
    bint is_unset


@cython.final
cdef class Operand:
    cdef Py_ssize_t index  # of its marker, or -1
    cdef bytes constant
    cdef CompiledType type
    cdef str name


@cython.final
cdef class Binding:
    cdef object source
    cdef list held
    cdef Buffer given, slices, key
    cdef size_t count

    cdef int bind(self, values, Py_ssize_t markers) except -1
    cdef int split(self, Slice packed) except -1
    cdef int take(self, Operand operand, Given* given) except -1
    cdef int require(self, Operand operand, Slice* value) except -1
    cdef const Slice* key_values(self, list operands) except NULL
    cdef int put_row_key(self, Buffer* out, list operands) except -1


cdef list key_operands(columns, operands)
cdef int put_selector(Buffer* out, RowLayout layout, selector, Binding binding) except -1
cdef int put_test(Buffer* out, RowLayout layout, test, Binding binding) except -1
cdef int put_operands(Buffer* out, list operands) except -1
