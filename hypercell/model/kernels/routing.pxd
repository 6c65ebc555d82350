# Finds the range that a row belongs to.

from hypercell.model.kernels.buffer cimport Slice, compare_slices, slice_of


cdef inline Py_ssize_t find_range(list ends, Slice row) except -1:
    """`ends` is the last row of each range, in order."""
    cdef Py_ssize_t low = 0, high = len(ends), middle
    while low < high:
        middle = (low + high) // 2
        if compare_slices(slice_of(ends[middle]), row) < 0:
            low = middle + 1
        else:
            high = middle
    if low == len(ends):
        raise ValueError("a row lies after the last range")
    return low
