"""Reads the cell store of a typed table, in either direction.

In such a store, each entry of the block index also has the greatest timestamp and revision of its block, so that blocks
which a tombstone hides are passed unread. Its `order` is 1 if the block has static rows or range deletions.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MIN, int64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, compare_slices, extend, release, same, slice_at,
)
from hypercell.model.kernels.cell cimport Cell, view_cell
from hypercell.typed.kernels.fragment cimport DELETIONS_SECTION, IN_PIECES, new_fragment, section_of, without_section
from hypercell.typed.kernels.key_bytes cimport put_byte
from hypercell.typed.kernels.varint cimport Unpacker, rest_of, take_sized, unpack
from hypercell_rangeserver.engine.kernels.block cimport Columns, string_at
from hypercell_rangeserver.engine.kernels.blockreader cimport Block, BlockIndex
from hypercell_rangeserver.engine.kernels.bloom cimport bloom_may_hold, hash_key
from hypercell_rangeserver.engine.kernels.key_tree cimport Newest, exceeds, raise_to
from hypercell_rangeserver.engine.kernels.row_merge cimport (
    ANYTHING, DONE, NOT_THERE, ONLY_ROWS, READY, WAITING, Cover, Presence, RowSource, add_fragment, compare_keys,
    narrow,
)

from hypercell.model.errors import Corrupt


cdef enum:
    GROUP_BLOCKS = 64  # that share a summary
    BULK_BLOCKS = 16  # a bulk reader takes up to this many from the cache at once, and so takes the GIL less often


cdef enum Goal:  # in the block that a source goes to
    FIRST_CELL
    LAST_CELL
    AT_KEY
    BEFORE_KEY
    ALL_PIECES


cdef extern from "Python.h":  # a list that no one changes may be read without the GIL
    PyObject* item_of "PyList_GET_ITEM"(PyObject*, Py_ssize_t) nogil


@cython.final
cdef class RowIndex:
    """A store's block index, with a summary of each group of its blocks. It is made once for a store."""

    cdef BlockIndex blocks
    cdef Py_ssize_t count
    cdef Buffer groups
    cdef bytearray checked  # 1 for each block that was found to be in order
    cdef int64_t greatest_timestamp

    def __cinit__(self, BlockIndex blocks not None):
        cdef Newest* group = NULL
        cdef Py_ssize_t block
        self.blocks, self.count, self.greatest_timestamp = blocks, blocks.count, INT64_MIN
        self.checked = bytearray(self.count)
        for block in range(self.count):
            if block % GROUP_BLOCKS == 0:
                group = <Newest*>extend(&self.groups, sizeof(Newest))
                group[0] = self.newest(block)
            raise_to(group, self.newest(block))
            self.greatest_timestamp = max(self.greatest_timestamp, group.timestamp)

    def __dealloc__(self):
        release(&self.groups)

    cdef inline void view(self, Py_ssize_t block, Cell* entry) noexcept nogil:
        view_cell((<const unsigned char**>self.blocks.records.data)[block], entry)

    cdef inline Newest newest(self, Py_ssize_t block) noexcept nogil:
        cdef Cell entry
        self.view(block, &entry)
        return Newest(entry.timestamp, entry.revision)

    cdef inline int compare_end(self, Py_ssize_t block, Slice row, Slice qualifier) noexcept nogil:
        cdef Cell entry
        self.view(block, &entry)
        return compare_keys(&entry, row, qualifier)

    cdef Py_ssize_t search(self, Slice row, Slice qualifier) noexcept nogil:
        """Return the first block that ends at or after a key; `count` if there is none."""
        cdef Py_ssize_t low = 0, high = self.count, middle
        while low < high:
            middle = (low + high) // 2
            if self.compare_end(middle, row, qualifier) < 0:
                low = middle + 1
            else:
                high = middle
        return low

    cdef bint is_in_order(self, Py_ssize_t block, const Columns* columns) noexcept:
        """Whether a block's keys ascend, and fit the index. Seeks in any other block might never end."""
        cdef Slice row, qualifier
        cdef bint is_piece = False
        cdef Cell last
        cdef int at
        last.row = last.qualifier = slice_at(NULL, 0)
        if block:
            self.view(block - 1, &last)
        for at in range(columns.count):
            row, qualifier = string_at(columns.rows, at), string_at(columns.qualifiers, at)
            is_piece = columns.orders[at] == IN_PIECES
            if is_piece and (columns.count > 1 or section_of(qualifier) == DELETIONS_SECTION):
                return False
            if compare_keys(&last, row, qualifier) >= is_piece:
                return False
            last.row, last.qualifier = row, qualifier
        if not is_piece and block + 1 < self.count and self.compare_end(block + 1, last.row, last.qualifier) == 0:
            return False
        return columns.count > 0 and self.compare_end(block, last.row, last.qualifier) == 0

    cdef bint may_hold(self, Py_ssize_t block, Slice row) noexcept nogil:
        cdef Cell entry
        self.view(block, &entry)
        return bloom_may_hold(entry.value, hash_key(row, 0), self.blocks.probes)

    cdef Py_ssize_t next_newer(self, Py_ssize_t block, Py_ssize_t last, int direction, Newest limit) noexcept nogil:
        """Return the first block from this one on that exceeds the limit, or else `last`."""
        while (last - block) * direction > 0:
            if not exceeds((<const Newest*>self.groups.data)[block // GROUP_BLOCKS], limit):
                block += (GROUP_BLOCKS if direction > 0 else -1) - block % GROUP_BLOCKS
            elif exceeds(self.newest(block), limit):
                return block
            else:
                block += direction
        return last


@cython.final
cdef class StoreSource(RowSource):
    """Takes its blocks from those that it was fed last, or from `cached`. Failing both, it `needs` to be fed."""

    cdef readonly object store  # for whoever feeds it
    cdef readonly Py_ssize_t needs  # the block that it is in, or waits for
    cdef RowIndex index
    cdef dict cached
    cdef bint counted  # among the hits and misses of the block cache
    cdef public bint is_bulk  # then its reads are no reason to keep a block
    cdef list blocks  # neighbours, from `first` up to `stop`
    cdef Py_ssize_t first, stop
    cdef const Columns* columns
    cdef int at
    cdef Goal goal
    cdef Slice goal_row, goal_qualifier
    cdef Buffer row  # for the key that `cover` seeks
    cdef Slice only_row  # if it is not null, no other is wanted, and the source ends at a block that lacks it
    cdef list pieces  # the blocks of the current key, if it is in pieces
    cdef Py_ssize_t first_piece, piece_count
    cdef StoreSource deletions  # a second place in the store, among a partition's range deletions

    def __cinit__(self, store, RowIndex index not None, dict cached not None, bint counted=True, bint is_bulk=False):
        self.store, self.index, self.cached, self.counted, self.is_bulk = store, index, cached, counted, is_bulk

    def __dealloc__(self):
        release(&self.row)

    def feed(self, *blocks):
        """Give it the block that it needs, and any that follow."""
        if self.state != WAITING or any(block is None for block in blocks):
            raise ValueError("the source needs no block")
        self.blocks = [<Block?>block for block in blocks]
        self.first, self.stop = self.needs, min(self.needs + len(blocks), self.index.count)
        for number in range(self.first, self.stop):
            self.check(number)
        self.index.blocks.block_misses += self.counted * len(blocks)

    cdef int check(self, Py_ssize_t number) except -1:
        """Call for a block that it holds, before it goes there."""
        self.index.checked[number] = self.index.is_in_order(number, &(<Block>self.blocks[number - self.first]).columns)
        if not self.index.checked[number]:
            self.first = self.stop = 0
            raise Corrupt(f"the cell store {self.store.path} is damaged: the keys of a block are not in order")
        return 0

    cdef Presence look_for(self, Slice row) noexcept nogil:
        cdef Cell entry
        self.only_row = row
        if self.deletions is not None:
            self.deletions.state = DONE
        if row.data == NULL:
            return ANYTHING
        cdef Py_ssize_t block = self.index.search(row, slice_at(NULL, 0))
        self.index.blocks.bloom_checks += 1
        if block == self.index.count or not self.index.may_hold(block, row):
            self.index.blocks.bloom_skips += 1
            return NOT_THERE
        self.index.view(block, &entry)
        return ANYTHING if entry.order else ONLY_ROWS

    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil:
        cdef Py_ssize_t block = self.needs
        if self.state != READY or self.index.compare_end(block, row, qualifier) < 0 or (
            block and self.index.compare_end(block - 1, row, qualifier) >= 0
        ):
            block = self.index.search(row, qualifier)
        self.goal_row, self.goal_qualifier = row, qualifier
        if before and (block == self.index.count or not self.index.may_hold(block, row)):
            self.go_to(block - 1, LAST_CELL)
        else:
            self.go_to(block, BEFORE_KEY if before else AT_KEY)

    cdef void step(self, int direction) noexcept nogil:
        self.at += direction
        if self.piece_count:
            self.leave(self.first_piece + (self.piece_count if direction > 0 else -1), direction)
        elif 0 <= self.at < self.columns.count:
            self.arrive()
        else:
            self.leave(self.needs + direction, direction)

    cdef void skip(self, Slice bound, int direction, Newest limit) noexcept nogil:
        cdef const Columns* columns = self.columns
        cdef int at = self.at, edge
        cdef Py_ssize_t last, block
        if self.piece_count or exceeds(Newest(columns.timestamps[at], columns.revisions[at]), limit):
            return
        edge = search_cells(columns, self.cell.row, bound) - (direction < 0)
        if not exceeds(self.index.newest(self.needs), limit):
            at = edge
        while (edge - at) * direction > 0 and not exceeds(Newest(columns.timestamps[at], columns.revisions[at]), limit):
            at += direction
        if 0 <= at < columns.count:
            self.at = at
            self.arrive()
            return
        last = self.index.search(self.cell.row, bound)
        block = self.index.next_newer(self.needs + direction, last, direction, limit)
        self.leave(block if (last - self.needs) * direction > 0 else self.needs + direction, direction)

    cdef int add_fragments(self, Buffer* fragments) except -1 nogil:
        cdef Py_ssize_t piece
        if not self.piece_count:
            return add_cell(fragments, self.columns, self.at)
        for piece in range(self.piece_count):
            add_cell(fragments, &(<Block>item_of(<PyObject*>self.pieces, piece)).columns, 0)
        return 0

    cdef int add_cover(self, Slice row, Slice key, Cover* cover) except -1 nogil:
        if self.deletions is None:
            with gil:
                self.deletions = StoreSource(self.store, self.index, self.cached, self.counted, self.is_bulk)
        return self.deletions.cover(row, key, cover)

    cdef int cover(self, Slice row, Slice key, Cover* cover) except -1 nogil:
        """Deletions are keyed by their end and leave no gap, so the first that ends after the key has it."""
        cdef Py_ssize_t block
        cdef Cell entry
        cdef Unpacker value
        assign(&self.row, row)
        put_byte(&self.row, DELETIONS_SECTION)
        append(&self.row, key)
        if not cover.backward:
            put_byte(&self.row, 0)
        self.goal_row = slice_at(self.row.data, row.size)
        self.goal_qualifier = slice_at(self.row.data + row.size, self.row.size - row.size)
        block = self.index.search(row, self.goal_qualifier)
        if block == self.index.count:
            return 1
        self.index.view(block, &entry)
        if not (entry.order and self.index.may_hold(block, row)):
            return 1
        self.go_to(block, AT_KEY)
        if self.state != READY:
            return self.state == DONE
        if same(self.cell.row, row) and section_of(self.cell.qualifier) == DELETIONS_SECTION:
            value = unpack(string_at(self.columns.values, self.at))
            key = take_sized(&value)
            narrow(cover, key if cover.backward else without_section(self.cell.qualifier))
            add_atoms(&cover.fragments, rest_of(&value), self.columns, self.at)
        return 1

    cdef void leave(self, Py_ssize_t block, int direction) noexcept nogil:
        # To see that a partition has ended would take the next block, which may be megabytes of some other value.
        if self.only_row.data and 0 <= block < self.index.count and not self.index.may_hold(block, self.only_row):
            block = -1
        self.go_to(block, FIRST_CELL if direction > 0 else LAST_CELL)

    cdef void go_to(self, Py_ssize_t block, Goal goal) noexcept nogil:
        self.needs, self.goal, self.piece_count = block, goal, 0
        self.state = WAITING if 0 <= block < self.index.count else DONE
        if not self.first <= block < self.stop:
            return
        self.columns = &(<Block>item_of(<PyObject*>self.blocks, block - self.first)).columns
        if goal < AT_KEY:
            self.at = 0 if goal == FIRST_CELL else self.columns.count - 1
        else:
            self.at = search_cells(self.columns, self.goal_row, self.goal_qualifier) - (goal == BEFORE_KEY)
        if self.at < 0:
            self.leave(block - 1, -1)
        elif self.at < self.columns.count:
            self.arrive()

    cdef inline void arrive(self) noexcept nogil:
        self.cell.row = string_at(self.columns.rows, self.at)
        self.cell.qualifier = string_at(self.columns.qualifiers, self.at)
        self.cell.op, self.state = self.columns.ops[self.at], READY
        if self.columns.orders[self.at] == IN_PIECES:
            self.first_piece = self.needs = self.index.search(self.cell.row, self.cell.qualifier)
            self.goal, self.state = ALL_PIECES, WAITING

    cdef int64_t greatest_timestamp(self) noexcept:
        return self.index.greatest_timestamp

    cdef RowSource wake(self):
        while self.state == WAITING:
            if not (self.first <= self.needs < self.stop or self.take_cached()):
                return self
            if self.goal == ALL_PIECES:
                self.take_piece()
                continue
            needed = self.needs
            self.go_to(needed, self.goal)
            if self.state == WAITING and self.needs == needed and self.goal != ALL_PIECES:
                raise Corrupt(f"the cell store {self.store.path} is damaged: a block ends before its index entry")
        if self.deletions is None or self.deletions.state != WAITING:
            return None
        if self.first <= self.deletions.needs < self.stop:
            self.deletions.blocks, self.deletions.first, self.deletions.stop = self.blocks, self.first, self.stop
        return self.deletions.wake()

    cdef int take_piece(self) except -1:
        cdef Block block = self.blocks[self.needs - self.first]
        self.pieces = [*(self.pieces if self.piece_count else ()), block]
        self.piece_count, self.columns, self.at = self.piece_count + 1, &block.columns, 0
        self.cell.row, self.cell.qualifier = string_at(block.columns.rows, 0), string_at(block.columns.qualifiers, 0)
        if self.needs + 1 < self.index.count and not self.index.compare_end(
            self.needs + 1, self.cell.row, self.cell.qualifier
        ):
            self.needs += 1
        else:
            self.state = READY
        return 0

    cdef bint take_cached(self) except -1:
        cdef Block block = self.cached.get(self.needs)
        cdef Py_ssize_t number
        if block is None:
            return False
        block.used |= not self.is_bulk
        self.blocks, self.first, self.stop = [block], self.needs, self.needs + 1
        while self.is_bulk and len(self.blocks) < BULK_BLOCKS and (block := self.cached.get(self.stop)) is not None:
            self.blocks.append(block)
            self.stop += 1
        for number in range(self.first, self.stop):
            if not self.index.checked[number]:  # it was cached for an index's hits, say, or by a read that failed
                self.check(number)
        self.index.blocks.block_hits += self.counted * len(self.blocks)
        return True


cdef inline int add_cell(Buffer* fragments, const Columns* columns, int at) except -1 nogil:
    return add_atoms(fragments, string_at(columns.values, at), columns, at)


cdef inline int add_atoms(Buffer* fragments, Slice atoms, const Columns* columns, int at) except -1 nogil:
    return add_fragment(fragments, new_fragment(atoms, columns.timestamps[at], columns.revisions[at]))


cdef int search_cells(const Columns* columns, Slice row, Slice qualifier) noexcept nogil:
    """Return how many cells lie before a key."""
    cdef int low = 0, high = columns.count, middle, order
    while low < high:
        middle = low + (high - low) // 2
        order = compare_slices(string_at(columns.rows, middle), row)
        if (order or compare_slices(string_at(columns.qualifiers, middle), qualifier)) < 0:
            low = middle + 1
        else:
            high = middle
    return low
