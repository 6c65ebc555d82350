"""Finds the rows of a table whose views must change, and makes the updates from their images, in one turn.

A write's rows are read twice: without its cells, and with them. So the fold alone decides what a write does, and the
views cannot judge it otherwise. A deletion of a partition or a slice, and the build of a view, may reach any number of
rows. Those are taken in steps, each of which ends at a *position*: a partition and a bound in it.
"""

cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, assign, bytes_of, contents, extend, release, same, slice_of, starts_with, take_bytes,
)
from hypercell.model.kernels.cell cimport Cell, take_cell
from hypercell.typed.kernels.clustering_key cimport AFTER_PREFIX
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, RANGE_DELETION, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE, Atom, Fragment, FragmentReader, first_bound,
    fragment_of, last_bound, next_atom, read_fragment, section_of, static_key, without_section,
)
from hypercell.typed.kernels.key_bytes cimport MAX_KEY_VALUE_BYTES
from hypercell.typed.kernels.row_layout cimport ElementKey, RowLayout, column_info
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, take_sized, unpack
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.row_cache cimport RowCache
from hypercell_rangeserver.engine.kernels.row_image cimport RowImage, Wanted
from hypercell_rangeserver.engine.kernels.row_lookup cimport RowLookup
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge
from hypercell_rangeserver.engine.kernels.row_reader cimport DEAD_ROW, EXHAUSTED, LIVE_ROW, PARTITION
from hypercell_rangeserver.engine.kernels.view_diff cimport AFTER_CLEARING, ALL_VALUES, WHAT_CHANGED, Extent, ViewDiff
from hypercell_rangeserver.engine.kernels.view_projection cimport KEY_TOO_LONG, Projection

from hypercell.model.errors import Code, HypercellError
from hypercell_rangeserver.engine.kernels.row_lookup import BlockNeeded


cdef enum:
    ROW_COST_BYTES = 256  # what a step counts for each row or partition, beside its values


@cython.final
cdef class ViewUpdater:
    """Its updates have the revision `version`. `cells` are those of a write that the range does not have yet.

    `open_sources` gives new sources of the range, and `queued` has the cells of earlier writes that they lack. The
    views whose ids are in `incomplete` may lack a row, so they get all its values. `held` is as in `RowLookup`.
    """

    cdef readonly set needs  # stores and blocks, without which `written_rows` is void and a step has stopped early
    cdef readonly size_t long_keys  # how many rows a view has had to leave out
    cdef RowLayout layout
    cdef Lifetimes lifetimes
    cdef list views
    cdef frozenset incomplete
    cdef object open_sources
    cdef dict held
    cdef RowCache queued
    cdef RowMerge written
    cdef list deletions  # the partition, start and end of each, in order
    cdef RowImage before, after
    cdef ViewDiff diff
    cdef Wanted wanted
    cdef bint always_whole
    cdef Buffer elements, scratch, partition, bound
    cdef size_t cost

    def __cinit__(
        self, RowLayout layout not None, Lifetimes lifetimes, list views not None, frozenset incomplete not None,
        open_sources, bytes queued, dict held, bytes cells, int64_t version, int64_t applied,
    ):
        cdef RowCache written = RowCache()
        cdef Projection view
        self.layout, self.lifetimes, self.views, self.incomplete = layout, lifetimes, views, incomplete
        self.open_sources, self.held, self.needs = open_sources, held, set()
        self.diff, self.deletions = ViewDiff.__new__(ViewDiff, version, applied), wide_deletions(slice_of(cells))
        if queued:
            self.queued = RowCache()
            self.queued.insert_cells(slice_of(queued))
        written.insert_cells(slice_of(cells))
        sources = self.sources()
        self.before = RowImage.__new__(RowImage, layout, lifetimes, sources, held)
        self.after = RowImage.__new__(RowImage, layout, lifetimes, [*sources, written.source()], held)
        self.written = RowMerge.__new__(RowMerge, [written.source()])
        self.always_whole = layout.has_spellings or bool(incomplete)  # any element may spell the row's key
        for view in views:
            self.always_whole |= view.needs_all_elements
            self.wanted.needs_expiry |= view.needs_row_expiry

    def __dealloc__(self):
        release(&self.elements)
        release(&self.scratch)
        release(&self.partition)
        release(&self.bound)

    @property
    def deleted_partitions(self):
        """Those in which the write deletes more than single rows, in order."""
        return [deletion[0] for deletion in self.deletions]

    def take(self):
        """Return the updates that have been made."""
        return take_bytes(&self.diff.out)

    def written_rows(self):
        """Take the rows that the write names."""
        cdef RowMerge written = self.written
        cdef set deleted = set(self.deleted_partitions)
        cdef ElementKey element
        cdef Slice partition, key
        cdef bint clears
        written.choose(null_slice())
        written.seek(null_slice(), null_slice(), 1)
        while written.top != NULL:
            partition, key = written.top.row, written.top.qualifier
            if section_of(key) != ROWS_SECTION:
                written.advance()
                continue
            if written.top.op == ELEMENT:
                self.layout.split_element(key, &element, &self.scratch)
                key = element.row
            clears = self.list_elements(partition, key) or (len(deleted) > 0 and bytes_of(partition) in deleted)
            try:
                self.update_row(partition, key, clears)
            except BlockNeeded as needed:
                self.needs.add(needed.args)

    def deleted_rows(self, bytes partition, bytes bound, size_t step_bytes):
        """Take a step through the other rows that its deletions reach. Return the next position, if there is one."""
        cdef RowLookup lookup = self.new_lookup() if self.deletions else None
        cdef bytes row, start, end
        cdef size_t complete_size = 0
        self.cost, stopped_at = 0, None
        for row, start, end in self.deletions:
            if (row, end) <= (partition, bound):
                continue
            assign(&self.bound, slice_of(max(start, bound) if row == partition else start))
            try:
                is_finished = self.walk_deletion(lookup, slice_of(row), slice_of(end), step_bytes)
            except BlockNeeded as needed:  # the later deletions are walked only to learn what they need
                self.needs.add(needed.args)
                is_finished = False
            if not is_finished and stopped_at is None:
                stopped_at, complete_size = (row, bytes_of(contents(&self.bound))), self.diff.out.size
            if not is_finished and self.cost >= step_bytes:
                break
            partition, bound = row, end
        if stopped_at is not None:
            self.diff.out.size = complete_size
        return stopped_at

    def all_rows(self, bytes partition, bytes bound, bytes stop, size_t step_bytes):
        """The same for every row before the partition `stop`, as if the views had none."""
        cdef RowLookup lookup = self.new_lookup()
        cdef int event
        self.cost, self.wanted.is_all = 0, True
        assign(&self.partition, slice_of(partition))
        assign(&self.bound, slice_of(bound))
        lookup.set_slice(first_bound(), last_bound())
        lookup.reader.open_interval(slice_of(partition), slice_of(stop), True)
        try:
            while self.cost < step_bytes:
                if (event := lookup.next_event()) == EXHAUSTED:
                    return None
                if event == PARTITION and same(contents(&lookup.reader.partition), slice_of(partition)):
                    assign(&lookup.reader.after, slice_of(bound))
                elif event == PARTITION:
                    assign(&self.partition, contents(&lookup.reader.partition))
                    self.bound.size, self.cost = 0, self.cost + ROW_COST_BYTES
                elif event == LIVE_ROW or event == DEAD_ROW:
                    if event == LIVE_ROW:
                        self.send_row(contents(&self.partition), contents(&lookup.reader.key))
                    self.pass_row(contents(&lookup.reader.key))
        except BlockNeeded as needed:
            self.needs.add(needed.args)
        return bytes_of(contents(&self.partition)), bytes_of(contents(&self.bound))

    cdef list sources(self):
        return self.open_sources() if self.queued is None else [*self.open_sources(), self.queued.source()]

    cdef RowLookup new_lookup(self):
        """It finds the rows that have an image, so for it nothing has expired."""
        cdef RowLookup lookup = RowLookup(self.layout, self.lifetimes, self.sources(), self.held)
        lookup.reader.set_time(self.diff.version, 0)
        return lookup

    cdef bint list_elements(self, Slice partition, Slice key) except -1:
        """Pass the written cells of a row, and want its elements among them. Return whether others may be deleted."""
        cdef RowMerge written = self.written
        cdef const Fragment* fragments
        cdef bint clears = False
        cdef size_t at
        self.elements.size = 0
        while written.top != NULL and same(written.top.row, partition) and starts_with(written.top.qualifier, key):
            if written.top.op == ELEMENT:
                (<Slice*>extend(&self.elements, sizeof(Slice)))[0] = written.top.qualifier
            elif self.layout.has_elements:
                written.gather()
                fragments = <const Fragment*>written.fragments.data
                for at in range(written.fragments.size // sizeof(Fragment)):
                    clears |= deletes_several(self.layout, &fragments[at])
            written.advance()
        self.wanted.qualifiers = <const Slice*>self.elements.data
        self.wanted.count = self.elements.size // sizeof(Slice)
        return clears

    cdef bint walk_deletion(self, RowLookup lookup, Slice partition, Slice end, size_t step_bytes) except -1:
        """Go from `bound`, and move it on. Return false if the step ends first."""
        cdef bytes start = bytes_of(contents(&self.bound))
        cdef Slice key
        cdef int event
        if self.cost >= step_bytes:
            return False
        lookup.partition = partition
        lookup.open(slice_of(start), end)
        while (event := lookup.next_event()) == LIVE_ROW or event == DEAD_ROW:
            key = contents(&lookup.reader.key)
            if event == LIVE_ROW and not self.is_written(partition, key):
                self.update_row(partition, key, True)
            self.pass_row(key)
            if self.cost >= step_bytes:
                return False
        self.cost += ROW_COST_BYTES
        return True

    cdef int pass_row(self, Slice key) except -1:
        assign(&self.bound, key)
        self.bound.data[key.size - 1], self.cost = AFTER_PREFIX, self.cost + ROW_COST_BYTES
        return 0

    cdef bint is_written(self, Slice partition, Slice key) except -1:
        self.written.choose(partition)
        self.written.seek(partition, key, 1)
        cdef const Cell* top = self.written.top
        return top != NULL and same(top.row, partition) and starts_with(top.qualifier, key)

    cdef int update_row(self, Slice partition, Slice key, bint clears) except -1:
        """A write to a few elements of a large collection reads only those, unless a view then needs the whole row."""
        cdef Projection view
        cdef Extent extent
        self.read_images(partition, key, clears or self.always_whole)
        if not (self.before.is_whole and self.after.is_whole) and self.needs_whole_row():
            self.read_images(partition, key, True)
        clears &= self.before.count > 0 and self.before.items[self.before.count - 1].element.size > 0
        for view in self.views:
            self.diff.place(view, self.before, self.after)
            if self.diff.new.standing == KEY_TOO_LONG and self.diff.old.standing != KEY_TOO_LONG:
                cause = f"a key of the view {view.name} would be longer than the limit of {<int>MAX_KEY_VALUE_BYTES}"
                raise HypercellError(Code.BAD_KEY, f"{cause} bytes")
            extent = ALL_VALUES if self.incomplete and view.id in self.incomplete else WHAT_CHANGED
            self.diff.put_update(AFTER_CLEARING if clears else extent)  # one tombstone, not one for each element
        return 0

    cdef int read_images(self, Slice partition, Slice key, bint is_whole) except -1:
        self.wanted.is_all = is_whole
        self.before.read(partition, key, &self.wanted)
        self.after.read(partition, key, &self.wanted)
        self.cost += self.before.read_bytes
        return 0

    cdef bint needs_whole_row(self) except -1:
        for view in self.views:
            self.diff.place(view, self.before, self.after)
            if self.diff.needs_all_values():
                return True
        return False

    cdef int send_row(self, Slice partition, Slice key) except -1:
        self.before.read(partition, key, &self.wanted)
        self.cost += self.before.read_bytes
        for view in self.views:
            self.diff.place(view, None, self.before)
            self.long_keys += self.diff.new.standing == KEY_TOO_LONG
            self.diff.put_update(ALL_VALUES)
        return 0


cdef list wide_deletions(Slice cells):
    cdef list found = []
    cdef Fragment fragment
    cdef Unpacker value
    cdef Cell cell
    while take_cell(&cells, &cell):
        fragment, value = fragment_of(&cell), unpack(cell.value)
        if cell.op == RANGE_DELETION:
            found.append((bytes_of(cell.row), bytes_of(take_sized(&value)), bytes_of(without_section(cell.qualifier))))
        elif cell.op == ROW_FRAGMENT and same(cell.qualifier, static_key()) and deletes_several(None, &fragment):
            found.append((bytes_of(cell.row), bytes_of(first_bound()), bytes_of(last_bound())))
    found.sort()
    return found


cdef bint deletes_several(RowLayout layout, const Fragment* fragment) except -1:
    """Whether it has a tombstone for its row or, given the layout, for a whole collection."""
    cdef FragmentReader reader = read_fragment(fragment)
    cdef Atom atom
    while next_atom(&reader, &atom):
        if atom.kind == TOMBSTONE and (
            atom.column == 0 or (layout is not None and column_info(layout, atom.column).has_elements)
        ):
            return True
    return False
