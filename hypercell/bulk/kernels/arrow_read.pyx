"""Walks Arrow columns record by record, for the readers of record_packer."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from hypercell.model.kernels.buffer cimport Slice, extend, release, slice_at


@cython.final
cdef class Records:
    """`arrays` are of type large_binary, or None for a field that is all null or not used.

    A record is blank if it has only nulls or, with `is_text`, only white space.
    """

    def __cinit__(self, list arrays not None, size_t count, bint is_text=False):
        self.buffers, self.width, self.count, self.is_text = [], len(arrays), count, is_text
        cdef Array* own = <Array*>extend(&self.arrays, (self.width + 1) * sizeof(Array))
        memset(own, 0, self.arrays.size)
        for i, array in enumerate(arrays):
            if array is not None and count:
                if str(array.type) != "large_binary" or <size_t>len(array) != count:
                    raise ValueError(f"expected {count} elements of large_binary, not {len(array)} of {array.type}")
                validity, offsets, data = array.buffers()
                end = array.offset + count
                own[i].first = array.offset
                if validity is not None:
                    own[i].validity = self.borrow(validity, (end + 7) // 8).data
                own[i].offsets = <const int64_t*>self.borrow(offsets, (end + 1) * sizeof(int64_t)).data
                own[i].data = self.borrow(b"" if data is None else data, 0)

    def __dealloc__(self):
        release(&self.arrays)

    cdef Slice borrow(self, buffer, size_t least) except *:
        cdef const uint8_t[::1] view = memoryview(buffer).cast("B") if len(buffer) else b""
        if <size_t>view.shape[0] < least:
            raise ValueError("an Arrow buffer is too short")
        self.buffers.append(view)
        return slice_at(&view[0], view.shape[0]) if view.shape[0] else slice_at(b"", 0)

    cdef int take(self, Slice* fields) except -1 nogil:
        """Point `fields` at the next record, which must exist. A null field points nowhere."""
        cdef Array* array
        cdef size_t i, at
        cdef int64_t start, end
        for i in range(self.width):
            array = <Array*>self.arrays.data + i
            at = array.first + self.taken
            if array.offsets == NULL or (array.validity and not array.validity[at // 8] >> at % 8 & 1):
                fields[i] = slice_at(NULL, 0)
                continue
            start, end = array.offsets[at], array.offsets[at + 1]
            if not 0 <= start <= end <= <int64_t>array.data.size:
                with gil:
                    raise ValueError("an Arrow offset lies outside its data")
            fields[i] = slice_at(array.data.data + start, end - start)
        self.taken += 1
        return 0
