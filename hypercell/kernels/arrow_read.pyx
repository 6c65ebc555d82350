"""Walks Arrow columns record by record, for the readers of tsv_read."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.kernels.buffer cimport Slice, slice_at


@cython.final
cdef class Records:
    """`arrays` are of type large_binary, or None for a field that is not used.

    Records that were read from text come with the number of each one's line, and a word such as NULL is a null.
    The others are `typed`: they are counted, and only a null is a null.
    """

    def __cinit__(self, list arrays not None, size_t count, bytes lines=None):
        if len(arrays) > MAX_FIELDS or (lines is not None and <size_t>len(lines) != count * sizeof(int64_t)):
            raise ValueError("too many arrays, or lines that do not match them")
        self.buffers, self.width, self.count, self.typed = [], len(arrays), count, lines is None
        self.lines = memoryview(lines or b"").cast("q")
        for i, array in enumerate(arrays):
            if array is not None and count:
                if str(array.type) != "large_binary" or <size_t>len(array) != count:
                    raise ValueError(f"expected {count} elements of large_binary, not {len(array)} of {array.type}")
                validity, offsets, data = array.buffers()
                end = array.offset + count
                self.arrays[i].first = array.offset
                if validity is not None:
                    self.arrays[i].validity = self.borrow(validity, (end + 7) // 8).data
                self.arrays[i].offsets = <const int64_t*>self.borrow(offsets, (end + 1) * sizeof(int64_t)).data
                self.arrays[i].data = self.borrow(b"" if data is None else data, 0)

    cdef Slice borrow(self, buffer, size_t least) except *:
        cdef const uint8_t[::1] view = memoryview(buffer).cast("B") if len(buffer) else b""
        if <size_t>view.shape[0] < least:
            raise ValueError("an Arrow buffer is too short")
        self.buffers.append(view)
        return slice_at(&view[0], view.shape[0]) if view.shape[0] else slice_at(b"", 0)

    @cython.boundscheck(False)
    @cython.initializedcheck(False)
    cdef int take(self, Slice* fields, Py_ssize_t* line) except -1 nogil:
        """Point `fields` at the next record, which must exist, and advance `line`. A null field points nowhere."""
        cdef Array* array
        cdef size_t i, at
        cdef int64_t start, end
        for i in range(self.width):
            array = &self.arrays[i]
            at = array.first + self.taken
            if array.offsets == NULL or (array.validity and not array.validity[at // 8] >> at % 8 & 1):
                fields[i] = slice_at(NULL, 0)
                continue
            start, end = array.offsets[at], array.offsets[at + 1]
            if not 0 <= start <= end <= <int64_t>array.data.size:
                with gil:
                    raise ValueError("an Arrow offset lies outside its data")
            fields[i] = slice_at(array.data.data + start, end - start)
        line[0] = line[0] + 1 if self.typed else self.lines[self.taken]
        self.taken += 1
        return 0
