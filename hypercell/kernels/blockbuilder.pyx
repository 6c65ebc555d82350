"""Collects sorted cells as the Arrow buffers of one block, with its index entry and Bloom filter."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t

from hypercell.kernels.bloom cimport bloom_add, hash_key
from hypercell.kernels.buffer cimport Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at
from hypercell.kernels.cell cimport Cell, append_cell, packed_size
from hypercell.kernels.terms cimport Terms

PLACE_SHIFT = CELL_BITS


cdef enum:
    MAX_BLOCK_BYTES = 256 * 1024 * 1024  # far below Arrow's 2 GiB, and too small for 2**CELL_BITS cells
    LEAST_FILTER_BYTES = 8


@cython.final
cdef class BlockBuilder:
    def __cinit__(self, size_t block_size, double bits_per_key, int probes, bint by_family, Terms terms not None):
        """With no `probes`, there is no Bloom filter. Each cell is also given to `terms`."""
        self.terms = terms
        self.block_size = max(<size_t>1, min(block_size, <size_t>MAX_BLOCK_BYTES))
        self.bits_per_key, self.probes, self.by_family = bits_per_key, probes, by_family
        self.least_timestamp, self.greatest_timestamp = INT64_MAX, INT64_MIN

    def __dealloc__(self):
        release_strings(&self.rows)
        release_strings(&self.qualifiers)
        release_strings(&self.values)
        release(&self.families)
        release(&self.timestamps)
        release(&self.revisions)
        release(&self.ops)
        release(&self.orders)
        release(&self.key_hashes)

    cdef int add(self, const Cell* cell) except -1 nogil:
        cdef bint repeats = self.count and same(cell.row, self.last.row)
        if self.probes and not (repeats and (cell.family == self.last.family or not self.by_family)):
            (<uint64_t*>extend(&self.key_hashes, 8))[0] = hash_key(cell.row, cell.family if self.by_family else 0)
        self.last.row = slice_at(add_string(&self.rows, cell.row), cell.row.size)
        self.last.qualifier = slice_at(add_string(&self.qualifiers, cell.qualifier), cell.qualifier.size)
        self.last.family, self.last.op = cell.family, cell.op
        add_string(&self.values, cell.value)
        extend(&self.families, 1)[0] = <uint8_t>cell.family
        extend(&self.ops, 1)[0] = cell.op
        extend(&self.orders, 1)[0] = cell.order
        (<int64_t*>extend(&self.timestamps, 8))[0] = cell.timestamp
        (<int64_t*>extend(&self.revisions, 8))[0] = cell.revision
        self.least_timestamp = min(self.least_timestamp, cell.timestamp)
        self.greatest_timestamp = max(self.greatest_timestamp, cell.timestamp)
        self.terms.add(cell, <uint64_t>self.block_number << CELL_BITS | self.count)
        self.count += 1
        self.size += packed_size(cell)
        return 0

    def take(self):
        """Return the buffers of each column and the block's index entry, and start a new block."""
        if not self.count:
            raise ValueError("the block is empty")
        entry = self.index_entry()
        columns = [
            take_strings(&self.rows),
            [take_buffer(&self.families)],
            take_strings(&self.qualifiers),
            [take_buffer(&self.timestamps)],
            take_strings(&self.values),
            [take_buffer(&self.revisions)],
            [take_buffer(&self.ops)],
            [take_buffer(&self.orders)],
        ]
        self.count = self.size = self.key_hashes.size = 0
        self.block_number += 1
        return columns, entry

    cdef bytes index_entry(self):
        cdef size_t keys = self.key_hashes.size // 8, key
        cdef size_t size = max(<size_t>LEAST_FILTER_BYTES, <size_t>(keys * self.bits_per_key / 8) + 1) if keys else 0
        cdef bytearray bits = bytearray(size)
        cdef Buffer entry = Buffer(NULL, 0, 0)
        for key in range(keys):
            bloom_add(bits, size, (<uint64_t*>self.key_hashes.data)[key], self.probes)
        self.last.value = slice_at(<uint8_t*>bits, size)
        try:
            append_cell(&entry, &self.last)
            return bytes_of(contents(&entry))
        finally:
            release(&entry)


cdef inline const uint8_t* add_string(Strings* strings, Slice text) except NULL nogil:
    """Return where the copy lies."""
    if strings.offsets.size == 0:
        (<int32_t*>extend(&strings.offsets, 4))[0] = 0
    append(&strings.data, text)
    (<int32_t*>extend(&strings.offsets, 4))[0] = <int32_t>strings.data.size
    return strings.data.data + strings.data.size - text.size


cdef bytes take_buffer(Buffer* buffer):
    taken = bytes_of(contents(buffer))
    buffer.size = 0
    return taken


cdef list take_strings(Strings* strings):
    return [take_buffer(&strings.offsets), take_buffer(&strings.data)]


cdef void release_strings(Strings* strings) noexcept:
    release(&strings.offsets)
    release(&strings.data)
