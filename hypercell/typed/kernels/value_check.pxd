# Validates serialized values, and puts their sets and maps in order.

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.value_type cimport TIMEUUID, ValueType


cdef int check_in_full(const ValueType* type, Slice value) except -1 nogil
cdef int append_normalised(Buffer* out, const ValueType* type, Slice value) except -1 nogil


cdef inline int check_value(const ValueType* type, Slice value) except -1 nogil:
    """Raise BAD_VALUE unless the value is valid. Return 1 if it needs `append_normalised`, and otherwise 0."""
    if type.width and value.size == type.width and type.kind != TIMEUUID:
        return 0
    return check_in_full(type, value)
