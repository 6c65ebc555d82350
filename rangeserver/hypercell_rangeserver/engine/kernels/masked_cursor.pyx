"""A cursor that leaves out what range tombstones hide (see engine/range_tombstones.py)."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, compare_slices, extend, release, slice_at, slice_of
from hypercell.model.kernels.cell cimport Cell, position
from hypercell_rangeserver.engine.kernels.merge cimport DONE, READY, WAITING, Cursor


cdef extern from "Python.h":  # an unchanging list of bytes may be read without the GIL
    PyObject* item_of "PyList_GET_ITEM"(PyObject*, Py_ssize_t) nogil
    const char* data_of "PyBytes_AS_STRING"(PyObject*) nogil
    Py_ssize_t size_of "PyBytes_GET_SIZE"(PyObject*) nogil


cdef enum:
    STEPS_PER_SEEK = 8


cdef struct Layer:  # a RangeTombstones
    PyObject* edges
    Py_ssize_t count
    const int64_t* revisions


@cython.final
cdef class MaskedCursor(Cursor):
    """Where a tombstone is newer than the whole source, it seeks past the rows. Elsewhere it tests each revision.

    `newest` is the source's last revision. No row after `last_row` is wanted, so it need not skip further than that.
    """

    cdef readonly int64_t dead_steps
    cdef Cursor inner
    cdef tuple referents
    cdef Buffer layers
    cdef int64_t newest
    cdef Slice last_row
    cdef Cell key  # of the last skip, which a waiting cursor still needs

    # Up to the row `boundary`, or to the end if there is none, revisions below `floor` are hidden.
    cdef int64_t floor
    cdef bint has_boundary
    cdef Slice boundary

    def __cinit__(self, Cursor inner not None, tuple tombstones not None, int64_t newest, bytes last_row not None):
        cdef const int64_t[::1] revisions
        cdef list edges
        for each in tombstones:
            edges, revisions = each.edges, each.revisions
            if len(revisions) != len(edges) + 1 or revisions[len(edges)]:
                raise ValueError("a range tombstone has no end")
            (<Layer*>extend(&self.layers, sizeof(Layer)))[0] = Layer(<PyObject*>edges, len(edges), &revisions[0])
        self.inner, self.referents, self.newest = inner, (tombstones, last_row), newest
        self.last_row, self.has_boundary, self.boundary = slice_of(last_row), True, slice_of(b"")

    def __dealloc__(self):
        release(&self.layers)

    @property
    def source(self):
        return self.inner.source

    cdef void advance(self) noexcept nogil:
        self.inner.advance()
        self.settle()

    cdef void seek(self, const Cell* key) noexcept nogil:
        if not self.skips(key.row):
            self.inner.seek(key)
        self.settle()

    cdef bint leap(self, int64_t until, int64_t timestamp) noexcept nogil:
        """The changes that it sums are newer than the current one, so none of them is hidden."""
        if not self.inner.leap(until, timestamp):
            return False
        self.cell = self.inner.cell
        return True

    cdef bint wake(self) except -1:
        while self.state == WAITING:
            if not self.inner.wake():
                return False
            self.settle()
        return True

    cdef void settle(self) noexcept nogil:
        """Move the source on until its cell is not hidden."""
        while self.inner.state == READY:
            if self.skips(self.inner.cell.row):
                continue
            if self.inner.cell.revision >= self.floor:
                self.cell = self.inner.cell
                break
            self.dead_steps += 1
            if compare_slices(self.inner.cell.row, self.last_row) > 0:
                self.inner.state = DONE
            else:
                self.inner.advance()
        self.state = self.inner.state

    cdef bint skips(self, Slice row) noexcept nogil:
        """If all that the source has of `row` is hidden, seek to the next row of which that is not so."""
        cdef bint is_hidden = False
        cdef Slice hidden_until
        while self.has_boundary and compare_slices(row, self.boundary) >= 0:
            hidden_until = self.locate(row)
            if not hidden_until.size:
                break
            row, is_hidden = hidden_until, True
            if compare_slices(row, self.last_row) > 0:
                self.inner.state = DONE
                return True
        if is_hidden:
            self.dead_steps += STEPS_PER_SEEK
            self.key = position(row, 0, slice_at(NULL, 0))
            self.inner.seek(&self.key)
        return is_hidden

    cdef Slice locate(self, Slice row) noexcept nogil:
        """Set `floor` and `boundary`. Return the row up to which the whole source is hidden; empty if `row` is not."""
        cdef Slice hidden_until = slice_at(NULL, 0), edge
        cdef const Layer* layer
        cdef Py_ssize_t at
        cdef size_t number
        self.floor, self.has_boundary = 0, False
        for number in range(self.layers.size // sizeof(Layer)):
            layer = <const Layer*>self.layers.data + number
            at = edges_through(layer, row)
            if at == layer.count:
                continue
            edge, self.floor = edge_at(layer, at), max(self.floor, layer.revisions[at])
            if not self.has_boundary or compare_slices(edge, self.boundary) < 0:
                self.has_boundary, self.boundary = True, edge
            if layer.revisions[at] > self.newest and (not hidden_until.size or compare_slices(edge, hidden_until) > 0):
                hidden_until = edge
        return hidden_until


cdef inline Slice edge_at(const Layer* layer, Py_ssize_t at) noexcept nogil:
    cdef PyObject* edge = item_of(layer.edges, at)
    return slice_at(data_of(edge), size_of(edge))


cdef inline Py_ssize_t edges_through(const Layer* layer, Slice row) noexcept nogil:
    """Return how many edges are at or before `row`."""
    cdef Py_ssize_t low = 0, high = layer.count, middle
    while low < high:
        middle = (low + high) >> 1
        if compare_slices(edge_at(layer, middle), row) <= 0:
            low = middle + 1
        else:
            high = middle
    return low
