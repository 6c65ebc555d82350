"""Merges sorted sources into one stream, forward only.

It does no I/O. When a cursor needs a block that is not in memory, the merge stops, and its caller must load the
block and feed it to that cursor.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport append, assign, release, slice_at
from hypercell.model.kernels.cell cimport Cell, compare_cells, compare_columns


cdef class Cursor:
    """A position in one sorted source. The base class is an empty source."""

    @property
    def source(self):
        """The cursor that reads the cells, and has to be fed: this one, unless it only filters another."""
        return self

    cdef void advance(self) noexcept nogil:
        self.state = DONE

    cdef void seek(self, const Cell* key) noexcept nogil:
        """Move on to the first cell at or after `key`, which stays valid while the cursor waits."""
        self.state = DONE

    cdef bint leap(self, int64_t until, int64_t timestamp) noexcept nogil:
        """Skip several changes to a counter, and make `cell` their sum. Return False, without moving, if it cannot.

        Only revisions up to `until` are summed. The sum's timestamp may be any up to `timestamp`.
        """
        return False

    cdef bint wake(self) except -1:
        """Stop waiting, if the block is at hand now."""
        return True


@cython.final
cdef class Merge:
    def __cinit__(self, list cursors not None):
        self.cursors = list(cursors)
        self.heap = <PyObject**>PyMem_Malloc(len(cursors) * sizeof(PyObject*))
        if self.heap == NULL:
            raise MemoryError()
        for cursor in self.cursors:
            self.heap[self.size] = <PyObject*><Cursor?>cursor
            self.size += 1

    def __dealloc__(self):
        PyMem_Free(self.heap)
        release(&self.key_bytes)

    cdef void advance(self) noexcept nogil:
        """Move past `top`."""
        (<Cursor>self.heap[0]).advance()
        if (<Cursor>self.heap[0]).state != READY:
            self.rebuild()
        elif self.size > 1:
            self.sink(0)
            self.top = &(<Cursor>self.heap[0]).cell

    cdef void leap(self, int64_t until, int64_t timestamp) noexcept nogil:
        """Move past `top`, which changes a counter, and as many more as its cursor can sum (see `Cursor.leap`).

        The sources' revision ranges do not overlap, so the sum is still the least cell.
        """
        if not (<Cursor>self.heap[0]).leap(until, timestamp):
            self.advance()

    cdef int seek(self, const Cell* key) except -1 nogil:
        """Move on to the first cell at or after `key`. The merge must not be waiting."""
        cdef Py_ssize_t at
        assign(&self.key_bytes, key.row)
        append(&self.key_bytes, key.qualifier)
        self.key = key[0]
        self.key.row = slice_at(self.key_bytes.data, key.row.size)
        self.key.qualifier = slice_at(self.key_bytes.data + key.row.size, key.qualifier.size)
        for at in range(self.size):
            if (<Cursor>self.heap[at]).state == UNPLACED or compare_columns(cell_of(self.heap[at]), &self.key) < 0:
                (<Cursor>self.heap[at]).seek(&self.key)
        self.rebuild()
        return 0

    cdef Cursor wake(self):
        """Stop waiting and return None, or return a cursor that must be fed first."""
        cdef Cursor cursor
        if not self.waiting:
            return None
        for cursor in self.cursors:
            if cursor.state == WAITING and not cursor.wake():
                return cursor.source
        self.rebuild()
        return None

    cdef void rebuild(self) noexcept nogil:
        cdef Py_ssize_t at, kept = 0
        self.top, self.waiting = NULL, False
        for at in range(self.size):
            self.waiting |= (<Cursor>self.heap[at]).state == WAITING
            if (<Cursor>self.heap[at]).state != DONE:
                self.heap[kept] = self.heap[at]
                kept += 1
        self.size = kept
        if kept and not self.waiting:
            for at in range(kept // 2 - 1, -1, -1):
                self.sink(at)
            self.top = cell_of(self.heap[0])

    cdef void sink(self, Py_ssize_t at) noexcept nogil:
        cdef PyObject* sinking = self.heap[at]
        cdef Py_ssize_t child = 2 * at + 1
        while child < self.size:
            if child + 1 < self.size and compare_cells(cell_of(self.heap[child + 1]), cell_of(self.heap[child])) < 0:
                child += 1
            if compare_cells(cell_of(sinking), cell_of(self.heap[child])) <= 0:
                break
            self.heap[at] = self.heap[child]
            at, child = child, 2 * child + 1
        self.heap[at] = sinking


cdef inline const Cell* cell_of(PyObject* cursor) noexcept nogil:
    return &(<Cursor>cursor).cell
