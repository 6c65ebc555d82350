"""Takes the rows that the kernels for changes have built apart again."""

from libc.stdint cimport int32_t

from hypercell.model.kernels.buffer cimport Slice, bytes_of, slice_of
from hypercell.typed.kernels.value_type cimport big32, take


def split_fields(bytes rows, Py_ssize_t width):
    """Return the fields of each row."""
    cdef Slice rest = slice_of(rows)
    cdef list fields = []
    cdef int32_t size
    while rest.size >= 4:
        size = <int32_t>big32(take(&rest, 4).data)
        fields.append(None if size < 0 else bytes_of(take(&rest, min(<size_t>size, rest.size))))
    return [fields[first:first + width] for first in range(0, len(fields), width)]
