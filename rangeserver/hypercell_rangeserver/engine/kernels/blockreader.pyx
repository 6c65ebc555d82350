"""Reads a cell store: its block index, its decoded blocks, and a cursor over them."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, extend, release, slice_at, slice_of
from hypercell.model.kernels.cell cimport Cell, compare_columns, packed_size, position, take_cell, view_cell
from hypercell_rangeserver.engine.kernels.block cimport Columns, decode_columns, string_at, view_at, view_column
from hypercell_rangeserver.engine.kernels.blockmessage cimport ZSTD, Message, parse_message
from hypercell_rangeserver.engine.kernels.bloom cimport bloom_may_hold, hash_key
from hypercell_rangeserver.engine.kernels.merge cimport DONE, READY, UNPLACED, WAITING, Cursor

from hypercell.model.errors import Corrupt


cdef enum:
    BULK_BLOCKS = 16  # a bulk reader takes up to this many from the cache at once, and so takes the GIL less often


cdef extern from "Python.h":  # an unchanging list may be read without the GIL
    PyObject* item_of "PyList_GET_ITEM"(PyObject*, Py_ssize_t) nogil

ctypedef const Columns* BlockCells
ctypedef const uint8_t** IndexEntries

ctypedef fused SortedKeys:
    BlockCells
    IndexEntries


cdef inline Py_ssize_t lower_bound(SortedKeys keys, Py_ssize_t low, Py_ssize_t high, const Cell* key) noexcept nogil:
    """Return the index of the first key in [low, high) that is at or after `key`, or else `high`."""
    cdef Py_ssize_t middle
    cdef Cell cell
    while low < high:
        middle = (low + high) >> 1
        if SortedKeys is BlockCells:
            view_column(keys, middle, &cell)
        else:
            view_cell(keys[middle], &cell)
        if compare_columns(&cell, key) < 0:
            low = middle + 1
        else:
            high = middle
    return low


@cython.final
cdef class Block:
    """One block, decoded and known to be valid."""

    def __dealloc__(self):
        free(self.columns.memory)

    @property
    def memory(self):
        return self.columns.memory_size

    @property
    def count(self):
        return self.columns.count

    def row_at(self, int at):
        if not 0 <= at < self.columns.count:
            raise IndexError(at)
        return bytes_of(string_at(self.columns.rows, at))

    def find(self, bytes row):
        """Return how many cells lie before `row`."""
        cdef Cell key = position(slice_of(row), 0, slice_at(NULL, 0))
        return lower_bound(<BlockCells>&self.columns, 0, self.columns.count, &key)

    def row_sizes(self):
        """Return the bytes of packed cells in each row."""
        cdef Cell cell
        cdef int at
        sizes = {}
        for at in range(self.columns.count):
            view_at(&self.columns, at, &cell)
            row = bytes_of(cell.row)
            sizes[row] = sizes.get(row, 0) + packed_size(&cell)
        return sizes


cdef Slice slice_in(const uint8_t[::1] data) except *:
    return slice_at(&data[0] if len(data) else NULL, len(data))


def decode_blocks(const uint8_t[::1] data, list sizes not None):
    """Decode neighbouring blocks, without the GIL. Return those before the first that is not valid."""
    cdef list blocks = [Block.__new__(Block) for _ in sizes]
    cdef PyObject* listed = <PyObject*>blocks
    cdef Slice rest = slice_in(data)
    cdef Buffer storage = Buffer(NULL, 0, 0, NULL)
    cdef Py_ssize_t done = 0, count = len(sizes)
    cdef size_t* size = <size_t*>extend(&storage, count * sizeof(size_t))
    try:
        for number in range(count):
            size[number] = sizes[number]
        with nogil:
            while done < count and size[done] <= rest.size:
                if not decode_columns(slice_at(rest.data, size[done]), &(<Block>item_of(listed, done)).columns):
                    break
                rest = slice_at(rest.data + size[done], rest.size - size[done])
                done += 1
    finally:
        release(&storage)
    return blocks[:done]


def is_zstd(const uint8_t[::1] data):
    """Whether the first block is compressed with zstd, which `decode_blocks` cannot decode."""
    cdef Message message
    return parse_message(slice_in(data), &message) and message.codec == ZSTD


def block_sizes(const uint8_t[::1] data):
    """Return the size of each block of a stream, up to the first thing that is not one."""
    cdef Py_ssize_t at = 0
    cdef Message message
    sizes = []
    while at < len(data) and parse_message(slice_at(&data[at], len(data) - at), &message):
        sizes.append(message.body.data + message.body.size - &data[at])
        at += sizes[-1]
    return sizes


@cython.final
cdef class BlockIndex:
    """For each block, its last cell, packed, with the block's Bloom filter in place of the value."""

    def __cinit__(self, bytes packed, int probes, bint by_family):
        cdef Slice rest = slice_of(packed)
        cdef const uint8_t* record = rest.data
        cdef Cell cell
        self.packed, self.probes, self.by_family = packed, probes, by_family
        while take_cell(&rest, &cell):
            (<const uint8_t**>extend(&self.records, sizeof(record)))[0] = record
            record = rest.data
            self.count += 1

    def __dealloc__(self):
        release(&self.records)

    def last_row(self, Py_ssize_t block):
        cdef Cell entry
        if not 0 <= block < self.count:
            raise IndexError(block)
        self.view(block, &entry)
        return bytes_of(entry.row)

    def find(self, bytes row):
        """Return the first block that ends at or after `row`; `count` if there is none."""
        cdef Cell key = position(slice_of(row), 0, slice_at(NULL, 0))
        return self.search(0, &key)

    def may_hold(self, bytes row, families):
        """Return False if there is certainly nothing, row deletes included, in these families of a row."""
        self.bloom_checks += self.probes > 0
        if self.may_hold_key(slice_of(row), 0):
            return True
        if self.by_family:
            for family in families:
                if self.may_hold_key(slice_of(row), family):
                    return True
        self.bloom_skips += self.probes > 0
        return False

    cdef bint may_hold_key(self, Slice row, uint16_t family) noexcept:
        """A key that is anywhere in the store is in the first block that ends at or after it."""
        cdef Cell key = position(row, family, slice_at(NULL, 0)), entry
        cdef Py_ssize_t block = self.search(0, &key)
        if block == self.count:
            return False
        self.view(block, &entry)
        return bloom_may_hold(entry.value, hash_key(row, family), self.probes)

    cdef bint lacks_row(self, Py_ssize_t block, Slice row) noexcept nogil:
        cdef Cell entry
        self.view(block, &entry)
        return not (self.by_family or bloom_may_hold(entry.value, hash_key(row, 0), self.probes))

    cdef void view(self, Py_ssize_t block, Cell* entry) noexcept nogil:
        view_cell((<const uint8_t**>self.records.data)[block], entry)

    cdef Py_ssize_t search(self, Py_ssize_t low, const Cell* key) noexcept nogil:
        return lower_bound(<IndexEntries>self.records.data, low, self.count, key)


@cython.final
cdef class StoreCursor(Cursor):
    """Reads from the blocks last fed to it, or from `cached`. On a miss it waits for the block number `needs`."""

    cdef readonly object store  # for whoever feeds it
    cdef readonly Py_ssize_t needs
    cdef BlockIndex index
    cdef dict cached
    cdef bint counted  # whether it counts towards the block cache's hits and misses
    cdef bint is_bulk  # a bulk read does not mark blocks as used
    cdef bytes only_row  # if set, the cursor ends at a block whose Bloom filter rules this row out
    cdef Slice row
    cdef list blocks  # neighbours, from `first` up to `stop`
    cdef Py_ssize_t first, stop
    cdef const Columns* columns  # of the current block
    cdef int at
    cdef const Cell* key  # the seek target in the awaited block; NULL for that block's first cell

    def __cinit__(
        self, store, BlockIndex index not None, dict cached not None, bint counted=True, bint is_bulk=False,
        bytes only_row=b"",
    ):
        self.only_row = only_row
        self.row = slice_of(only_row)
        self.store, self.index, self.cached, self.counted, self.is_bulk = store, index, cached, counted, is_bulk

    def feed(self, *blocks):
        """Give it the block that it needs, and any that follow."""
        if self.state != WAITING:
            raise ValueError("the cursor needs no block")
        self.blocks = [<Block?>block for block in blocks]
        self.first, self.stop = self.needs, min(self.needs + len(blocks), self.index.count)
        self.index.block_misses += self.counted * len(blocks)

    cdef void advance(self) noexcept nogil:
        self.at += 1
        if self.at < self.columns.count:
            view_at(self.columns, self.at, &self.cell)
        else:
            self.go_to(self.needs + 1, NULL)

    cdef void seek(self, const Cell* key) noexcept nogil:
        if self.state == UNPLACED:
            self.go_to(self.index.search(0, key), key)
            return
        self.at = lower_bound(<BlockCells>self.columns, self.at, self.columns.count, key)
        if self.at < self.columns.count:
            view_at(self.columns, self.at, &self.cell)
        else:
            self.go_to(self.index.search(self.needs + 1, key), key)

    cdef void go_to(self, Py_ssize_t block, const Cell* key) noexcept nogil:
        # Finding the end of the row would read the next block, which may be megabytes of another row's value.
        if self.row.size and 0 < self.stop <= block < self.index.count and self.index.lacks_row(block, self.row):
            block = self.index.count
        self.needs, self.key = block, key
        self.state = WAITING if block < self.index.count else DONE
        if block < self.stop:
            self.columns = &(<Block>item_of(<PyObject*>self.blocks, block - self.first)).columns
            self.at = lower_bound(<BlockCells>self.columns, 0, self.columns.count, key) if key else 0
            if self.at < self.columns.count:
                view_at(self.columns, self.at, &self.cell)
                self.state = READY

    cdef bint wake(self) except -1:
        if self.needs >= self.stop and not self.take_cached():
            return False
        self.go_to(self.needs, self.key)
        if self.state != READY:
            raise Corrupt(f"the cell store {self.store.path} is damaged: a block ends before its index entry")
        return True

    cdef bint take_cached(self) except -1:
        cdef Block block = self.cached.get(self.needs)
        if block is None:
            self.blocks = None  # it is done with them, and they may be huge
            return False
        block.used |= not self.is_bulk
        self.blocks, self.first, self.stop = [block], self.needs, self.needs + 1
        while self.is_bulk and len(self.blocks) < BULK_BLOCKS and (block := self.cached.get(self.stop)) is not None:
            self.blocks.append(block)
            self.stop += 1
        self.index.block_hits += self.counted * len(self.blocks)
        return True
