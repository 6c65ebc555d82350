"""Merges the caches and stores of a typed table by key, forward or, within a partition, backward.

It does no I/O. When a source needs a block that is not in memory, the merge waits, and its user hands that source out
to be fed. The fold does not care in which order fragments come, so neither does the order of the sources matter.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport INT64_MIN

from hypercell.model.kernels.buffer cimport assign, contents, release, same
from hypercell.typed.kernels.fragment cimport first_bound, last_bound


cdef class RowSource:
    """A place in one cache or store. This one is empty."""

    cdef Presence look_for(self, Slice row) noexcept nogil:
        """Get ready to read one partition or, with null, any."""
        return NOT_THERE

    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil:
        """Go to the first key at or after this one, or the last `before` it. It stays valid while the source waits."""

    cdef void step(self, int direction) noexcept nogil:
        pass

    cdef void skip(self, Slice bound, int direction, Newest limit) noexcept nogil:
        """Pass some or all of the next keys that do not exceed the limit, up to a bound in the current partition."""

    cdef int add_fragments(self, Buffer* fragments) except -1 nogil:
        return 0

    cdef int add_cover(self, Slice row, Slice key, Cover* cover) except -1 nogil:
        """Return 0 if that needs a block first. The source keeps its place."""
        return 1

    cdef int64_t greatest_timestamp(self) noexcept:
        return INT64_MIN

    cdef RowSource wake(self):
        """Get ready to go on after a pause. Return a source that must be fed first, or None."""
        return None


@cython.final
cdef class RowMerge:
    def __cinit__(self, list sources not None):
        self.sources, self.direction = [<RowSource?>source for source in sources if source is not None], 1
        self.all = <PyObject**>PyMem_Malloc(3 * len(sources) * sizeof(PyObject*))
        if self.all == NULL:
            raise MemoryError()
        self.chosen, self.order = self.all + len(sources), self.all + 2 * len(sources)
        for source in self.sources:
            self.all[self.all_count] = <PyObject*>source
            self.all_count += 1

    def __dealloc__(self):
        PyMem_Free(self.all)
        release(&self.fragments)
        release(&self.cover.fragments)
        release(&self.row)
        release(&self.qualifier)

    cdef void choose(self, Slice row) noexcept nogil:
        """Use only the sources that may have this partition; all, if it is null. It must outlast the seeks."""
        cdef Presence presence
        cdef Py_ssize_t at
        self.chosen_count = self.size = self.ties = 0
        self.top, self.waiting, self.has_head = NULL, False, False
        for at in range(self.all_count):
            (<RowSource>self.all[at]).state = DONE
            presence = (<RowSource>self.all[at]).look_for(row)
            if presence != NOT_THERE:
                self.has_head |= presence == ANYTHING
                self.chosen[self.chosen_count] = self.all[at]
                self.chosen_count += 1

    cdef int seek(self, Slice row, Slice qualifier, int direction) except -1 nogil:
        """Go to the first key at or after this one or, backward, to the last before it."""
        cdef Py_ssize_t at
        assign(&self.row, row)
        assign(&self.qualifier, qualifier)
        self.direction, self.size = direction, self.chosen_count
        for at in range(self.size):
            self.order[at] = self.chosen[at]
            (<RowSource>self.order[at]).seek(contents(&self.row), contents(&self.qualifier), direction < 0)
        self.settle()
        return 0

    cdef int move_on(self, Slice row, Slice qualifier) except -1 nogil:
        """Seek in the current direction, and leave the sources that are far enough where they are."""
        cdef Py_ssize_t at
        cdef bint backward = self.direction < 0
        if self.size == 0 or (compare_keys(self.top, row, qualifier) < 0) == backward:
            return 0
        assign(&self.row, row)
        assign(&self.qualifier, qualifier)
        row, qualifier = contents(&self.row), contents(&self.qualifier)
        for at in range(self.size):
            if (compare_keys(cell_of(self.order[at]), row, qualifier) < 0) != backward:
                (<RowSource>self.order[at]).seek(row, qualifier, backward)
        self.settle()
        return 0

    cdef void advance(self) noexcept nogil:
        """Move past `top`."""
        cdef Py_ssize_t at
        for at in range(self.ties):
            (<RowSource>self.order[at]).step(self.direction)
        if self.ties > 1 or (<RowSource>self.order[0]).state != READY:
            self.settle()
        elif self.size > 1 and self.direction * compare_sources(self.order[0], self.order[1]) >= 0:
            self.settle()

    cdef int skip(self, Slice row, Slice bound, Newest limit) except -1 nogil:
        """Let each source pass keys of this partition that do not exceed the limit, up to a bound."""
        cdef const Cell* cell
        cdef Py_ssize_t at
        assign(&self.row, row)
        assign(&self.qualifier, bound)
        for at in range(self.size):
            cell = cell_of(self.order[at])
            if same(cell.row, row) and (compare_slices(cell.qualifier, bound) < 0) == (self.direction > 0):
                (<RowSource>self.order[at]).skip(contents(&self.qualifier), self.direction, limit)
        self.settle()
        return 0

    cdef int gather(self) except -1 nogil:
        cdef Py_ssize_t at
        self.fragments.size = 0
        for at in range(self.ties):
            (<RowSource>self.order[at]).add_fragments(&self.fragments)
        return 0

    cdef int find_cover(self, Slice row, Slice key, bint backward) except -1 nogil:
        """Fill in `cover`, which lasts until the next call. Return 0 if the merge has to wait first."""
        cdef Py_ssize_t at
        self.cover.fragments.size, self.cover.backward = 0, backward
        self.cover.boundary = first_bound() if backward else last_bound()
        for at in range(self.chosen_count):
            if not (<RowSource>self.chosen[at]).add_cover(row, key, &self.cover):
                self.waiting = True
                return 0
        return 1

    cdef RowSource wake(self):
        """Call after any pause. Return a source that must be fed first, or None."""
        cdef Py_ssize_t at
        for at in range(self.chosen_count):
            if (hungry := (<RowSource>self.chosen[at]).wake()) is not None:
                return hungry
        self.settle()
        return None

    cdef int64_t greatest_timestamp(self) noexcept:
        cdef int64_t greatest = INT64_MIN
        cdef RowSource source
        for source in self.sources:
            greatest = max(greatest, source.greatest_timestamp())
        return greatest

    cdef void settle(self) noexcept nogil:
        """Sort by insertion: there are few sources, and they are nearly in order."""
        cdef Py_ssize_t at, place, kept = 0
        cdef PyObject* source
        self.waiting = False
        for at in range(self.size):
            self.waiting |= (<RowSource>self.order[at]).state == WAITING
        if self.waiting:
            return
        for at in range(self.size):
            source, place = self.order[at], kept
            if (<RowSource>source).state == READY:
                while place and self.direction * compare_sources(source, self.order[place - 1]) < 0:
                    self.order[place], place = self.order[place - 1], place - 1
                self.order[place], kept = source, kept + 1
        self.size, self.ties = kept, min(kept, 1)
        self.top = cell_of(self.order[0]) if kept else NULL
        while self.ties < kept and compare_sources(self.order[0], self.order[self.ties]) == 0:
            self.ties += 1


cdef inline const Cell* cell_of(PyObject* source) noexcept nogil:
    return &(<RowSource>source).cell


cdef inline int compare_sources(PyObject* a, PyObject* b) noexcept nogil:
    cdef int order = compare_keys(cell_of(a), cell_of(b).row, cell_of(b).qualifier)
    return (order > 0) - (order < 0)
