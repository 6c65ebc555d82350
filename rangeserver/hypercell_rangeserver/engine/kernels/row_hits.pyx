"""The cells that an index of a typed table found in one cache or store, as a source that gives their keys in order.

Such a source can only seek forward. An interval of terms is a pair, of which the first is included and the second not.
"""

cimport cython
from libc.stdint cimport uint64_t

from hypercell.model.kernels.buffer cimport Slice, compare_slices, same, slice_of
from hypercell.model.kernels.cell cimport Cell, position
from hypercell.typed.kernels.fragment cimport ROWS_FAMILY
from hypercell_rangeserver.engine.kernels.block cimport view_column
from hypercell_rangeserver.engine.kernels.blockbuilder cimport CELL_BITS
from hypercell_rangeserver.engine.kernels.blockreader cimport Block, BlockIndex
from hypercell_rangeserver.engine.kernels.hits cimport Hits, StoreHits
from hypercell_rangeserver.engine.kernels.key_tree cimport (
    FANOUT, Place, Tree, entry_at, key_of, next_place, seek_place,
)
from hypercell_rangeserver.engine.kernels.row_cache cimport Posting, RowCache
from hypercell_rangeserver.engine.kernels.row_merge cimport (
    ANYTHING, DONE, READY, WAITING, Presence, RowSource, compare_keys,
)

from hypercell.model.errors import Corrupt


def count_hits(RowCache cache not None, list intervals not None, size_t most):
    """Return how many postings these terms have, or some number over `most`."""
    cdef Place place, end
    cdef size_t count = 0
    for low, high in intervals:
        place, end = places_between(cache, low, high)
        if count + least_distance(place, end, most) > most:
            return most + 1
        while not is_same_place(place, end) and count <= most:
            count += (<const Posting*>entry_at(place).payload).count
            place = next_place(place, 1)
    return count


def partition_size(RowCache cache not None, bytes row not None):
    """Return roughly how many keys a partition has, or 0 if they are few."""
    cdef Place place = seek_place(&cache.partitions, slice_of(row), False)
    if place.leaf == NULL or not same(key_of(entry_at(place)), slice_of(row)):
        return 0
    cdef const Tree* keys = <const Tree*>entry_at(place).payload
    return keys.root.count * <object>(FANOUT // 2) ** <object>keys.depth if keys.depth else 0


cdef (Place, Place) places_between(RowCache cache, bytes low, bytes high) except *:
    return seek_place(&cache.terms, slice_of(min(low, high)), False), seek_place(&cache.terms, slice_of(high), False)


cdef inline bint is_same_place(Place a, Place b) noexcept:
    return a.leaf == b.leaf and a.at == b.at


cdef size_t least_distance(Place place, Place end, size_t most) noexcept:
    """Count the entries by whole leaves, which is much quicker than to visit them. Stop past `most`."""
    cdef size_t count = 0
    while place.leaf != end.leaf and count <= most:
        count += place.leaf.count - place.at
        place = Place(place.leaf.next, 0)
    return count


@cython.final
cdef class Postings(Hits):
    """A place is the address of a posting in a cache."""

    cdef bint before(self, uint64_t a, uint64_t b) noexcept nogil:
        cdef const Posting* x = <const Posting*><size_t>a
        cdef const Posting* y = <const Posting*><size_t>b
        if x.partition == y.partition:
            return compare_slices(key_of(x.key), key_of(y.key)) < 0
        return compare_slices(key_of(x.partition), key_of(y.partition)) < 0


@cython.final
cdef class CacheHitSource(RowSource):
    """It has the hits in the partitions from `start` up to `end`, as they were when it was made."""

    cdef RowCache cache  # in which the postings lie
    cdef Hits hits

    def __cinit__(self, RowCache cache not None, list intervals not None, bytes start, bytes end):
        cdef Slice first = slice_of(start), last = slice_of(end), row
        cdef const Posting* posting
        cdef Place place, stop
        self.cache, self.hits = cache, Postings()
        for low, high in intervals:
            place, stop = places_between(cache, low, high)
            while not is_same_place(place, stop):
                posting = <const Posting*>entry_at(place).payload
                while posting:
                    row = key_of(posting.partition)
                    if compare_slices(first, row) <= 0 and compare_slices(row, last) < 0:
                        self.hits.add(<size_t>posting)
                    posting = posting.earlier
                place = next_place(place, 1)

    cdef Presence look_for(self, Slice row) noexcept nogil:
        return ANYTHING

    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil:
        cdef const Posting* posting
        while self.hits.places.size:
            posting = <const Posting*><size_t>self.hits.top()
            self.cell.row, self.cell.qualifier = key_of(posting.partition), key_of(posting.key)
            if compare_keys(&self.cell, row, qualifier) >= 0:
                self.cell.op, self.state = posting.key.mark, READY
                return
            self.hits.pop()
        self.state = DONE


@cython.final
cdef class StoreHitSource(RowSource):
    """The key of a hit is in its block, so it is fed as a `StoreSource` is. It reads no block that has no hit."""

    cdef readonly object store
    cdef readonly Py_ssize_t needs
    cdef BlockIndex index
    cdef dict cached
    cdef Hits hits
    cdef Block block
    cdef Py_ssize_t held  # the number of that block
    cdef Cell goal

    def __cinit__(self, store, BlockIndex index not None, dict cached not None, StoreHits hits not None):
        self.store, self.index, self.cached, self.hits, self.held = store, index, cached, hits, -1

    def feed(self, Block block not None, *later):
        if self.state != WAITING:
            raise ValueError("the source needs no block")
        self.index.block_misses += 1 + len(later)
        self.block, self.held = block, self.needs

    cdef Presence look_for(self, Slice row) noexcept nogil:
        return ANYTHING

    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil:
        self.goal = position(row, ROWS_FAMILY, qualifier)
        self.settle()

    cdef RowSource wake(self):
        cdef Block block
        while self.state == WAITING:
            if self.held != self.needs < self.index.count:
                if (block := self.cached.get(self.needs)) is None:
                    return self
                block.used = True
                self.block, self.held = block, self.needs
            self.settle()
            if self.state == WAITING and (self.needs == self.held or self.needs >= self.index.count):
                raise Corrupt(f"the cell store {self.store.path} is damaged: a secondary index points to no cell")
        return None

    cdef void settle(self) noexcept nogil:
        """Drop the hits that lie before the goal."""
        cdef Py_ssize_t first_block = -1
        cdef uint64_t place
        cdef int at
        while self.hits.places.size:
            place = self.hits.top()
            self.needs, at = place >> CELL_BITS, place & ((1 << CELL_BITS) - 1)
            if self.needs == self.held and at < self.block.columns.count:
                view_column(&self.block.columns, at, &self.cell)
                if compare_keys(&self.cell, self.goal.row, self.goal.qualifier) >= 0:
                    self.state = READY
                    return
            else:
                if first_block < 0:
                    first_block = self.index.search(0, &self.goal)
                if self.needs >= first_block:
                    self.state = WAITING
                    return
            self.hits.pop()
        self.state = DONE
