"""Counts requests, and samples the rows that they touch, in one call and one pass over their cells."""

cimport cython
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport Slice, bytes_of, slice_at, slice_of
from hypercell.model.kernels.buffer cimport scramble
from hypercell.model.kernels.cell cimport Header

from hypercell_idl.metrics import LATENCY_BOUNDS, Counts, Latency, RowSample


cdef extern from *:
    void __builtin_prefetch(const void*) nogil


cdef enum:
    READ = 0  # the values of hypercell_idl.metrics.Request
    SCAN = 1
    WRITE = 2
    KINDS = 3
    MOST_BUCKETS = 32
    ROW_BYTES = 256  # of the start of a long row key; landmarks and stretches keep no more
    TAIL_BYTES = 64  # of its end, which a sample keeps too
    SAMPLE_ROWS = 1024  # when a sample reaches this size, half of it is dropped
    LANDMARKS = 1024
    MOST_STRETCHES = 1024
    PREFETCH_BYTES = 2048  # each header gives the next one's address, so without prefetching every load stalls


SAMPLED_HEAD_BYTES, SAMPLED_BYTES = ROW_BYTES, ROW_BYTES + TAIL_BYTES

cdef int64_t bounds[MOST_BUCKETS]  # latency histogram bounds in nanoseconds; the last is infinite in effect
for _bucket, _seconds in enumerate([*LATENCY_BOUNDS, 9e9]):
    bounds[_bucket] = round(_seconds * 1e9)


cdef inline Slice shortened(Slice row) noexcept:
    return slice_at(row.data, min(row.size, <size_t>ROW_BYTES))


cdef bytes sampled(Slice row):
    """A long key loses its middle. Keys with a long prefix in common mostly differ at the end."""
    if row.size <= ROW_BYTES + TAIL_BYTES:
        return bytes_of(row)
    return bytes_of(shortened(row)) + bytes_of(slice_at(row.data + row.size - TAIL_BYTES, TAIL_BYTES))


cdef inline uint64_t quick_hash(Slice row) noexcept:
    """Much faster than the Bloom filter's hash. No stored format depends on it."""
    cdef uint64_t result = row.size, word = 0
    cdef size_t at = 0
    if row.size < 8:
        for at in range(row.size):
            result = result << 8 | row.data[at]
        return scramble(result)
    while at + 8 < row.size:
        memcpy(&word, row.data + at, 8)
        result = (result ^ word) * 0x9e3779b97f4a7c15ULL
        result ^= result >> 32
        at += 8
    memcpy(&word, row.data + row.size - 8, 8)
    return scramble(result ^ word)


@cython.final
cdef class Tally:
    """Monotonic counters."""

    cdef int64_t requests[KINDS]
    cdef int64_t cells[KINDS]
    cdef int64_t sizes[KINDS]
    cdef int64_t nanoseconds[KINDS]
    cdef int64_t buckets[KINDS][MOST_BUCKETS]

    cdef inline void add(
        self, int kind, bint continues, int64_t cells, int64_t size, int64_t nanoseconds, int bucket
    ) noexcept:
        self.requests[kind] += not continues
        self.cells[kind] += cells
        self.sizes[kind] += size
        self.nanoseconds[kind] += nanoseconds
        self.buckets[kind][bucket] += 1

    def counts(self):
        return Counts(
            self.requests[READ],
            self.requests[SCAN],
            self.requests[WRITE],
            self.cells[READ] + self.cells[SCAN],
            self.cells[WRITE],
            self.sizes[READ] + self.sizes[SCAN],
            self.sizes[WRITE],
        )

    def latencies(self):
        cdef int kind, bucket, count = len(LATENCY_BOUNDS) + 1
        return [
            Latency([self.buckets[kind][bucket] for bucket in range(count)], self.nanoseconds[kind])
            for kind in range(KINDS)
        ]


@cython.final
cdef class Sampler:
    """A uniform sample of the rows of the cells seen. The sampling rate halves whenever it fills, until `take`."""

    cdef list rows
    cdef int64_t seen, next  # the cells seen so far, and the index of the next one to sample
    cdef uint64_t stride, draws

    def __cinit__(self):
        self.rows, self.stride = [], 1

    def take(self):
        taken = RowSample(self.rows, self.seen)
        self.rows, self.stride, self.seen, self.next = [], 1, 0, 0
        return taken

    cdef int64_t keep(self, Slice row) except -1:
        """Sample this cell. The gap to the next is random, so that sampling cannot alias with a periodic workload."""
        cdef Py_ssize_t pair
        self.rows.append(sampled(row))
        if len(self.rows) == SAMPLE_ROWS:
            self.rows = [self.rows[2 * pair + self.draw() % 2] for pair in range(SAMPLE_ROWS // 2)]
            self.stride *= 2
        self.next += 1 + self.draw() % (2 * self.stride - 1)
        return self.next

    cdef inline uint64_t draw(self) noexcept:
        self.draws += 1
        return scramble(self.draws)


@cython.final
cdef class Landmarks:
    """A uniform sample of the distinct rows seen, however often each occurs: the row with the least hash per slot."""

    cdef public bint changed
    cdef uint64_t hashes[LANDMARKS]
    cdef dict by_slot

    def __cinit__(self):
        self.clear()

    def clear(self):
        cdef int slot
        self.by_slot = {}
        for slot in range(LANDMARKS):
            self.hashes[slot] = UINT64_MAX

    def add(self, rows):
        for row in rows:
            self.show(slice_of(row))

    def rows(self):
        return sorted(self.by_slot.values())

    cdef inline int show(self, Slice row) except -1:
        cdef uint64_t hashed = quick_hash(shortened(row))
        if hashed < self.hashes[hashed % LANDMARKS]:
            self.hashes[hashed % LANDMARKS] = hashed
            self.by_slot[hashed % LANDMARKS] = bytes_of(shortened(row))
            self.changed = True
        return 0


@cython.final
cdef class TableMeter:
    """The metrics of one table on one server. They outlive its ranges, so a split or a move loses nothing."""

    cdef readonly Tally tally
    cdef readonly Sampler read, written
    cdef readonly Landmarks landmarks
    cdef public dict stretches  # see hypercell_idl.metrics.Heat

    def __cinit__(self):
        self.tally, self.read, self.written, self.landmarks = Tally(), Sampler(), Sampler(), Landmarks()
        self.stretches = {}


@cython.final
cdef class RangeMeter:
    cdef readonly Tally tally
    cdef TableMeter table
    cdef Tally server

    def __cinit__(self, TableMeter table not None, Tally server not None):
        self.tally, self.table, self.server = Tally(), table, server

    cpdef count(self, int kind, bytes row, bytes packed, int64_t nanoseconds, bint continues=False):
        """Record a request, or a later page of one. A read of `row` that finds nothing is sampled as one cell."""
        if not 0 <= kind < KINDS:
            raise ValueError(f"{kind} is no kind of request")
        cdef Sampler sampler = self.table.written if kind == WRITE else self.table.read
        cdef Landmarks landmarks = self.table.landmarks
        cdef Slice whole = slice_of(packed or b""), key
        cdef const Header* header
        cdef const uint8_t* start = whole.data
        cdef uint64_t at = 0, length = whole.size
        cdef int64_t cells = 0, due = sampler.next - sampler.seen
        while at + sizeof(Header) <= length:
            header = <const Header*>(start + at)
            __builtin_prefetch(<const void*>(<size_t>header + PREFETCH_BYTES))
            at += sizeof(Header) + <uint64_t>header.row_size + header.qualifier_size + header.value_size
            if at > length:
                break
            key = slice_at(<const uint8_t*>(header + 1), header.row_size)
            if cells == due:
                due = sampler.keep(key) - sampler.seen
            if kind == WRITE:
                landmarks.show(key)
            cells += 1
        if kind == READ and not cells:
            if not due:
                sampler.keep(slice_of(row))
            sampler.seen += 1
        sampler.seen += cells
        if at != length:
            raise ValueError("packed cells end in the middle of a cell")
        self.add(kind, continues, cells, length, nanoseconds)

    def count_reads(self, list rows not None, list found not None, list durations not None):
        """Record a read of each row whose cells are not None. Return the longest of their durations."""
        cdef int64_t nanoseconds, longest = 0
        cdef Py_ssize_t at
        for at in range(len(rows)):
            if found[at] is not None:
                nanoseconds = durations[at]
                self.count(READ, rows[at], found[at], nanoseconds)
                longest = max(longest, nanoseconds)
        return longest

    def count_stretch(self, bytes after, bytes packed, int64_t cells, int64_t nanoseconds, bint continues=False):
        """Record a scan page by its first and last rows only, since even one pass over it would slow the scan."""
        cdef dict stretches = self.table.stretches
        cdef Slice whole = slice_of(packed)
        cdef const Header* header = <const Header*>whole.data
        if whole.size >= sizeof(Header) and whole.size >= sizeof(Header) + header.row_size:
            ends = bytes_of(shortened(slice_at(<const uint8_t*>(header + 1), header.row_size))), after[:ROW_BYTES]
            if len(stretches) < MOST_STRETCHES or ends in stretches:
                stretches[ends] = stretches.get(ends, 0) + cells
                self.add(SCAN, continues, cells, whole.size, nanoseconds)
                return
        self.count(SCAN, b"", packed, nanoseconds, continues)

    def count_rows(
        self, int kind, bytes row, int64_t requests, int64_t rows, int64_t size, int64_t nanoseconds, bint continues
    ):
        """Note reads of a typed table that were answered together. Their results count as cells of the one `row`."""
        if kind != READ and kind != SCAN:
            raise ValueError(f"{kind} is no kind of read")
        cdef Sampler sampler = self.table.read
        if row:
            sampler.seen += max(rows, requests) if kind == READ else rows
        while sampler.next < sampler.seen:
            sampler.keep(slice_of(row))
        for _ in range(requests):
            self.add(kind, continues, rows, size + rows * sizeof(Header), nanoseconds)
            rows = size = 0

    cdef inline void add(
        self, int kind, bint continues, int64_t cells, int64_t packed_size, int64_t nanoseconds
    ) noexcept:
        cdef int64_t size = packed_size - cells * sizeof(Header)
        cdef int bucket = 0
        while nanoseconds > bounds[bucket]:
            bucket += 1
        self.tally.add(kind, continues, cells, size, nanoseconds, bucket)
        self.table.tally.add(kind, continues, cells, size, nanoseconds, bucket)
        self.server.add(kind, continues, cells, size, nanoseconds, bucket)
