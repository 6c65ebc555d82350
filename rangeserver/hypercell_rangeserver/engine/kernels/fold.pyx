"""The fold, shared by reads and compactions: decides which operations are live cells at a given moment.

A column's versions are defined by replaying its operations in revision order, with expiry tested
at each step. Storage sorts them by timestamp instead, so that a read can stop early and a column
of any size streams. The answer is the same, because a version lives from its revision until the
first of these, each of which is known by the time the stream reaches it:

    1. a later delete covers it (deletes sort ahead of what they may hide);
    2. it expires, under the TTL of that time;
    3. a write to the same timestamp replaces it;
    4. MAX_VERSIONS, as it was at that time, is filled by live versions that rank ahead of it.

With no deletes and no ALTER, the last step needs no history: the best few versions win.
A counter's operations do sort by revision, and are simply replayed.

For each cell of a sorted stream, call `boundary`; at a boundary, `take_counter` and `enter`; then `apply`.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, compare_slices, contents, extend, release, same, slice_at,
)
from hypercell.model.kernels.cell cimport (
    ADD, BY_REVISION, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, NEWEST_FIRST, PUT, SET, Cell, is_heading,
    ranks_before,
)
from hypercell_rangeserver.engine.kernels.retention cimport Retention, admit, expiry, start_timeline

# With a longer TTL, a negative timestamp (which ranks first) could be live when written and expire out of order.
cdef int64_t LONGEST_PLAIN_TTL = 30 * 365 * 86400 * 10**9


cdef struct Tombstone:
    int64_t revision
    int64_t timestamp
    size_t qualifier_at  # release 0.1.0 stored family deletes that hide only the qualifiers from their own on
    size_t qualifier_size


@cython.final
cdef class Fold:
    def __cinit__(self, Retention retention not None, int64_t now):
        self.retention, self.now = retention, now

    def __dealloc__(self):
        release(&self.row)
        release(&self.qualifier)
        release(&self.row_deletes)
        release(&self.family_deletes)
        release(&self.cell_deletes)
        release(&self.version_deletes)
        release(&self.family_delete_qualifiers)
        release(&self.timeline.spans)

    cdef Boundary boundary(self, const Cell* cell) noexcept nogil:
        if not (self.in_row and same(cell.row, contents(&self.row))):
            return NEW_ROW
        if cell.family != self.family:
            return NEW_FAMILY
        if is_heading(cell) or (self.in_column and same(cell.qualifier, contents(&self.qualifier))):
            return SAME_COLUMN
        return NEW_COLUMN

    cdef int enter(self, const Cell* cell, Boundary boundary) except -1 nogil:
        cdef int number
        if boundary == NEW_ROW:
            assign(&self.row, cell.row)
            self.in_row, self.row_deletes.size = True, 0
        if boundary >= NEW_FAMILY:
            self.family, self.order = cell.family, cell.order
            self.family_deletes.size = self.family_delete_qualifiers.size = 0
            self.rules, self.limit, self.has_limits = self.retention.families[cell.family], 0, False
            for number in range(self.rules.count):
                self.has_limits |= self.rules.first[number].max_versions > 0
                if self.rules.first[number].since <= self.now:
                    self.limit = self.rules.first[number].max_versions
        assign(&self.qualifier, cell.qualifier)
        self.in_column = not is_heading(cell)
        self.cell_deletes.size = self.version_deletes.size = self.next_version_delete = 0
        self.kept, self.has_version, self.has_timeline = 0, False, False
        return 0

    cdef int apply(self, const Cell* cell) except -1 nogil:
        """Take in one operation of a live family. Return whether it is a put that is alive now."""
        if cell.op == PUT:
            return self.apply_put(cell)
        if self.order == BY_REVISION and not is_heading(cell):
            return self.apply_to_counter(cell)
        return self.note_delete(cell)

    cdef bint is_plain(self) noexcept nogil:
        """Whether no delete or ALTER affects this column, and its versions expire in reverse rank order."""
        if self.row_deletes.size or self.family_deletes.size or self.cell_deletes.size or self.version_deletes.size:
            return False
        if self.rules.count != 1:
            return False
        return self.rules.first.ttl == 0 or (self.order == NEWEST_FIRST and self.rules.first.ttl <= LONGEST_PLAIN_TTL)

    cdef bint is_full(self) noexcept nogil:
        """Whether MAX_VERSIONS is reached, so that no later version of this column can be live."""
        return 0 < self.limit <= self.kept

    cdef int note_delete(self, const Cell* cell) except -1 nogil:
        cdef Tombstone tombstone = Tombstone(cell.revision, cell.timestamp, 0, 0)
        cdef Buffer* deletes = &self.version_deletes
        if cell.op == DELETE_ROW:
            deletes = &self.row_deletes
        elif cell.op == DELETE_CELL:
            deletes = &self.cell_deletes
        elif cell.op == DELETE_FAMILY:
            deletes = &self.family_deletes
            tombstone.qualifier_at, tombstone.qualifier_size = self.family_delete_qualifiers.size, cell.qualifier.size
            append(&self.family_delete_qualifiers, cell.qualifier)
        (<Tombstone*>extend(deletes, sizeof(Tombstone)))[0] = tombstone
        return 0

    cdef int apply_put(self, const Cell* cell) except -1 nogil:
        cdef bint repeats = self.has_version and cell.timestamp == self.timestamp
        cdef int64_t gone
        if self.is_plain():
            gone = INT64_MIN if repeats or self.is_full() else expiry(self.rules, cell.timestamp, cell.revision)
        elif repeats and self.order != NEWEST_FIRST and cell.revision < self.held_until:
            return False  # the first write to this timestamp was still there, and stays
        else:
            gone = self.end_of_life(cell.timestamp, cell.revision)
            gone = min(gone, self.first_version_delete(cell.timestamp, cell.revision))
            if repeats and self.order == NEWEST_FIRST:
                gone = min(gone, self.written)
            if self.has_limits:
                if not self.has_timeline:
                    start_timeline(&self.timeline, self.rules)
                    self.has_timeline = True
                admit(&self.timeline, cell.revision, &gone)
        self.has_version, self.timestamp, self.written, self.held_until = True, cell.timestamp, cell.revision, gone
        self.kept += gone > self.now
        return gone > self.now

    cdef int apply_to_counter(self, const Cell* cell) except -1 nogil:
        cdef int64_t amount
        if self.has_version and self.end_of_counter() <= cell.revision:
            self.has_version = False
        if cell.op == DELETE_CELL:
            self.has_version &= self.timestamp > cell.timestamp
        elif cell.op == DELETE_VERSION:
            self.has_version &= self.timestamp != cell.timestamp
        elif cell.value.size == sizeof(amount):
            if not self.has_version:
                self.has_version, self.total, self.timestamp = True, 0, INT64_MIN
            memcpy(&amount, cell.value.data, sizeof(amount))
            self.total = <int64_t>(<uint64_t>self.total + <uint64_t>amount) if cell.op == ADD else amount
            self.timestamp, self.written = max(self.timestamp, cell.timestamp), cell.revision
        return False

    cdef bint take_counter(self, Cell* counter) noexcept nogil:
        """If the column just ended is a counter that is alive now, give it as one SET."""
        if self.order != BY_REVISION or not self.has_version:
            return False
        self.has_version = False
        counter.row, counter.family, counter.qualifier = contents(&self.row), self.family, contents(&self.qualifier)
        counter.op, counter.order, counter.value = SET, BY_REVISION, slice_at(&self.total, sizeof(self.total))
        counter.timestamp, counter.revision = self.timestamp, self.written
        return self.end_of_counter() > self.now

    cdef int64_t end_of_counter(self) noexcept nogil:
        """Return when the counter expires or is deleted if it is not changed again. A change can only delay that."""
        return self.end_of_life(self.timestamp, self.written)

    cdef int64_t end_of_life(self, int64_t timestamp, int64_t written) noexcept nogil:
        """Return when a version expires, or is hidden by a row, family or cell delete."""
        cdef int64_t gone = expiry(self.rules, timestamp, written)
        gone = min(gone, self.first_delete(&self.row_deletes, timestamp, written))
        gone = min(gone, self.first_delete(&self.family_deletes, timestamp, written))
        return min(gone, self.first_delete(&self.cell_deletes, timestamp, written))

    cdef int64_t first_delete(self, const Buffer* deletes, int64_t timestamp, int64_t written) noexcept nogil:
        """Return the revision of the first delete after `written` that covers `timestamp`. They sort by revision."""
        cdef const Tombstone* tombstones = <const Tombstone*>deletes.data
        cdef size_t count = deletes.size // sizeof(Tombstone), low = 0, high = count, at
        cdef const uint8_t* qualifiers = self.family_delete_qualifiers.data
        cdef Slice first
        while low < high:
            at = (low + high) // 2
            if tombstones[at].revision < written:
                low = at + 1
            else:
                high = at
        for at in range(low, count):
            first = slice_at(qualifiers + tombstones[at].qualifier_at, tombstones[at].qualifier_size)
            if tombstones[at].timestamp >= timestamp and compare_slices(first, contents(&self.qualifier)) <= 0:
                return tombstones[at].revision
        return INT64_MAX

    cdef int64_t first_version_delete(self, int64_t timestamp, int64_t written) noexcept nogil:
        """The same for version deletes, which sort as the puts do and so are walked beside them."""
        cdef const Tombstone* tombstones = <const Tombstone*>self.version_deletes.data
        cdef size_t count = self.version_deletes.size // sizeof(Tombstone), at = self.next_version_delete
        while at < count and ranks_before(tombstones[at].timestamp, timestamp, self.order):
            at += 1
        self.next_version_delete = at
        while at < count and tombstones[at].timestamp == timestamp:
            if tombstones[at].revision > written:
                return tombstones[at].revision
            at += 1
        return INT64_MAX
