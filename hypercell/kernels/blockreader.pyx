"""Reads a cell store: its block index, its decoded blocks, and a cursor over them."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from hypercell.kernels.bloom cimport bloom_may_hold, hash_key
from hypercell.kernels.buffer cimport Buffer, Slice, bytes_of, extend, release, slice_at, slice_of
from hypercell.kernels.cell cimport Cell, compare_columns, packed_size, position, take_cell, view_cell
from hypercell.kernels.merge cimport DONE, READY, UNPLACED, WAITING, Cursor

from hypercell.errors import Corrupt


cdef struct ArrowArray:  # the leading fields of Arrow's C data interface
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children


cdef struct Strings:
    const int32_t* offsets
    const uint8_t* data


@cython.final
cdef class Block:
    """A view of a record batch that has the cell store's schema and has been validated."""

    cdef readonly size_t memory
    cdef public bint used  # set by each read, and cleared by the block cache
    cdef object owner
    cdef readonly int count
    cdef Strings rows, qualifiers, values
    cdef const uint8_t* families
    cdef const int64_t* timestamps
    cdef const int64_t* revisions
    cdef const uint8_t* ops
    cdef const uint8_t* orders

    def __cinit__(self, batch):
        _, self.owner = batch.__arrow_c_array__()
        cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(self.owner, "arrow_array")
        if array.n_children != 8 or array.length < 1 or any(array.children[i].offset for i in range(8)):
            raise ValueError("the record batch is not a block of cells")
        self.count, self.memory = array.length, batch.get_total_buffer_size()
        self.rows = strings_of(array.children[0])
        self.families = <const uint8_t*>array.children[1].buffers[1]
        self.qualifiers = strings_of(array.children[2])
        self.timestamps = <const int64_t*>array.children[3].buffers[1]
        self.values = strings_of(array.children[4])
        self.revisions = <const int64_t*>array.children[5].buffers[1]
        self.ops = <const uint8_t*>array.children[6].buffers[1]
        self.orders = <const uint8_t*>array.children[7].buffers[1]

    def row_at(self, int at):
        if not 0 <= at < self.count:
            raise IndexError(at)
        return bytes_of(string_at(self.rows, at))

    def find(self, bytes row):
        """Return how many cells lie before `row`."""
        cdef Cell key = position(slice_of(row), 0, slice_at(NULL, 0))
        return self.search(0, &key)

    def row_sizes(self):
        """Return the bytes of packed cells in each row."""
        cdef Cell cell
        cdef int at
        sizes = {}
        for at in range(self.count):
            self.view(at, &cell)
            row = bytes_of(cell.row)
            sizes[row] = sizes.get(row, 0) + packed_size(&cell)
        return sizes

    cdef inline void view_column(self, int at, Cell* cell) noexcept nogil:
        cell.row, cell.qualifier = string_at(self.rows, at), string_at(self.qualifiers, at)
        cell.family, cell.op = self.families[at], self.ops[at]

    cdef inline void view(self, int at, Cell* cell) noexcept nogil:
        self.view_column(at, cell)
        cell.value, cell.order = string_at(self.values, at), self.orders[at]
        cell.timestamp, cell.revision = self.timestamps[at], self.revisions[at]

    cdef int search(self, int low, const Cell* key) noexcept nogil:
        cdef int high = self.count, middle
        cdef Cell cell
        while low < high:
            middle = low + (high - low) // 2
            self.view_column(middle, &cell)
            if compare_columns(&cell, key) < 0:
                low = middle + 1
            else:
                high = middle
        return low


cdef inline Strings strings_of(const ArrowArray* array) noexcept:
    return Strings(<const int32_t*>array.buffers[1], <const uint8_t*>array.buffers[2])


cdef inline Slice string_at(Strings strings, int at) noexcept nogil:
    return slice_at(strings.data + strings.offsets[at], strings.offsets[at + 1] - strings.offsets[at])


@cython.final
cdef class BlockIndex:
    """For each block, its last cell, packed, with the block's Bloom filter in place of the value."""

    cdef readonly Py_ssize_t count
    cdef readonly size_t block_hits, block_misses, bloom_checks, bloom_skips  # as idl.figures.Lookups has them
    cdef bytes packed
    cdef Buffer records  # a pointer to each entry
    cdef int probes
    cdef bint by_family  # whether the filters hold (row, family), and not rows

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

    cdef inline void view(self, Py_ssize_t block, Cell* entry) noexcept nogil:
        view_cell((<const uint8_t**>self.records.data)[block], entry)

    cdef Py_ssize_t search(self, Py_ssize_t low, const Cell* key) noexcept nogil:
        cdef Py_ssize_t high = self.count, middle
        cdef Cell entry
        while low < high:
            middle = (low + high) // 2
            self.view(middle, &entry)
            if compare_columns(&entry, key) < 0:
                low = middle + 1
            else:
                high = middle
        return low


@cython.final
cdef class StoreCursor(Cursor):
    """Takes its blocks from `cached`. When the one that it `needs` is not there, it must be fed."""

    cdef readonly object store  # for whoever feeds it
    cdef readonly Py_ssize_t needs
    cdef BlockIndex index
    cdef dict cached
    cdef Block block, fed
    cdef bint counted  # among the hits and misses of the block cache
    cdef int at
    cdef const Cell* key  # to find in the block that it waits for; NULL for that block's first cell

    def __cinit__(self, store, BlockIndex index not None, dict cached not None, bint counted=True):
        self.store, self.index, self.cached, self.counted = store, index, cached, counted

    def feed(self, Block block not None):
        self.fed = block

    cdef void advance(self) noexcept nogil:
        self.at += 1
        if self.at < self.block.count:
            self.block.view(self.at, &self.cell)
        else:
            self.wait_for(self.needs + 1, NULL)

    cdef void seek(self, const Cell* key) noexcept nogil:
        if self.state == UNPLACED:
            self.wait_for(self.index.search(0, key), key)
            return
        self.at = self.block.search(self.at, key)
        if self.at < self.block.count:
            self.block.view(self.at, &self.cell)
        else:
            self.wait_for(self.index.search(self.needs + 1, key), key)

    cdef void wait_for(self, Py_ssize_t block, const Cell* key) noexcept nogil:
        self.needs, self.key = block, key
        self.state = WAITING if block < self.index.count else DONE

    cdef bint wake(self) except -1:
        cdef Block block = self.fed
        if block is None:
            block = self.cached.get(self.needs)
            if block is None:
                return False
            block.used = True
            self.index.block_hits += self.counted
        else:
            self.index.block_misses += self.counted
        self.block, self.fed = block, None
        self.at = block.search(0, self.key) if self.key else 0
        if self.at == block.count:
            raise Corrupt(f"the cell store {self.store.path} is damaged: a block ends before its index entry")
        block.view(self.at, &self.cell)
        self.state = READY
        return True
