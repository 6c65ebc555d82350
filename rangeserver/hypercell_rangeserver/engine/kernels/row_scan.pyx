"""Answers reads of a typed table that share one query: the reader, then the filters, the groups and the limits."""

cimport cython
from libc.stdint cimport INT32_MAX, int64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, compare_slices, contents, extend, release, reserve, same, slice_at,
    slice_of, starts_with, take_bytes,
)
from hypercell.typed.kernels.fragment cimport MAX_SECONDS, ROWS_SECTION, without_section
from hypercell.typed.kernels.key_bytes cimport put_byte
from hypercell.typed.kernels.row_calls cimport AGGREGATES, AVG, ONE_GROUP, REVERSED, STATIC_ROWS, Function
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell.typed.kernels.varint cimport (
    Unpacker, null_slice, take_at_most, take_count, take_number, take_optional, take_sized, unpack,
)
from hypercell_rangeserver.engine.kernels.aggregation cimport Aggregation
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.row_guide cimport Guide
from hypercell_rangeserver.engine.kernels.row_reader cimport (
    BETWEEN_PARTITIONS, DEAD_ROW, LIVE_ROW, PARTITION, PARTITION_END, PAUSED, RowReader,
)
from hypercell_rangeserver.engine.kernels.row_selectors cimport (
    BY_CLUSTERING_KEY, BY_PARTITION_KEY, BY_ROW, BY_STATIC_ROW, RowSelectors, Selector,
)
from hypercell_rangeserver.engine.kernels.row_terms cimport RowTerms

from hypercell.model.errors import Code, Unavailable
from hypercell_idl.typed_rows import Page, Position


cdef enum:
    STEPS_WITH_GIL = 200  # a point read is over before giving the GIL away would pay
    STEPS_PER_RUN = 10_000  # about a millisecond, after which the caller lets others go first
    LARGE_PAGE_BYTES = 16384  # a page that has this much after its first steps is likely to fill
    MOST_RESERVED_BYTES = 2 * 1024 * 1024


cdef enum State:  # of the current read
    NOT_BEGUN
    READING
    PAGE_FULL
    NO_MORE


@cython.final
cdef class RowScan:
    """Reads the rows in (start, end] as of the revision `now`.

    Once the pages together hold `page_size` bytes or have taken `most_steps`, the current one ends at the next row,
    and the reads after it get none. `partials` are the groups so far, for an aggregate, which has just one read. One
    that makes a single group gives its row only if it is to `finish`.
    """

    cdef readonly list pages
    cdef readonly bytes partial  # of a group that is not finished
    cdef readonly size_t results, result_bytes
    cdef RowReader reader
    cdef Guide guide  # if it follows an index
    cdef RowSelectors selectors
    cdef Aggregation aggregation
    cdef bytes query, range_start, range_end
    cdef list reads
    cdef size_t page_size
    cdef int64_t most_steps
    cdef bint is_finished, finishes_group

    cdef bint gives_static_rows, is_grouped
    cdef size_t per_partition_limit, group_by

    cdef State state
    cdef Buffer out, bound_bytes, scratch
    cdef size_t count, limit, most_bytes
    cdef int64_t first_step
    cdef Unpacker partitions  # those that are still to be read
    cdef size_t partitions_left
    cdef bint is_interval
    cdef Slice first_row  # of that interval, until the reader moves
    cdef Slice resume_key  # for the first partition, or null
    cdef size_t given  # results of the current partition
    cdef bint is_excluded  # that partition, by a filter

    def __cinit__(
        self, RowLayout layout, Lifetimes lifetimes, list sources, int64_t now, bytes start not None,
        bytes end not None, bytes query not None, list reads not None, size_t page_size, int64_t most_steps,
        partials=(), bint finish=True,
    ):
        self.reader = RowReader.__new__(RowReader, layout, lifetimes, sources)
        self.selectors, self.query, self.reads, self.pages, self.partial = self.reader.selectors, query, reads, [], b""
        self.range_start, self.range_end = start + b"\0", end + b"\0"
        self.page_size, self.most_steps = page_size, most_steps
        self.finishes_group, self.is_finished = finish, not reads
        self.take_query(layout, now)
        if self.aggregation is not None:
            for partial in partials:
                self.aggregation.merge(partial)

    def __dealloc__(self):
        release(&self.out)
        release(&self.bound_bytes)
        release(&self.scratch)

    @property
    def finished(self):
        return self.is_finished

    @property
    def steps(self):
        return self.reader.steps

    @property
    def dead_steps(self):
        return self.reader.dead_steps

    @property
    def row(self):
        """The row key of the partition that it read last."""
        return bytes_of(contents(&self.reader.partition)).rstrip(b"\0")

    def lookups(self, RowTerms terms not None):
        """Call before `run`. Return what the indexes could be asked, for a single read that goes forward."""
        if not self.selectors.has_tests or self.reader.direction < 0 or len(self.reads) != 1:
            return []
        self.begin_read(self.reads[0])
        if self.state != READING or self.partitions_left:
            return []
        return [lookup for lookup in terms.lookups(self.selectors) if self.is_interval or lookup.finds_rows]

    @property
    def interval(self):
        """After `lookups` gave some: the row key at which it starts, and that before which it ends."""
        if self.is_interval:
            return bytes_of(self.first_row), bytes_of(self.reader.end_row)
        return self.row, self.row + b"\0"

    @property
    def wanted(self):
        """After `lookups` gave some: how many rows it takes to fill the page, at most."""
        return self.limit if self.aggregation is None else INT32_MAX

    def follow(self, list hits, bint finds_rows):
        """After `lookups` gave some: read only what these sources of `row_hits.pyx` have."""
        self.guide = Guide(self.reader, hits, finds_rows)
        if self.reader.phase == BETWEEN_PARTITIONS:
            self.guide.start_at(self.first_row)

    def run(self):
        """Work until it is finished, or for a while. Return a source that must be fed, or None."""
        cdef int64_t pause_at = self.reader.steps + STEPS_PER_RUN
        while not self.is_finished and self.reader.steps < pause_at:
            if self.state == NOT_BEGUN:
                self.begin_read(self.reads[len(self.pages)])
            elif self.state != READING:
                self.end_read()
            elif (hungry := self.reader.merge.wake()) is not None:
                return hungry
            elif self.guide is not None and (hungry := self.guide.hits.wake()) is not None:
                return hungry
            elif self.reader.steps < self.first_step + STEPS_WITH_GIL:
                self.work(self.first_step + STEPS_WITH_GIL)
            else:
                if self.out.size >= LARGE_PAGE_BYTES:
                    reserve(&self.out, self.likely_size())
                with nogil:
                    self.work(pause_at)
        if self.state > READING:
            self.end_read()
        return None

    cdef size_t likely_size(self) noexcept:
        cdef size_t size = min(self.most_bytes, self.out.size // max(self.count, <size_t>1) * self.limit)
        return 0 if self.out.owner else min(size + size // 8, <size_t>MOST_RESERVED_BYTES)

    cdef int take_query(self, RowLayout layout, int64_t now) except -1:
        cdef Unpacker query = unpack(slice_of(self.query))
        cdef int flags = take_at_most(&query, 2 * ONE_GROUP - 1)
        cdef Selector* output
        self.reader.direction, self.gives_static_rows = -1 if flags & REVERSED else 1, flags & STATIC_ROWS
        self.per_partition_limit = take_at_most(&query, INT32_MAX)
        if self.per_partition_limit == INT32_MAX:
            self.per_partition_limit = <size_t>-1
        self.group_by = take_at_most(&query, layout.clustering.count)
        self.reader.set_time(now, <int64_t>take_at_most(&query, MAX_SECONDS) - 1)
        for _ in range(take_count(&query)):
            output = self.selectors.add_packed(&query)
            output.function = <Function>take_at_most(&query, AVG)
        self.selectors.output_count = self.selectors.count
        for _ in range(take_count(&query)):
            self.selectors.add_test(&query)
        if query.damaged or query.at < query.end or (flags & AGGREGATES and len(self.reads) > 1):
            raise ValueError("a query is not valid")
        if flags & AGGREGATES:
            self.aggregation, self.is_grouped = Aggregation(self.selectors), not flags & ONE_GROUP
        return self.selectors.seal()

    cdef int begin_read(self, bytes packed) except -1:
        cdef Unpacker read = unpack(slice_of(packed))
        cdef Slice start = null_slice(), end = start, row
        self.limit = take_at_most(&read, INT32_MAX)
        self.most_bytes = min(take_number(&read), self.page_size - self.result_bytes)
        self.take_slices(&read)
        self.partitions_left = take_count(&read)
        self.partitions = read
        if not self.partitions_left:
            start, end = take_sized(&read), take_sized(&read)
        for _ in range(self.partitions_left):
            row = take_sized(&read)
            if not read.damaged and not self.is_in_range(row):
                raise Unavailable(Code.NOT_SERVING, "the partition is not in this range")
        row, self.resume_key, self.given = take_optional(&read), null_slice(), 0
        if row.data:
            self.resume_key, self.given = take_sized(&read), take_at_most(&read, INT32_MAX)
        if read.damaged or read.at < read.end or not self.limit:
            raise ValueError("a read is not valid")
        self.state, self.count, self.first_step = READING, 0, self.reader.steps
        self.is_interval = not self.partitions_left
        if self.is_interval:
            return self.begin_interval(start, end, row)
        while row.data and self.partitions_left:  # to the partition of the position
            read, self.partitions_left = self.partitions, self.partitions_left - 1
            if same(take_sized(&self.partitions), row):
                if self.resume_key.size:
                    self.partitions, self.partitions_left = read, self.partitions_left + 1
                break
        return self.next_partition()

    cdef int take_slices(self, Unpacker* read) except -1:
        cdef size_t count = 2 * take_count(read), at, offset = 0
        self.reader.bounds.size = self.bound_bytes.size = 0
        cdef Slice* bounds = <Slice*>extend(&self.reader.bounds, count * sizeof(Slice))
        for at in range(count):
            bounds[at] = take_sized(read)
            put_byte(&self.bound_bytes, ROWS_SECTION)
            append(&self.bound_bytes, bounds[at])
        for at in range(count):
            bounds[at] = slice_at(self.bound_bytes.data + offset, bounds[at].size + 1)
            offset += bounds[at].size
        return 0

    cdef bint is_in_range(self, Slice row) except -1:
        return compare_slices(slice_of(self.range_start), row) <= 0 > compare_slices(row, slice_of(self.range_end))

    cdef int begin_interval(self, Slice start, Slice end, Slice after) except -1:
        cdef bint starts_inside = False
        if compare_slices(start, slice_of(self.range_start)) < 0:
            start = slice_of(self.range_start)
        if compare_slices(end, slice_of(self.range_end)) > 0:
            end = slice_of(self.range_end)
        if after.data and compare_slices(after, start) >= 0:
            starts_inside = self.resume_key.size > 0 and compare_slices(after, end) < 0
            assign(&self.scratch, after)
            if not starts_inside:
                put_byte(&self.scratch, 0)
            start = contents(&self.scratch)
        if not starts_inside:
            self.resume_key = null_slice()
        self.first_row = start
        return self.reader.open_interval(start, end, starts_inside)

    cdef int next_partition(self) except -1 nogil:
        if not self.partitions_left:
            self.state = NO_MORE
            return 0
        self.partitions_left -= 1
        return self.reader.open_partition(take_sized(&self.partitions))

    cdef int end_read(self) except -1:
        resume = None
        if self.state == PAGE_FULL:
            key = bytes_of(without_section(contents(&self.scratch)))
            resume = Position(bytes_of(contents(&self.reader.partition)), key, min(self.given, <size_t>INT32_MAX))
        if self.aggregation is not None:
            if self.state == NO_MORE and self.finishes_group and not self.is_grouped:
                self.aggregation.put_result(&self.out)
                self.count = 1
            elif self.aggregation.rows:
                self.partial = self.aggregation.partial()
        self.results, self.result_bytes = self.results + self.count, self.result_bytes + self.out.size
        self.pages.append(Page(take_bytes(&self.out), self.count, resume))
        self.state = NOT_BEGUN
        self.is_finished = (
            len(self.pages) == len(self.reads) or self.result_bytes >= self.page_size
            or self.reader.steps >= self.most_steps
        )
        return 0

    cdef int work(self, int64_t pause_at) except -1 nogil:
        cdef int event
        while self.state == READING and (event := self.next_event(pause_at)) != PAUSED:
            if event == LIVE_ROW and self.selectors.pass_tests(BY_CLUSTERING_KEY, BY_ROW):
                self.take_row()
            elif event == LIVE_ROW or event == DEAD_ROW:
                self.stop_if_full(contents(&self.reader.key))
            elif event == PARTITION:
                self.begin_partition()
            elif event == PARTITION_END:
                self.end_partition()
            else:
                self.next_partition()
        return 0

    cdef inline int next_event(self, int64_t pause_at) except -1 nogil:
        return self.reader.next(pause_at) if self.guide is None else self.guide.next(pause_at)

    cdef int begin_partition(self) except -1 nogil:
        if self.resume_key.size:
            self.reader.resume_after(self.resume_key)
        else:
            self.given = 0
        self.resume_key = null_slice()
        self.is_excluded = not self.selectors.pass_tests(BY_PARTITION_KEY, BY_STATIC_ROW)
        if self.is_excluded or self.given >= self.per_partition_limit:
            self.reader.leave_partition()
        return 0

    cdef int take_row(self) except -1 nogil:
        cdef Slice key = contents(&self.reader.key)
        if self.is_grouped:
            if self.aggregation.rows and not starts_with(key, contents(&self.aggregation.group)):
                self.end_group()
                if self.stop_if_full(contents(&self.aggregation.group)):
                    return 0
                if self.given >= self.per_partition_limit:
                    self.reader.leave_partition()
                    return 0
            if not self.aggregation.rows:
                key.size = self.reader.layout.prefix_size(key, self.group_by, &self.scratch)
                assign(&self.aggregation.group, key)
        self.put_row()
        if not self.stop_if_full(contents(&self.reader.key)) and self.given >= self.per_partition_limit:
            self.reader.leave_partition()
        return 0

    cdef inline int put_row(self) except -1 nogil:
        self.given += not self.is_grouped
        if self.aggregation is not None:
            return self.aggregation.add_row()
        self.count += 1
        return self.selectors.put_outputs(&self.out)

    cdef int end_group(self) except -1 nogil:
        self.count, self.given = self.count + 1, self.given + 1
        return self.aggregation.put_result(&self.out)

    cdef int end_partition(self) except -1 nogil:
        cdef bint has_rows = self.given or (self.is_grouped and self.aggregation.rows)
        if self.gives_static_rows and self.reader.static_is_live and not (has_rows or self.is_excluded):
            self.selectors.reset(BY_CLUSTERING_KEY)
            self.selectors.reset(BY_ROW)
            if self.selectors.pass_tests(BY_CLUSTERING_KEY, BY_ROW):
                self.put_row()
        if self.is_grouped and self.aggregation.rows:
            self.end_group()
        if self.is_interval or self.partitions_left:
            self.stop_if_full(null_slice())
        return 0

    cdef inline int stop_if_full(self, Slice key) except -1 nogil:
        """Return whether the page ends after this key, or prefix of keys. Null is the end of the partition."""
        if self.count < self.limit and (self.out.size < self.most_bytes or not self.count):
            if self.reader.steps < self.most_steps:
                return False
        self.state = PAGE_FULL
        assign(&self.scratch, key)
        return True
