"""Walks the partitions and rows of a typed table: the merge, then the fold, then the selectors.

It is a state machine that can pause between any two keys. Once a tombstone has hidden a row or an element, the sources
skip all that the same tombstone hides, so a deleted run costs a few seeks whatever its length.
"""

cimport cython
from libc.stdint cimport INT32_MAX, INT64_MAX, uint64_t

from hypercell.model.kernels.buffer cimport (
    append, assign, compare_slices, contents, release, same, slice_at, starts_with,
)
from hypercell.typed.kernels.clustering_key cimport AFTER_PREFIX, BEFORE_PREFIX
from hypercell.typed.kernels.fragment cimport (
    COLUMN_SHIFT, DELETIONS_SECTION, ELEMENT, NEVER, NS_PER_SECOND, ROW_FRAGMENT, ROWS_SECTION, VALUE, Fragment,
    section_of, static_key, without_section,
)
from hypercell.typed.kernels.key_bytes cimport AFTER, put_byte
from hypercell.typed.kernels.partition_key cimport decode_row_key, token_of_row
from hypercell.typed.kernels.row_calls cimport ITS_VALUE, WHOLE
from hypercell.typed.kernels.row_layout cimport REGULAR, STATIC, ColumnInfo, Role, column_info, split_after_row
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, take_at_most, take_sized, unpack
from hypercell_rangeserver.engine.kernels.lifetimes cimport expiry
from hypercell_rangeserver.engine.kernels.row_fold cimport Tombstone, tombstone_at
from hypercell_rangeserver.engine.kernels.row_selectors cimport (
    BY_CLUSTERING_KEY, BY_PARTITION_KEY, BY_ROW, BY_STATIC_ROW, PRESENCE, Selector, wants_element,
)
from hypercell_rangeserver.engine.kernels.view_cells cimport unwrap_value


cdef enum:
    STEPS_BEFORE_SEEK = 8  # stepping over a few unwanted elements is cheaper than a seek


cdef inline bint takes_plain_value(const Selector* selector) noexcept nogil:
    return selector.aspect == ITS_VALUE and selector.part == WHOLE and not selector.analysis


cdef inline bint take_plain_row(RowReader reader) noexcept nogil:
    """The fast path: give the selectors a row that one write made, of values that nothing hides and that never expire.

    Such a row needs no fold. For any other, return False; the selectors may then hold some of its values.
    """
    if reader.merge.fragments.size != sizeof(Fragment) or reader.fold.tombstones.size:
        return False
    if reader.seeks_newest or reader.layout.is_view:
        return False
    cdef Unpacker atoms = unpack((<const Fragment*>reader.merge.fragments.data).atoms)
    cdef Selector** selector = reader.selectors.starts[<int>BY_ROW]
    cdef Selector** end = reader.selectors.starts[BY_ROW + 1]
    cdef const ColumnInfo* info
    cdef uint64_t tag, column, least_column = 0
    cdef Slice value
    while atoms.at < atoms.end:
        tag = take_at_most(&atoms, 0xffffffffU)
        column = tag >> COLUMN_SHIFT
        if tag != column << COLUMN_SHIFT | VALUE or column < least_column:  # so it has no stamp and no spelling
            return False
        value, info, least_column = take_sized(&atoms), column_info(reader.layout, column), column + 1
        if atoms.damaged or info.was_dropped or (column and (info.role != REGULAR or info.has_elements)):
            return False
        while selector < end and selector[0].column <= column:
            if selector[0].column == column:
                if takes_plain_value(selector[0]):
                    selector[0].result = value
                elif selector[0].aspect == PRESENCE and selector[0].part == WHOLE:
                    selector[0].result = slice_at(value.data, 0)
                else:
                    return False
            selector += 1
    return least_column > 0


@cython.final
cdef class RowReader:
    def __cinit__(self, RowLayout layout not None, Lifetimes lifetimes not None, list sources not None):
        self.layout, self.lifetimes, self.direction, self.phase = layout, lifetimes, 1, FINISHED
        self.merge, self.selectors = RowMerge.__new__(RowMerge, sources), RowSelectors.__new__(RowSelectors, layout)
        self.fold = RowFold.__new__(RowFold, layout, lifetimes, True)

    def __dealloc__(self):
        release(&self.bounds)
        release(&self.after)
        release(&self.partition)
        release(&self.key)
        release(&self.boundary)
        release(&self.skip_bound)
        release(&self.partition_values)
        release(&self.clustering_values)
        release(&self.scratch)

    cdef void set_time(self, int64_t revision, int64_t now) noexcept:
        """`now` is a second by which to judge expiry, or -1 for that of the revision."""
        self.present = revision // NS_PER_SECOND
        self.now = self.present if now < 0 else now
        self.fold.horizon = min(self.now, self.present)

    cdef int open_partition(self, Slice row) except -1 nogil:
        """It gives PARTITION and PARTITION_END even if it is empty."""
        assign(&self.partition, row)
        self.merge.choose(contents(&self.partition))
        self.end_row, self.is_placed = null_slice(), self.merge.has_head
        self.must_advance = self.must_skip = False
        if self.is_placed:
            self.merge.seek(row, null_slice(), 1)
        return self.enter_partition()

    cdef int open_interval(self, Slice start, Slice end, bint starts_inside) except -1 nogil:
        """Read the partitions from `start` up to `end`, which must outlast the read.

        If it `starts_inside`, the first is `start` itself, even if that is empty.
        """
        self.merge.choose(null_slice())
        self.merge.seek(start, null_slice(), 1)
        self.end_row, self.is_placed, self.must_advance, self.must_skip = end, True, False, False
        self.phase = BETWEEN_PARTITIONS
        if starts_inside:
            assign(&self.partition, start)
            self.enter_partition()
        return 0

    cdef int resume_after(self, Slice key) except -1 nogil:
        """Call at PARTITION, to leave out the rows up to the last with this clustering key, or prefix of one."""
        put_byte(&self.after, ROWS_SECTION)
        append(&self.after, key)
        return put_byte(&self.after, AFTER) if self.direction > 0 else 0

    cdef int skip_to(self, Slice key) except -1 nogil:
        """Call at PARTITION or after a row, going forward, to leave out the rows before this qualifier."""
        if self.phase == BETWEEN_ROWS:
            self.phase, self.slices_begun = BETWEEN_SLICES, self.slices_begun - 1
        return assign(&self.after, key)

    cdef void leave_partition(self) noexcept nogil:
        self.phase = ENDING_PARTITION

    cdef int next(self, int64_t pause_at) except -1 nogil:
        """Return an `Event`. What the selectors hold lasts until the next call."""
        cdef int event = NO_EVENT
        while event == NO_EVENT:
            if self.phase == ENDING_PARTITION:
                self.phase, self.must_skip = LEAVING_PARTITION if self.end_row.data else FINISHED, False
                return PARTITION_END
            if self.phase == FINISHED:
                return EXHAUSTED
            if self.merge.waiting or self.steps >= pause_at:
                return PAUSED
            if self.must_advance:
                self.must_advance = False
                self.merge.advance()
                if self.merge.waiting:
                    return PAUSED
            self.steps += 1
            if self.must_skip:
                self.must_skip = False
                self.merge.skip(contents(&self.partition), contents(&self.skip_bound), self.skip_limit)
            elif self.phase == BETWEEN_ROWS:
                event = self.find_row()
            elif self.phase == IN_ELEMENTS:
                event = self.next_element()
            elif self.phase == AT_ROW:
                event = self.begin_row()
            elif self.phase == BETWEEN_SLICES:
                self.begin_slice()
            elif self.phase == BETWEEN_PARTITIONS:
                self.find_partition()
            else:
                self.pass_partition()
        return event

    cdef int note_deletions(self, Slice end) except -1 nogil:
        """Call at PARTITION, to count the range deletions from `boundary` up to `end` towards `newest`.

        Return 0 if it has to wait. The next call then goes on from where this one stopped.
        """
        while self.has_deletions and compare_slices(contents(&self.boundary), end) < 0:
            assign(&self.skip_bound, contents(&self.boundary))
            if not self.update_cover(contents(&self.skip_bound), False):
                return 0
            if compare_slices(contents(&self.boundary), contents(&self.skip_bound)) <= 0:
                break
        self.has_cover = False
        return 1

    cdef int find_partition(self) except -1 nogil:
        if self.merge.top == NULL or compare_slices(self.merge.top.row, self.end_row) >= 0:
            self.phase = FINISHED
            return 0
        assign(&self.partition, self.merge.top.row)
        return self.enter_partition()

    cdef int pass_partition(self) except -1 nogil:
        self.phase = BETWEEN_PARTITIONS
        if self.merge.direction > 0 and self.top_in_partition() == NULL:
            return 0
        put_byte(&self.partition, 0)
        if self.merge.direction > 0:
            return self.merge.move_on(contents(&self.partition), null_slice())
        return self.merge.seek(contents(&self.partition), null_slice(), 1)

    cdef int enter_partition(self) except -1 nogil:
        self.fold.enter_partition()
        if self.seeks_newest:
            self.fold.hide_up_to(self.floor)
        self.after.size = self.slices_begun = self.has_cover = 0
        self.level, self.phase = BY_STATIC_ROW, AT_ROW
        return assign(&self.key, static_key())

    cdef int begin_slice(self) except -1 nogil:
        cdef size_t count = self.bounds.size // (2 * sizeof(Slice))
        cdef bint is_on_its_way = self.is_placed and self.merge.direction == self.direction
        if self.slices_begun == count or (is_on_its_way and self.top_in_partition() == NULL):
            self.phase = ENDING_PARTITION
            return 0
        cdef const Slice* bounds = <const Slice*>self.bounds.data
        bounds += 2 * (self.slices_begun if self.direction > 0 else count - 1 - self.slices_begun)
        self.slice_start, self.slice_end, self.slices_begun = bounds[0], bounds[1], self.slices_begun + 1
        cdef Slice* near = &self.slice_start if self.direction > 0 else &self.slice_end
        if self.after.size and (compare_slices(near[0], contents(&self.after)) < 0) == (self.direction > 0):
            near[0] = contents(&self.after)
        if compare_slices(self.slice_start, self.slice_end) >= 0:
            return 0
        self.phase, self.is_placed = BETWEEN_ROWS, True
        if is_on_its_way:
            return self.merge.move_on(contents(&self.partition), near[0])
        return self.merge.seek(contents(&self.partition), near[0], self.direction)

    cdef int find_row(self) except -1 nogil:
        cdef const Cell* top = self.top_in_partition()
        cdef bint backward = self.direction < 0
        cdef ElementKey element
        if top == NULL or (
            compare_slices(top.qualifier, self.slice_start if backward else self.slice_end) < 0
        ) == backward:
            self.phase = BETWEEN_SLICES
            return NO_EVENT
        cdef Slice key = top.qualifier
        if top.op != ROW_FRAGMENT:
            self.layout.split_element(key, &element, &self.scratch)
            key = element.row
        if self.has_deletions and not (
            self.has_cover and (compare_slices(key, contents(&self.boundary)) < 0) != backward
        ):
            if not self.update_cover(key, backward):
                return NO_EVENT
        assign(&self.key, key)
        if backward and top.op != ROW_FRAGMENT:  # the elements of a row are read forward, after its tombstones
            self.phase = AT_ROW
            self.merge.seek(contents(&self.partition), contents(&self.key), 1)
            return NO_EVENT
        return self.begin_row()

    cdef int update_cover(self, Slice key, bint backward) except -1 nogil:
        if not self.merge.find_cover(contents(&self.partition), key, backward):
            return 0
        self.fold.fold_range(&self.merge.cover.fragments)
        assign(&self.boundary, self.merge.cover.boundary)
        self.has_cover = True
        if self.seeks_newest:
            self.note_fold()
        return 1

    cdef int begin_row(self) except -1 nogil:
        cdef const Cell* top = self.merge.top if self.phase == BETWEEN_ROWS else self.top_in_partition()
        cdef bint may_have_elements = self.level == BY_STATIC_ROW or (
            self.layout.has_elements and self.merge.direction > 0
        )
        cdef bint has_fragment = top != NULL and top.op == ROW_FRAGMENT and (
            self.phase == BETWEEN_ROWS or same(top.qualifier, contents(&self.key))
        )
        self.fold.enter_row()
        self.selectors.reset(self.level)
        self.is_live, self.is_spelt, self.unwanted, self.row_hider = False, False, 0, -1
        self.phase = IN_ELEMENTS
        if not has_fragment:
            return self.next_element()
        self.merge.gather()
        self.must_advance = True
        if not may_have_elements:
            if take_plain_row(self):
                self.is_live = True
                return self.end_row_and_move()
            self.selectors.reset(self.level)
        self.fold.fold_row(&self.merge.fragments)
        self.note_fold()
        self.take_atoms(may_have_elements)
        return NO_EVENT if may_have_elements else self.end_row_and_move()

    cdef int take_atoms(self, bint must_copy) except -1 nogil:
        cdef Selector** selector = self.selectors.starts[<int>self.level]
        cdef Selector** end = self.selectors.starts[self.level + 1]
        cdef Role role = STATIC if self.level == BY_STATIC_ROW else REGULAR
        cdef const ColumnInfo* info
        cdef const Atom* atom
        cdef int64_t ttl
        cdef size_t at
        for at in range(self.fold.count):
            atom = &self.fold.atoms[at]
            info, ttl = column_info(self.layout, atom.column), self.time_to_live(atom)
            if ttl < 0 or (info.role != role or info.has_elements if atom.column else role == STATIC):
                continue
            self.note_live(atom)
            while selector < end and selector[0].column <= atom.column:
                if selector[0].column == atom.column:
                    if must_copy or not takes_plain_value(selector[0]):
                        self.selectors.take_value(selector[0], atom, ttl, must_copy)
                    else:
                        selector[0].result = atom.value
                selector += 1
        return 0

    cdef int next_element(self) except -1 nogil:
        cdef const Cell* top = self.top_in_partition()
        cdef ElementKey key
        if top == NULL or not starts_with(top.qualifier, contents(&self.key)):
            self.selectors.finish(self.level)
            return self.end_static_row() if self.level == BY_STATIC_ROW else self.end_row_and_move()
        if top.op != ELEMENT:
            with gil:
                raise ValueError(f"a cell has the op {top.op} where an element should be")
        split_after_row(top.qualifier, self.key.size, &key)
        cdef const ColumnInfo* info = column_info(self.layout, key.column)
        cdef Selector** selector = self.selectors.find(self.level, key.column)
        cdef bint is_wanted = not self.is_live or (self.seeks_newest and self.touches_all[self.level == BY_ROW])
        while not is_wanted and selector < self.selectors.starts[self.level + 1] and selector[0].column == key.column:
            is_wanted, selector = wants_element(selector[0], key.element), selector + 1
        if is_wanted and info.has_elements and info.role == (STATIC if self.level == BY_STATIC_ROW else REGULAR):
            self.take_element(&key)
        else:
            self.pass_element(&key)
        return NO_EVENT

    cdef int take_element(self, const ElementKey* key) except -1 nogil:
        cdef Selector** selector = self.selectors.find(self.level, key.column)
        cdef int64_t ttl
        cdef size_t at
        self.merge.gather()
        self.fold.fold_element(&self.merge.fragments, key.column)
        self.note_fold()
        self.must_advance, self.unwanted = True, 0
        if self.fold.count == 0 and 0 <= self.fold.hider < <Py_ssize_t>self.fold.column_depth:  # not its own tombstone
            assign(&self.skip_bound, key.prefix)
            put_byte(&self.skip_bound, AFTER)
            self.plan_skip(self.fold.hider)
        for at in range(self.fold.count):
            if (ttl := self.time_to_live(&self.fold.atoms[at])) < 0:
                continue
            self.note_live(&self.fold.atoms[at])
            while selector < self.selectors.starts[self.level + 1] and selector[0].column == key.column:
                if wants_element(selector[0], key.element):
                    self.selectors.take_element(selector[0], key.element, &self.fold.atoms[at], ttl)
                selector += 1
        return 0

    cdef int pass_element(self, const ElementKey* key) except -1 nogil:
        """After a few steps, seek the next element that is wanted, or else the next column."""
        cdef Selector** selector = self.selectors.find(self.level, key.column)
        cdef Slice wanted = slice_at(<const char*>b"\xff", 1), low
        self.unwanted += 1
        if self.unwanted < STEPS_BEFORE_SEEK:
            self.must_advance = True
            return 0
        while selector < self.selectors.starts[self.level + 1] and selector[0].column == key.column:
            low, selector = contents(&selector[0].low), selector + 1
            if compare_slices(key.element, low) < 0 and compare_slices(low, wanted) < 0:
                wanted = low
        self.unwanted, self.must_advance = 0, compare_slices(wanted, key.element) <= 0
        assign(&self.scratch, key.prefix)
        append(&self.scratch, wanted)
        return self.merge.move_on(contents(&self.partition), contents(&self.scratch))

    cdef int64_t time_to_live(self, const Atom* atom) noexcept nogil:
        """Return the seconds that a value has left, 0 if it never expires, or -1 if it is not live."""
        if atom.kind != VALUE:
            return -1
        if atom.stamp.expires == NEVER:
            return 0
        cdef int64_t left = expiry(self.lifetimes, &atom.stamp) - self.now
        return min(left, INT32_MAX) if left > 0 else -1

    cdef int note_live(self, const Atom* atom) except -1 nogil:
        if atom.spelling.data and not self.is_live and self.level == BY_ROW:
            assign(&self.clustering_values, atom.spelling)
            self.is_spelt = True
        self.is_live = True
        return 0

    cdef void note_fold(self) noexcept nogil:
        cdef const Atom* atom
        cdef Selector** selector
        cdef size_t at
        self.dead_steps += self.fold.count == 0
        if 0 <= self.fold.hider < <Py_ssize_t>self.fold.range_depth:
            self.row_hider = self.fold.hider
        for at in range(self.fold.count if self.layout.is_view else 0):
            if self.time_to_live(&self.fold.atoms[at]) >= 0:
                unwrap_value(&self.fold.atoms[at])
        for at in range(self.fold.count if self.seeks_newest else 0):
            atom = &self.fold.atoms[at]
            selector = self.selectors.find(self.level, atom.column)
            if atom.column == 0 or self.touches_all[self.level == BY_ROW] or (
                selector < self.selectors.starts[self.level + 1] and selector[0].column == atom.column
            ):
                self.newest = max(self.newest, atom.stamp.timestamp)

    cdef void plan_skip(self, size_t hider) noexcept nogil:
        """A tombstone in force hides every key with no later timestamp. One that has lapsed surely hides the older."""
        cdef const Tombstone* tombstone = tombstone_at(self.fold, hider)
        self.must_skip, self.skip_limit = True, Newest(tombstone.timestamp, INT64_MAX)
        if tombstone.lapses <= self.present:
            self.skip_limit.revision = (tombstone.arrived + 1) * NS_PER_SECOND - 1

    cdef int end_static_row(self) except -1 nogil:
        cdef const Cell* top = self.top_in_partition()
        self.fold.leave_static_row()
        self.has_deletions = top != NULL and section_of(top.qualifier) == DELETIONS_SECTION
        self.static_is_live, self.level, self.phase = self.is_live, BY_ROW, BETWEEN_SLICES
        if self.selectors.starts[<int>BY_PARTITION_KEY] < self.selectors.starts[<int>BY_STATIC_ROW]:
            self.partition_values.size = 0
            decode_row_key(contents(&self.partition), self.layout.partition_count, &self.partition_values)
            self.selectors.take_keys(BY_PARTITION_KEY, contents(&self.partition_values))
            self.selectors.take_token(token_of_row(contents(&self.partition)))
        return PARTITION

    cdef int end_row_and_move(self) except -1 nogil:
        cdef Slice key = contents(&self.key), far = self.slice_end if self.direction > 0 else self.slice_start
        self.phase = BETWEEN_ROWS
        if far.size == key.size and far.data[far.size - 1] == (AFTER_PREFIX if self.direction > 0 else BEFORE_PREFIX):
            if starts_with(far, slice_at(key.data, key.size - 1)):  # no need for the next key, which may take a block
                self.phase, self.must_advance = BETWEEN_SLICES, False
        if self.phase == BETWEEN_ROWS and self.merge.direction != self.direction:
            self.merge.seek(contents(&self.partition), key, self.direction)
        if not self.is_live:
            if self.row_hider >= 0 and self.phase == BETWEEN_ROWS:
                if self.has_deletions and (compare_slices(contents(&self.boundary), far) < 0) == (self.direction > 0):
                    far = contents(&self.boundary)
                assign(&self.skip_bound, far)
                self.plan_skip(self.row_hider)
            return DEAD_ROW
        if self.selectors.starts[<int>BY_CLUSTERING_KEY] < self.selectors.starts[<int>BY_ROW]:
            if not self.is_spelt:
                self.clustering_values.size = 0
                self.layout.clustering.decode_into(without_section(key), &self.clustering_values)
            self.selectors.take_keys(BY_CLUSTERING_KEY, contents(&self.clustering_values))
        return LIVE_ROW

    cdef const Cell* top_in_partition(self) noexcept nogil:
        cdef const Cell* top = self.merge.top
        if top != NULL and same(top.row, contents(&self.partition)):
            return top
        return NULL
