"""The postings (`places`) of a term in a secondary index, returned in row order.

They are kept in a heap and not sorted, because one page of a scan may use only the first few.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport Slice, bytes_of, compare_slices, extend, release, same, slice_of
from hypercell.model.kernels.cell cimport Cell, view_cell


cdef class Hits:
    def __dealloc__(self):
        release(&self.places)

    def __len__(self):
        return self.places.size // sizeof(uint64_t)

    cdef int add(self, uint64_t place) except -1:
        (<uint64_t*>extend(&self.places, sizeof(place)))[0] = place
        self.is_heap = False
        return 0

    cdef bint before(self, uint64_t a, uint64_t b) noexcept nogil:
        return a < b

    cdef uint64_t top(self) noexcept nogil:
        """Return the first place. There must be one."""
        cdef Py_ssize_t at
        if not self.is_heap:
            for at in range(<Py_ssize_t>(self.places.size // sizeof(uint64_t)) // 2 - 1, -1, -1):
                self.sink(at)
            self.is_heap = True
        return (<uint64_t*>self.places.data)[0]

    cdef void pop(self) noexcept nogil:
        """Remove the place that `top` has just returned."""
        self.places.size -= sizeof(uint64_t)
        (<uint64_t*>self.places.data)[0] = (<uint64_t*>(self.places.data + self.places.size))[0]
        self.sink(0)

    cdef void sink(self, size_t at) noexcept nogil:
        cdef uint64_t* heap = <uint64_t*>self.places.data
        cdef size_t count = self.places.size // sizeof(uint64_t), child = 2 * at + 1
        cdef uint64_t sinking = heap[at]
        while child < count:
            if child + 1 < count and self.before(heap[child + 1], heap[child]):
                child += 1
            if not self.before(heap[child], sinking):
                break
            heap[at] = heap[child]
            at, child = child, 2 * child + 1
        heap[at] = sinking


@cython.final
cdef class StoreHits(Hits):
    """A place is a block's number and a cell's number in that block. Those before `least` are left out."""

    def __cinit__(self, uint64_t least):
        self.least = least

    cdef int add(self, uint64_t place) except -1:
        return Hits.add(self, place) if place >= self.least else 0

    @property
    def first(self):
        if not self.places.size:
            raise IndexError("there are no more hits")
        return self.top()

    def take_below(self, uint64_t end):
        """Remove and return the places before `end`, in order."""
        taken = []
        while self.places.size and self.top() < end:
            taken.append(self.top())
            self.pop()
        return taken


@cython.final
cdef class CacheHits(Hits):
    """A place is the address of a record in `cache`. Those of rows before `least_row` are left out."""

    def __cinit__(self, cache, bytes least_row not None):
        self.cache, self.least_row = cache, least_row

    cdef int add(self, uint64_t place) except -1:
        return Hits.add(self, place) if compare_slices(row_at(place), slice_of(self.least_row)) >= 0 else 0

    cdef bint before(self, uint64_t a, uint64_t b) noexcept nogil:
        return compare_slices(row_at(a), row_at(b)) < 0

    def take_rows(self, Py_ssize_t count):
        """Remove the hits of the first `count` rows, and return those rows in order."""
        cdef Slice row
        rows = []
        while self.places.size and len(rows) < count:
            row = row_at(self.top())
            rows.append(bytes_of(row))
            while self.places.size and same(row_at(self.top()), row):
                self.pop()
        return rows


cdef inline Slice row_at(uint64_t place) noexcept nogil:
    cdef Cell cell
    view_cell(<const uint8_t*><size_t>place, &cell)
    return cell.row
