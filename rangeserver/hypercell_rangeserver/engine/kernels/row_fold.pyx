"""Merges the fragments of a typed row. Reads, caches, flushes and compactions all use this one fold.

1. A tombstone hides each value in its reach that has no later timestamp, and that arrives before the tombstone lapses.
2. The other values of a cell are taken in the order of their arrival. Each replaces the one before if it beats it, or
   if that one has expired and lapsed.

A *complete* fold has all the history so far, and keeps the winner. A partial one cannot know what the missing part
hides, so it drops a value only for a winner that arrived no earlier: whatever hides that winner hides the loser too.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, uint8_t

from hypercell.model.kernels.buffer cimport compare_slices, extend, release
from hypercell.typed.kernels.fragment cimport (
    EXPIRED, NEVER, TOMBSTONE, AtomKind, Fragment, FragmentReader, next_atom, read_fragment,
)
from hypercell.typed.kernels.row_layout cimport ColumnInfo, column_info
from hypercell.typed.kernels.varint cimport null_slice
from hypercell_rangeserver.engine.kernels.lifetimes cimport end_of_value, expiry

cdef AtomKind DROPPED = <AtomKind>3


@cython.final
cdef class RowFold:
    """A partition is folded in the order of its keys, but its rows may come in any order.

    A complete fold also drops what is over by the second `horizon`. Nothing outside it may have arrived earlier.
    Without a layout, it knows of no dropped columns and of no elements.
    """

    def __cinit__(self, RowLayout layout, Lifetimes lifetimes not None, bint is_complete, int64_t horizon=INT64_MIN):
        self.layout, self.lifetimes, self.is_complete = layout, lifetimes, is_complete
        self.horizon = horizon if is_complete else INT64_MIN

    def __dealloc__(self):
        release(&self.room)
        release(&self.spare_room)
        release(&self.tombstones)
        release(&self.column_tombstones)

    cdef void enter_partition(self) noexcept nogil:
        self.tombstones.size = self.partition_depth = self.range_depth = 0

    cdef int hide_up_to(self, int64_t timestamp) except -1 nogil:
        """Act as if the partition that was just entered had a tombstone that never lapses."""
        cdef Tombstone tombstone = Tombstone(timestamp, INT64_MAX, NEVER, 0)
        self.partition_depth = self.range_depth = 1
        return self.push(&tombstone)

    cdef void leave_static_row(self) noexcept nogil:
        """Its tombstones are the partition's."""
        self.partition_depth = self.range_depth = self.row_depth

    cdef int fold_range(self, const Buffer* fragments) except -1 nogil:
        """Take the tombstones of range deletions, which hold for the rows until the next call."""
        self.range_depth = self.partition_depth
        self.enter_row()
        self.fold_row(fragments)
        self.range_depth = self.row_depth
        return 0

    cdef void enter_row(self) noexcept nogil:
        self.row_depth, self.tombstones.size = self.range_depth, self.range_depth * sizeof(Tombstone)
        self.column_tombstones.size = self.next_column_tombstone = self.column = 0

    cdef int fold_row(self, const Buffer* fragments) except -1 nogil:
        cdef size_t end, place
        cdef uint32_t column
        self.gather(fragments)
        cdef size_t start = count_settled(self), kept = start
        while start < self.count:
            column, end = self.atoms[start].column, start + 1
            while end < self.count and self.atoms[end].column == column:
                end += 1
            self.fold_column(start, end, &kept)
            start = end
            if column == 0:
                self.row_depth = depth_of(self)
            elif self.tombstones.size > self.row_depth * sizeof(Tombstone):
                for place in range(self.row_depth, depth_of(self)):
                    (<Tombstone*>extend(&self.column_tombstones, sizeof(Tombstone)))[0] = tombstone_at(self, place)[0]
                self.tombstones.size = self.row_depth * sizeof(Tombstone)
        self.count = kept
        return 0

    cdef int fold_element(self, const Buffer* fragments, uint32_t column) except -1 nogil:
        cdef const Tombstone* saved = <const Tombstone*>self.column_tombstones.data
        cdef size_t kept = 0, count = self.column_tombstones.size // sizeof(Tombstone)
        if column != self.column:
            self.column, self.tombstones.size = column, self.row_depth * sizeof(Tombstone)
            while self.next_column_tombstone < count and saved[self.next_column_tombstone].column <= column:
                if saved[self.next_column_tombstone].column == column:
                    self.push(&saved[self.next_column_tombstone])
                self.next_column_tombstone += 1
            self.column_depth = depth_of(self)
        self.gather(fragments)
        if self.count:
            self.fold_column(0, self.count, &kept)
        self.count, self.tombstones.size = kept, self.column_depth * sizeof(Tombstone)
        return 0

    cdef int gather(self, const Buffer* fragments) except -1 nogil:
        cdef const Fragment* fragment = <const Fragment*>fragments.data
        cdef FragmentReader reader
        cdef Atom* atom
        cdef bint is_sorted = True
        cdef size_t at
        self.room.size, self.hider, self.revision = 0, -1, 0
        for at in range(fragments.size // sizeof(Fragment)):
            reader, self.revision = read_fragment(&fragment[at]), max(self.revision, fragment[at].revision)
            while reader.packed.at < reader.packed.end:
                atom = <Atom*>extend(&self.room, sizeof(Atom))
                next_atom(&reader, atom)
                if <uint8_t*>atom > self.room.data and atom.column <= atom[-1].column and precedes(atom, atom - 1):
                    is_sorted = False
        self.atoms, self.count = <Atom*>self.room.data, self.room.size // sizeof(Atom)
        return 0 if is_sorted else self.sort()

    cdef int sort(self) except -1 nogil:
        """Each fragment is in order already, so this merges runs until there is one."""
        cdef size_t start, middle, end, merges = 2
        cdef Atom* out
        while merges > 1:
            self.spare_room.size = start = merges = 0
            out = <Atom*>extend(&self.spare_room, self.room.size)
            while start < self.count:
                middle = end_of_run(self.atoms, start, self.count)
                end = end_of_run(self.atoms, middle, self.count)
                merge_runs(self.atoms, start, middle, end, out)
                start, merges = end, merges + 1
            self.room, self.spare_room = self.spare_room, self.room
            self.atoms = out
        return 0

    cdef int fold_column(self, size_t start, size_t end, size_t* kept) except -1 nogil:
        """Move what remains of one column's atoms down to `kept`, and leave its tombstones on the stack."""
        cdef const ColumnInfo* info = NULL
        if self.layout is not None:
            info = column_info(self.layout, self.atoms[start].column)
        cdef bint was_dropped = info != NULL and info.was_dropped
        cdef const Atom* best = NULL
        cdef Atom* atom = &self.atoms[start]
        cdef Tombstone tombstone
        cdef size_t at
        if end == start + 1 and not (self.tombstones.size or was_dropped or atom.kind == TOMBSTONE):
            if atom.stamp.expires > self.horizon:
                if kept[0] != start:
                    self.atoms[kept[0]] = atom[0]
                kept[0] += 1
                return 0
        for at in range(end, start, -1):
            atom = &self.atoms[at - 1]
            if was_dropped and atom.stamp.timestamp <= info.dropped_at:
                atom.kind = DROPPED
            elif atom.kind == TOMBSTONE and self.is_covered(atom):
                atom.kind = DROPPED
            elif atom.kind == TOMBSTONE:
                tombstone = Tombstone(atom.stamp.timestamp, atom.stamp.arrived, 0, atom.column)
                tombstone.lapses = self.lifetimes.lapse(tombstone.arrived)
                self.push(&tombstone)
                if tombstone.lapses <= self.horizon:
                    atom.kind = DROPPED
        for at in range(end, start, -1):
            atom = &self.atoms[at - 1]
            if is_value(atom):
                if (best and compare_ranks(atom, best) <= 0) or self.is_covered(atom):
                    atom.kind = DROPPED
                else:
                    best = atom
        if self.is_complete:
            self.choose_winner(start, end)
        for at in range(start, end):
            if self.atoms[at].kind != DROPPED:
                self.atoms[kept[0]] = self.atoms[at]
                kept[0] += 1
        return 0

    cdef void choose_winner(self, size_t start, size_t end) noexcept nogil:
        """Of the values that are left, each beats those that arrived after it."""
        cdef Atom* winner = NULL
        cdef size_t at
        for at in range(start, end):
            if not is_value(&self.atoms[at]):
                continue
            if winner and self.atoms[at].stamp.arrived < end_of_value(self.lifetimes, &winner.stamp):
                self.atoms[at].kind = DROPPED
                continue
            if winner:
                winner.kind = DROPPED
            winner = &self.atoms[at]
        if winner and expiry(self.lifetimes, &winner.stamp) <= self.horizon:
            winner.kind = DROPPED if end_of_value(self.lifetimes, &winner.stamp) <= self.horizon else EXPIRED
            winner.value = winner.spelling = null_slice()

    cdef bint is_covered(self, const Atom* atom) noexcept nogil:
        """Whether a value is hidden, or a tombstone can hide nothing that another does not."""
        cdef const Tombstone* tombstone
        cdef size_t place
        for place in range(depth_of(self)):
            tombstone = tombstone_at(self, place)
            if atom.stamp.timestamp <= tombstone.timestamp and (
                atom.stamp.arrived <= tombstone.arrived
                or (atom.kind != TOMBSTONE and atom.stamp.arrived < tombstone.lapses)
            ):
                self.hider = place if self.hider < 0 else min(self.hider, <Py_ssize_t>place)
                return True
        return False

    cdef int push(self, const Tombstone* tombstone) except -1 nogil:
        (<Tombstone*>extend(&self.tombstones, sizeof(Tombstone)))[0] = tombstone[0]
        return 0


cdef inline size_t count_settled(RowFold fold) noexcept nogil:
    """Count the first atoms that `fold_column` would leave as they are. In a row that was written once, that is all."""
    cdef const Atom* atom = fold.atoms
    cdef const Atom* end = atom + (0 if fold.tombstones.size else fold.count)
    while atom < end and atom.kind != TOMBSTONE and atom.stamp.expires > fold.horizon:
        if atom + 1 < end and atom[1].column == atom.column:
            break
        if fold.layout is not None and column_info(fold.layout, atom.column).was_dropped:
            break
        atom += 1
    return atom - fold.atoms


cdef inline bint is_value(const Atom* atom) noexcept nogil:
    return atom.kind != TOMBSTONE and atom.kind != DROPPED


cdef inline int compare_ranks(const Atom* a, const Atom* b) noexcept nogil:
    """Cassandra's order: a later timestamp; one that expires; a later expiry; a shorter TTL; greater bytes."""
    if a.stamp.timestamp != b.stamp.timestamp:
        return 1 if a.stamp.timestamp > b.stamp.timestamp else -1
    if a.stamp.expires != b.stamp.expires:
        return 1 if b.stamp.expires == NEVER or b.stamp.expires < a.stamp.expires != NEVER else -1
    if a.stamp.expires != NEVER and a.stamp.arrived != b.stamp.arrived:
        return 1 if a.stamp.arrived > b.stamp.arrived else -1
    return compare_slices(a.value, b.value) or compare_slices(a.spelling, b.spelling)


cdef inline bint precedes(const Atom* a, const Atom* b) noexcept nogil:
    if a.column != b.column:
        return a.column < b.column
    if a.stamp.arrived != b.stamp.arrived:
        return a.stamp.arrived < b.stamp.arrived
    return compare_ranks(a, b) < 0


cdef inline size_t end_of_run(const Atom* atoms, size_t start, size_t count) noexcept nogil:
    start = min(start + 1, count)
    while start < count and not precedes(&atoms[start], &atoms[start - 1]):
        start += 1
    return start


cdef inline void merge_runs(const Atom* atoms, size_t start, size_t middle, size_t end, Atom* out) noexcept nogil:
    cdef size_t left = start, right = middle, at
    for at in range(start, end):
        if left == middle or (right < end and precedes(&atoms[right], &atoms[left])):
            out[at], right = atoms[right], right + 1
        else:
            out[at], left = atoms[left], left + 1
