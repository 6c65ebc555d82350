"""The merge of a typed table's flush or compaction: sources that are adjacent in age go in, and blocks come out."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t
from libc.stdlib cimport llabs

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, compare_slices, contents, release, same, slice_of, starts_with,
)
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.fragment cimport (
    DELETIONS_SECTION, ELEMENT, IN_PIECES, NEVER, NS_PER_SECOND, RANGE_DELETION, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE,
    VALUE, Atom, Fragment, encode_atoms, first_bound, last_bound, new_fragment, section_of, static_key, typed_cell,
)
from hypercell.typed.kernels.key_bytes cimport KeyReader, put_byte, put_integer, read_key, take_integer
from hypercell.typed.kernels.row_layout cimport ColumnInfo, ElementKey, RowLayout, column_info, split_after_row
from hypercell.typed.kernels.value_type cimport LIST
from hypercell.typed.kernels.varint cimport null_slice, put_sized
from hypercell_rangeserver.engine.kernels.blockbuilder cimport BlockBuilder
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes, end_of_value, expiry
from hypercell_rangeserver.engine.kernels.row_fold cimport RowFold
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge

from hypercell.model.limits import MAX_VALUE_BYTES
from hypercell.runtime.clock import TOLERANCE


cdef enum:
    STEPS_PER_RUN = 200_000  # even if they have kept nothing
    MICROSECONDS = 1_000_000


cdef int64_t TOLERANCE_SECONDS = TOLERANCE // NS_PER_SECOND + 1


@cython.final
cdef class RowRewrite:
    """Rewrites the rows in (start, end].

    With the oldest source among them it is `complete`, and drops what is over by the revision `now`, which no newer
    source may precede. Otherwise it drops only what can never matter (see `row_fold.pyx`).

    With `restamps`, it brings a range back from the future to `now`. Only live values remain then. Those that arrived
    later count as arriving now, and those whose timestamps came from the wrong clock get one from the last second.
    """

    cdef readonly bint finished
    cdef readonly size_t deletes  # among what it has kept, that may hide something older
    cdef size_t expiring
    cdef int64_t first_expiry, last_expiry  # of whole cells
    cdef int64_t first_gone  # of any value or tombstone
    cdef RowLayout layout
    cdef Lifetimes lifetimes
    cdef RowMerge merge
    cdef RowFold fold
    cdef BlockBuilder out
    cdef bytes end_row
    cdef Slice end
    cdef size_t piece_size
    cdef int64_t now, moved_elements
    cdef bint restamps

    cdef Buffer partition, key, qualifier, value, scratch
    cdef bint in_static_row, has_deletions, has_cover
    cdef Buffer boundary  # of the cover; while it writes range deletions, how far it has come

    # The range deletion that is being written, which grows for as long as its tombstones stay the same.
    cdef bint in_deletions, has_written_deletion
    cdef Buffer span_start, span_atoms
    cdef Fragment span

    def __cinit__(
        self, RowLayout layout not None, Lifetimes lifetimes not None, list sources, int64_t now, bint complete,
        bytes start, bytes end, BlockBuilder out not None, bint restamps=False, size_t piece_size=MAX_VALUE_BYTES,
    ):
        self.layout, self.lifetimes, self.out, self.now, self.restamps = layout, lifetimes, out, now, restamps
        self.merge, self.fold = RowMerge(sources), RowFold(layout, lifetimes, complete, now // NS_PER_SECOND)
        self.end_row, self.end, self.first_expiry, self.piece_size = end, slice_of(end), INT64_MAX, piece_size
        self.first_gone = NEVER
        cdef bytes first_row = start + b"\0"
        self.merge.choose(null_slice())
        self.merge.seek(slice_of(first_row), null_slice(), 1)

    def __dealloc__(self):
        release(&self.partition)
        release(&self.key)
        release(&self.qualifier)
        release(&self.value)
        release(&self.scratch)
        release(&self.boundary)
        release(&self.span_start)
        release(&self.span_atoms)

    def run(self, size_t cell_bytes):
        """Work until the new blocks hold that much, or a source runs out. Return a source that must be fed, or None."""
        cdef size_t pause_at = self.out.cell_bytes + cell_bytes, steps = 0
        hungry = self.merge.wake()
        if hungry is None:
            with nogil:
                while not (self.finished or self.merge.waiting or self.out.cell_bytes >= pause_at):
                    self.step()
                    steps += 1
                    if steps == STEPS_PER_RUN:
                        break
        return hungry

    @property
    def first_expired_at(self):
        """When the first value or tombstone that it has kept will expire or lapse; INT64_MAX for never."""
        return INT64_MAX if self.first_gone == NEVER else min(<object>self.first_gone * NS_PER_SECOND, INT64_MAX)

    @property
    def half_expired_at(self):
        """When half of what it has kept will have expired or lapsed, if those times are evenly spread; 0 for never."""
        if not self.expiring or 2 * self.expiring < self.out.cells:
            return 0
        first, last, cells = <object>self.first_expiry, <object>self.last_expiry, <object>self.out.cells
        return min(max(first + (last - first) * cells // (2 * self.expiring), 1) * NS_PER_SECOND, INT64_MAX)

    cdef int step(self) except -1 nogil:
        cdef const Cell* top = self.merge.top
        if self.in_deletions:
            return self.extend_deletion()
        if top == NULL or not same(top.row, contents(&self.partition)):
            if top == NULL or compare_slices(top.row, self.end) > 0:
                self.finished = True
                return self.out.end_block()
            assign(&self.partition, top.row)
            assign(&self.key, static_key())
            self.fold.enter_partition()
            self.fold.enter_row()
            self.in_static_row, self.has_deletions, self.has_cover = True, False, False
        if not starts_with(top.qualifier, contents(&self.key)) and not self.enter_row(top):
            return 0
        self.merge.gather()
        self.take(top)
        self.merge.advance()
        return 0

    cdef int enter_row(self, const Cell* top) except -1 nogil:
        """Return 0 if something else has to come first."""
        cdef ElementKey element
        cdef Slice key = top.qualifier
        if self.in_static_row:
            self.in_static_row = False
            self.fold.leave_static_row()
        if section_of(key) == DELETIONS_SECTION:
            self.has_deletions, self.in_deletions, self.has_written_deletion = True, True, False
            self.span = new_fragment(null_slice(), INT64_MIN, 0)
            assign(&self.boundary, first_bound())
            assign(&self.span_start, first_bound())
            return 0
        if top.op != ROW_FRAGMENT:
            self.layout.split_element(key, &element, &self.scratch)
            key = element.row
        if self.has_deletions and not (self.has_cover and compare_slices(key, contents(&self.boundary)) < 0):
            if not self.merge.find_cover(contents(&self.partition), key, False):
                return 0
            self.fold.fold_range(&self.merge.cover.fragments)
            assign(&self.boundary, self.merge.cover.boundary)
            self.has_cover = True
        assign(&self.key, key)
        self.fold.enter_row()
        return 1

    cdef int take(self, const Cell* top) except -1 nogil:
        cdef Slice qualifier = top.qualifier
        cdef ElementKey element
        if top.op == ROW_FRAGMENT:
            self.fold.fold_row(&self.merge.fragments)
        elif top.op == ELEMENT:
            split_after_row(qualifier, self.key.size, &element)
            self.fold.fold_element(&self.merge.fragments, element.column)
            if self.restamps and self.restamp_list_id(&element):
                qualifier = contents(&self.qualifier)
        else:
            with gil:
                raise ValueError(f"a cell has the op {top.op}, which this release does not know")
        if self.restamps:
            self.restamp()
        return self.put_atoms(top.op, qualifier) if self.fold.count else 0

    cdef int put_atoms(self, uint8_t op, Slice qualifier) except -1 nogil:
        cdef const Atom* atoms = self.fold.atoms
        cdef Fragment fragment = new_fragment(null_slice(), 0, self.fold.revision)
        cdef size_t start = 0, end = 0, size
        cdef bint is_split = False
        self.note_decay(op)
        while start < self.fold.count:
            size = 0
            while end < self.fold.count and size <= self.piece_size:
                size, end = size + sizeof(Atom) + atoms[end].value.size + atoms[end].spelling.size, end + 1
            is_split |= end < self.fold.count
            encode_atoms(&self.value, atoms + start, end - start, &fragment)
            self.put(op, qualifier, fragment, is_split)
            start = end
        return 0

    cdef int put(self, uint8_t op, Slice qualifier, Fragment fragment, bint is_piece) except -1 nogil:
        """The builder's last cell becomes the block's entry in the index, so the block's summary is kept there."""
        cdef Cell cell = typed_cell(op, contents(&self.partition), qualifier, fragment)
        cdef Cell* entry = &self.out.last
        if is_piece:
            cell.order = IN_PIECES
            self.out.end_block()
        if self.out.count == 0:
            entry.timestamp, entry.revision, entry.order = INT64_MIN, 0, 0
        entry.timestamp, entry.revision = max(entry.timestamp, cell.timestamp), max(entry.revision, cell.revision)
        entry.order |= section_of(qualifier) != ROWS_SECTION
        self.out.add(&cell)
        return self.out.end_block() if is_piece else 0

    cdef int extend_deletion(self) except -1 nogil:
        cdef Fragment fragment = new_fragment(null_slice(), 0, 0)
        cdef size_t at
        if not self.merge.find_cover(contents(&self.partition), contents(&self.boundary), False):
            return 0
        if compare_slices(self.merge.cover.boundary, contents(&self.boundary)) <= 0:
            with gil:
                raise ValueError("the range deletions of a partition are not in order")
        self.fold.fold_range(&self.merge.cover.fragments)
        self.fold.count *= not self.restamps
        for at in range(self.fold.count):  # so that equal tombstones give equal bytes
            fragment.revision = max(fragment.revision, self.fold.atoms[at].stamp.arrived * NS_PER_SECOND)
        encode_atoms(&self.scratch, self.fold.atoms, self.fold.count, &fragment)
        if not (
            fragment.timestamp == self.span.timestamp and fragment.revision == self.span.revision
            and same(fragment.atoms, self.span.atoms)
        ):
            self.put_deletion()
            self.note_decay(RANGE_DELETION)
            assign(&self.span_atoms, fragment.atoms)
            self.span = new_fragment(contents(&self.span_atoms), fragment.timestamp, fragment.revision)
        assign(&self.boundary, self.merge.cover.boundary)
        if not same(contents(&self.boundary), last_bound()):
            return 0
        if self.span.atoms.size or self.has_written_deletion:
            self.put_deletion()
        self.in_deletions = False
        return self.merge.move_on(contents(&self.partition), first_bound())

    cdef int put_deletion(self) except -1 nogil:
        if same(contents(&self.span_start), contents(&self.boundary)):
            return 0
        self.qualifier.size = self.value.size = 0
        put_byte(&self.qualifier, DELETIONS_SECTION)
        append(&self.qualifier, contents(&self.boundary))
        put_sized(&self.value, contents(&self.span_start))
        append(&self.value, self.span.atoms)
        cdef Fragment fragment = new_fragment(contents(&self.value), self.span.timestamp, self.span.revision)
        self.put(RANGE_DELETION, contents(&self.qualifier), fragment, False)
        self.has_written_deletion = True
        return assign(&self.span_start, contents(&self.boundary))

    cdef void note_decay(self, uint8_t op) noexcept nogil:
        """Note when a compaction could drop the values of the last fold, or failing those its tombstones."""
        cdef int64_t values_gone = INT64_MIN, rest_gone = INT64_MIN, gone
        cdef bint deletes = False
        cdef const Atom* atom
        cdef size_t at
        for at in range(self.fold.count):
            atom = &self.fold.atoms[at]
            if atom.kind == VALUE:
                gone = expiry(self.lifetimes, &atom.stamp)
                values_gone = max(values_gone, gone)
            elif atom.kind == TOMBSTONE:
                gone = self.lifetimes.lapse(atom.stamp.arrived)
                rest_gone = max(rest_gone, gone)
                deletes |= atom.column == 0 or op == ELEMENT
            else:
                gone = end_of_value(self.lifetimes, &atom.stamp)
                rest_gone = max(rest_gone, gone)
            self.first_gone = min(self.first_gone, gone)
        self.deletes += deletes and not self.fold.is_complete
        gone = rest_gone if values_gone == INT64_MIN else values_gone
        if INT64_MIN < gone < NEVER:
            self.expiring += 1
            self.first_expiry, self.last_expiry = min(self.first_expiry, gone), max(self.last_expiry, gone)

    cdef void restamp(self) noexcept nogil:
        cdef int64_t second = self.now // NS_PER_SECOND
        cdef size_t at, kept = 0
        cdef Atom atom
        for at in range(self.fold.count):
            atom = self.fold.atoms[at]
            if atom.kind != VALUE:
                continue
            if atom.stamp.arrived > second:
                if llabs(atom.stamp.timestamp // MICROSECONDS - atom.stamp.arrived) <= TOLERANCE_SECONDS:
                    atom.stamp.timestamp = self.now // 1000 - MICROSECONDS
                if atom.stamp.expires != NEVER:
                    atom.stamp.expires -= atom.stamp.arrived - second
                atom.stamp.arrived = second
            self.fold.atoms[kept], kept = atom, kept + 1
        self.fold.count, self.fold.revision = kept, self.now

    cdef int restamp_list_id(self, const ElementKey* element) except -1 nogil:
        """An element that was added to a list in the future keeps its place, but lets later ones pass it."""
        cdef const ColumnInfo* info = column_info(self.layout, element.column)
        cdef KeyReader reader = read_key(element.element)
        cdef int64_t id = take_integer(&reader)
        if not (info.has_elements and info.type.kind == LIST) or -self.now < id < self.now:
            return 0
        self.moved_elements += 1
        assign(&self.qualifier, element.prefix)
        put_integer(&self.qualifier, self.now if id > 0 else -self.now)
        put_integer(&self.qualifier, self.moved_elements)
        return 1
