"""Turns sorted cells into blocks (see blockmessage.pxd), each with its index entry and Bloom filter."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, contents, copy_to, extend, release, reserve, same, slice_at, slice_of, take_bytes,
)
from hypercell.model.kernels.cell cimport Cell, append_cell, packed_size
from hypercell_rangeserver.engine.kernels.blockmessage cimport (
    COLUMNS, FAMILIES, LZ4, NO_CODEC, OPS, ORDERS, PAIR_BYTES, PARTS, QUALIFIER_OFFSETS, QUALIFIERS, REVISIONS,
    ROW_OFFSETS, ROWS, TIMESTAMPS, VALUE_OFFSETS, VALUES, parse_message,
)
from hypercell_rangeserver.engine.kernels.bloom cimport bloom_add, hash_key
from hypercell_rangeserver.engine.kernels.lz4 cimport compress, frame_bound
from hypercell_rangeserver.engine.kernels.terms cimport Terms

PLACE_SHIFT = CELL_BITS


cdef enum:
    MAX_BLOCK_BYTES = 256 * 1024 * 1024  # far below Arrow's 2 GiB, and too small for 2**CELL_BITS cells
    LEAST_FILTER_BYTES = 8
    LARGE_VALUE_BYTES = 64 * 1024  # a value this large that also fills a block gets a block of its own
    HUGE_VALUE_BYTES = 4 * 1024 * 1024  # its block is built inside the bytes that `take` returns
    SPARE_BYTES = 4096  # extra room in that block, for the other columns and their padding
    LEAST_SAMPLE_BYTES = 4096
    LEAST_SAVING = 8  # a buffer is stored uncompressed unless it shrinks by 1 / LEAST_SAVING


@cython.final
cdef class BlockBuilder:
    def __cinit__(
        self, bytes model, size_t block_size, double bits_per_key, int probes, bint by_family, Terms terms not None
    ):
        """`model` is a template block: each new block copies its metadata and codec, and fills in its own sizes.

        With no `probes`, there is no Bloom filter. Each cell is also given to `terms`.
        """
        if not parse_message(slice_of(model), &self.places) or self.places.codec not in (NO_CODEC, LZ4):
            raise ValueError("the model is not a block with LZ4 or no codec")
        self.model, self.head = model, slice_at(<const uint8_t*>model, self.places.body.data - <const uint8_t*>model)
        self.terms = terms
        self.block_size = max(<size_t>1, min(block_size, <size_t>MAX_BLOCK_BYTES))
        self.bits_per_key, self.probes, self.by_family = bits_per_key, probes, by_family
        self.least_timestamp, self.greatest_timestamp = INT64_MAX, INT64_MIN

    def __dealloc__(self):
        for part in range(PARTS):
            release(&self.parts[part])
        release(&self.key_hashes)
        release(&self.filter)
        release(&self.blocks)
        release(&self.entries)
        release(&self.sizes)

    def take(self):
        """Return the finished blocks, their index entries, and the bytes of packed cells in each."""
        cdef const size_t* sizes = <const size_t*>self.sizes.data
        cell_bytes = [sizes[block] for block in range(self.sizes.size // sizeof(size_t))]
        self.sizes.size = 0
        return take_bytes(&self.blocks), take_bytes(&self.entries), cell_bytes

    cdef int add(self, const Cell* cell) except -1 nogil:
        cdef bint is_lone = cell.value.size >= max(<size_t>LARGE_VALUE_BYTES, self.block_size)
        if is_lone:
            self.end_block()
        cdef bint repeats = self.count and same(cell.row, self.last.row)
        if self.probes and not (repeats and (cell.family == self.last.family or not self.by_family)):
            (<uint64_t*>extend(&self.key_hashes, 8))[0] = hash_key(cell.row, cell.family if self.by_family else 0)
        self.last.row = slice_at(add_string(&self.parts[ROW_OFFSETS], cell.row), cell.row.size)
        self.last.qualifier = slice_at(add_string(&self.parts[QUALIFIER_OFFSETS], cell.qualifier), cell.qualifier.size)
        self.last.family, self.last.op = cell.family, cell.op
        if is_lone:
            self.borrow_value(cell)
        else:
            add_string(&self.parts[VALUE_OFFSETS], cell.value)
        extend(&self.parts[FAMILIES], 1)[0] = <uint8_t>cell.family
        extend(&self.parts[OPS], 1)[0] = cell.op
        extend(&self.parts[ORDERS], 1)[0] = cell.order
        (<int64_t*>extend(&self.parts[TIMESTAMPS], 8))[0] = cell.timestamp
        (<int64_t*>extend(&self.parts[REVISIONS], 8))[0] = cell.revision
        self.least_timestamp = min(self.least_timestamp, cell.timestamp)
        self.greatest_timestamp = max(self.greatest_timestamp, cell.timestamp)
        self.terms.add(cell, <uint64_t>self.block_number << CELL_BITS | self.count)
        self.count += 1
        self.size += packed_size(cell)
        return self.end_block() if self.size >= self.block_size else 0

    cdef int borrow_value(self, const Cell* cell) except -1 nogil:
        cdef int32_t* offsets = <int32_t*>extend(&self.parts[VALUE_OFFSETS], 8)
        offsets[0], offsets[1], self.lone_value = 0, <int32_t>cell.value.size, cell.value
        if cell.value.size >= HUGE_VALUE_BYTES:
            with gil:
                reserve(&self.blocks, self.blocks.size + self.head.size + frame_bound(packed_size(cell)) + SPARE_BYTES)
        return 0

    cdef inline Slice part(self, int number) noexcept nogil:
        return self.lone_value if number == VALUES and self.lone_value.size else contents(&self.parts[number])

    cdef int end_block(self) except -1 nogil:
        if self.count:
            self.key_bytes += self.parts[ROWS].size + self.parts[QUALIFIERS].size
            self.value_bytes += self.part(VALUES).size
            self.write_entry()
            self.write_message()
            (<size_t*>extend(&self.sizes, sizeof(size_t)))[0] = self.size
            self.cells, self.cell_bytes = self.cells + self.count, self.cell_bytes + self.size
            self.count = self.size = self.key_hashes.size = self.lone_value.size = 0
            self.block_number += 1
        return 0

    cdef int write_entry(self) except -1 nogil:
        cdef size_t keys = self.key_hashes.size // 8, key
        cdef size_t size = max(<size_t>LEAST_FILTER_BYTES, <size_t>(keys * self.bits_per_key / 8) + 1) if keys else 0
        self.filter.size = 0
        memset(extend(&self.filter, size), 0, size)
        for key in range(keys):
            bloom_add(self.filter.data, size, (<uint64_t*>self.key_hashes.data)[key], self.probes)
        self.last.value = contents(&self.filter)
        return append_cell(&self.entries, &self.last)

    cdef int write_message(self) except -1 nogil:
        cdef size_t start = self.blocks.size, body = start + self.head.size, padding
        cdef int number
        cdef uint64_t buffers[PARTS][2]
        append(&self.blocks, self.head)
        for number in range(PARTS):
            buffers[number][0] = self.blocks.size - body
            buffers[number][1] = self.write_part(self.part(number))
            self.parts[number].size, padding = 0, (0 - self.blocks.size) % 8
            memset(extend(&self.blocks, padding), 0, padding)
        cdef uint8_t* head = self.blocks.data + start
        memcpy(head + self.places.buffers_at, buffers, sizeof(buffers))
        put_number(head + self.places.body_size_at, self.blocks.size - body)
        put_number(head + self.places.count_at, self.count)
        for number in range(COLUMNS):
            put_number(head + self.places.columns_at + number * PAIR_BYTES, self.count)
        return 0

    cdef size_t write_part(self, Slice part) except? 0 nogil:
        """Return how many bytes it took."""
        if self.places.codec == NO_CODEC or part.size == 0:
            append(&self.blocks, part)
            return part.size
        cdef uint8_t* start = extend(&self.blocks, 8 + frame_bound(part.size))
        cdef uint8_t* end = compress(part, start + 8) if may_shrink(part, start) else NULL
        put_number(start, part.size)
        if end == NULL or <size_t>(end - start) > part.size - part.size // LEAST_SAVING:
            put_number(start, -1)
            end = copy_to(start + 8, part)
        self.blocks.size = end - self.blocks.data
        return end - start


cdef inline bint may_shrink(Slice part, uint8_t* scratch) except -1 nogil:
    """Try a sample from the middle first: to fail on all of an image or of hex digits would double a merge's work."""
    cdef size_t size = max(<size_t>LEAST_SAMPLE_BYTES, part.size // 16)
    if part.size < 4 * size:
        return True
    return <size_t>(compress(slice_at(part.data + part.size // 2, size), scratch) - scratch) < size - size // 16


cdef inline void put_number(uint8_t* out, int64_t number) noexcept nogil:
    memcpy(out, &number, sizeof(number))


cdef inline const uint8_t* add_string(Buffer* offsets, Slice text) except NULL nogil:
    """Add to a column whose data is the part after its `offsets`, and return where the copy lies."""
    cdef Buffer* data = offsets + 1
    if offsets.size == 0:
        (<int32_t*>extend(offsets, 4))[0] = 0
    append(data, text)
    (<int32_t*>extend(offsets, 4))[0] = <int32_t>data.size
    return data.data + data.size - text.size
