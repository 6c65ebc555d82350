"""The cell cache of a typed table: a tree of partitions, each with a tree of its keys (`fragment.pxd`).

A key has a chain of versions, which are never altered, so a reader takes the one of its moment. A write is merged
with the newest fragments of its key until the next is over twice as large. So a read meets few fragments however many
writes there were, and a small write does not copy a large row. A partition's range deletions are one key, whose
fragments are sorted runs. Its indexes are one more tree, of terms (`row_terms.pyx`), from which nothing is removed.

Everything lives in an arena that is freed whole. One thread inserts, and sources may live across its inserts; other
threads may read a cache only once it takes no more.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, uint8_t

from hypercell.model.kernels.buffer cimport compare_slices, contents, copy_to, extend, release, same, slice_at, slice_of
from hypercell.model.kernels.cell cimport take_cell
from hypercell.typed.kernels.fragment cimport (
    COLUMN_SHIFT, ELEMENT, RANGE_DELETION, ROW_FRAGMENT, ROWS_FAMILY, ROWS_SECTION, TOMBSTONE, encode_atoms,
    first_bound, fragment_of, last_bound, new_fragment, section_of, without_section,
)
from hypercell.typed.kernels.varint cimport Unpacker, rest_of, take_sized, unpack
from hypercell_rangeserver.engine.kernels.arena cimport allocate, free_arena
from hypercell_rangeserver.engine.kernels.key_tree cimport (
    Newest, Place, Probe, Slot, entry_at, find_newer, find_or_add, key_of, next_place, probe_for, seek_place, slots_of,
)
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.prefetch cimport prefetch
from hypercell_rangeserver.engine.kernels.row_merge cimport (
    ANYTHING, DONE, NOT_THERE, ONLY_ROWS, READY, Presence, RowSource, add_fragment, narrow,
)
from hypercell_rangeserver.engine.kernels.spare_pages cimport shared_spares


cdef enum:
    ALWAYS_MERGED_BYTES = 192
    PREFETCH_SLOTS = 6  # entries lie in the order of their arrival, so a scan prefetches this far ahead
    LINE_BYTES = 64


cdef Lifetimes SHORTEST = Lifetimes()  # what a tombstone hides under these, it hides under any


@cython.final
cdef class RowCache:
    def __cinit__(self, RowTerms terms=None):
        self.row_terms = terms
        self.arena.spares, self.greatest_timestamp = shared_spares(), INT64_MIN
        self.fold = RowFold.__new__(RowFold, None, SHORTEST, False)

    def __dealloc__(self):
        free_arena(&self.arena)
        release(&self.fragments)
        release(&self.encoded)
        release(&self.spans)
        release(&self.cover.fragments)

    @property
    def memory(self):
        """Bytes taken from the system."""
        return self.arena.size

    def insert(self, bytes packed):
        """Add stamped cells, in the order of their revisions. One of another family is only counted."""
        self.insert_cells(slice_of(packed))

    def retract(self, bytes packed):
        """Undo the insert of these cells, and any later writes to their keys."""
        cdef Slice rest = slice_of(packed)
        cdef Entry* entry
        cdef Cell cell
        while take_cell(&rest, &cell):
            entry = find(&self.partitions, cell.row) if cell.family == ROWS_FAMILY else NULL
            entry = find(<Tree*>entry.payload, key_in_cache(&cell)) if entry else NULL
            if entry:
                entry.payload = version_at(entry, cell.revision - 1)

    def source(self, int64_t now=INT64_MAX):
        """Return a source that sees the revisions up to `now`."""
        cdef CacheSource source = CacheSource.__new__(CacheSource)
        source.cache, source.now = self, now
        return source

    cdef int insert_cells(self, Slice packed) except -1:
        cdef Entry* partition = NULL
        cdef Cell cell
        self.size, self.changes = self.size + packed.size, self.changes + 1
        while take_cell(&packed, &cell):
            self.first_revision = self.first_revision or cell.revision
            self.last_revision = max(self.last_revision, cell.revision)
            if cell.family != ROWS_FAMILY:
                continue
            if partition == NULL or not same(key_of(partition), cell.row):
                partition = find_or_add(&self.partitions, &self.arena, cell.row, Newest(0, 0))
            if partition.payload == NULL:
                partition.payload = allocate(&self.arena, sizeof(Tree))
                (<Tree*>partition.payload)[0] = Tree(NULL, 0)
            self.add(partition, &cell)
        return 0

    cdef void clear(self) noexcept:
        """Its sources must seek before they are used again."""
        free_arena(&self.arena)
        self.arena = Arena(shared_spares(), NULL, NULL, 0, 0)
        self.partitions, self.terms, self.changes = Tree(NULL, 0), Tree(NULL, 0), self.changes + 1

    cdef int add(self, Entry* partition, const Cell* cell) except -1:
        if not ROW_FRAGMENT <= cell.op <= RANGE_DELETION:
            raise ValueError(f"a cell has the op {cell.op}, which this release does not know")
        cdef Newest newest = Newest(cell.timestamp, cell.revision)
        cdef Entry* entry = find_or_add(<Tree*>partition.payload, &self.arena, key_in_cache(cell), newest)
        if entry.mark and entry.mark != cell.op:
            raise ValueError("two cells with the same key are of different kinds")
        if self.row_terms is not None:
            self.index(partition, entry, cell, not entry.mark)
        entry.mark = cell.op
        if cell.op == RANGE_DELETION:
            entry.payload = self.merged_spans(<Version*>entry.payload, cell)
        else:
            entry.payload = self.merged_fragments(<Version*>entry.payload, fragment_of(cell))
        partition.mark |= section_of(key_of(entry)) != ROWS_SECTION
        self.greatest_timestamp = max(self.greatest_timestamp, cell.timestamp)
        self.cells, self.deletes = self.cells + 1, self.deletes + is_delete(cell)
        self.key_bytes += cell.row.size + cell.qualifier.size
        self.value_bytes += cell.value.size
        return 0

    cdef int index(self, const Entry* partition, const Entry* key, const Cell* cell, bint is_new_key) except -1:
        cdef const Tree* keys = <const Tree*>partition.payload
        self.row_terms.extract(cell, is_new_key and keys.depth == 0 and keys.root.count == 1, is_new_key)
        cdef Unpacker found = unpack(contents(&self.row_terms.found))
        cdef Posting* earlier
        cdef Posting* posting
        cdef Entry* term
        while found.at < found.end:
            term = find_or_add(&self.terms, &self.arena, take_sized(&found), Newest(0, 0))
            earlier = <Posting*>term.payload
            if earlier == NULL or earlier.key != key:
                posting = <Posting*>allocate(&self.arena, sizeof(Posting))
                posting[0] = Posting(earlier, earlier.count + 1 if earlier else 1, partition, key)
                term.payload = posting
        return 0

    cdef Version* new_version(self, Version* previous, Version* rest, Fragment fragment) except NULL:
        cdef Version* version = <Version*>allocate(&self.arena, sizeof(Version) + fragment.atoms.size)
        version[0] = Version(previous, rest, fragment.timestamp, fragment.revision, fragment.atoms.size)
        copy_to(<uint8_t*>(version + 1), fragment.atoms)
        return version

    cdef Version* merged_fragments(self, Version* previous, Fragment fragment) except NULL:
        cdef Version* rest = first_unmerged(previous, fragment.atoms.size)
        cdef Version* older = previous
        if rest != previous:
            self.fragments.size = 0
            while older != rest:
                add_fragment(&self.fragments, fragment_in(older))
                older = older.rest
            add_fragment(&self.fragments, fragment)
            self.fold.enter_row()
            self.fold.fold_row(&self.fragments)
            fragment.revision = self.fold.revision
            encode_atoms(&self.encoded, self.fold.atoms, self.fold.count, &fragment)
        return self.new_version(previous, rest, fragment)

    cdef Version* merged_spans(self, Version* previous, const Cell* cell) except NULL:
        cdef Unpacker value = unpack(cell.value)
        cdef Version* rest = first_unmerged(previous, sizeof(Span))
        cdef Span span
        span.start, span.end = self.keep(take_sized(&value)), self.keep(without_section(cell.qualifier))
        span.tombstones = new_fragment(rest_of(&value), cell.timestamp, cell.revision)
        self.sweep(slice_at(&span, sizeof(span)), previous, rest, cell.revision)
        self.fold.enter_partition()
        return self.new_version(previous, rest, new_fragment(contents(&self.spans), cell.timestamp, cell.revision))

    cdef int sweep(self, Slice added, Version* older, Version* rest, int64_t revision) except -1:
        """Merge a run with those from `older` up to `rest`, into `spans`."""
        cdef Slice key = first_bound()
        cdef Fragment fragment = new_fragment(key, 0, revision)
        cdef Version* version
        cdef Span* span = NULL
        self.spans.size = 0
        while compare_slices(key, last_bound()) < 0:
            self.cover.fragments.size, self.cover.boundary, version = 0, last_bound(), older
            cover_by_run(added, key, &self.cover)
            while version != rest:
                cover_by_run(fragment_in(version).atoms, key, &self.cover)
                version = version.rest
            if self.cover.fragments.size:
                self.fold.fold_range(&self.cover.fragments)
                encode_atoms(&self.encoded, self.fold.atoms, self.fold.count, &fragment)
                if span == NULL or span.tombstones.timestamp != fragment.timestamp or not (
                    same(span.end, key) and same(span.tombstones.atoms, fragment.atoms)
                ):
                    span = <Span*>extend(&self.spans, sizeof(Span))
                    span.start, span.tombstones = key, fragment
                    span.tombstones.atoms = self.keep(fragment.atoms)
                span.end = self.cover.boundary
            key = self.cover.boundary
        return 0

    cdef Slice keep(self, Slice text) except *:
        cdef uint8_t* copy = <uint8_t*>allocate(&self.arena, text.size + 1)
        copy_to(copy, text)
        return slice_at(copy, text.size)


@cython.final
cdef class CacheSource(RowSource):
    cdef RowCache cache
    cdef int64_t now
    cdef Place partition, place
    cdef const Version* version
    cdef uint64_t changes_seen

    cdef Presence look_for(self, Slice row) noexcept nogil:
        self.partition, self.changes_seen = seek_place(&self.cache.partitions, row, False), self.cache.changes
        if row.data == NULL:
            return ANYTHING
        if not self.is_in(row):
            return NOT_THERE
        return ANYTHING if entry_at(self.partition).mark else ONLY_ROWS

    cdef void seek(self, Slice row, Slice qualifier, bint before) noexcept nogil:
        if self.changes_seen != self.cache.changes or not self.is_in(row):
            self.partition, self.changes_seen = seek_place(&self.cache.partitions, row, False), self.cache.changes
        if self.is_in(row):
            self.enter(qualifier, before)
        elif self.partition.leaf and not before:
            self.enter(slice_at(NULL, 0), False)
        else:
            self.state = DONE
            return
        self.settle(-1 if before else 1)

    cdef void step(self, int direction) noexcept nogil:
        if direction > 0:
            prefetch_ahead(self.place, self.partition)
        self.place = next_place(self.place, direction)
        self.settle(direction)

    cdef void skip(self, Slice bound, int direction, Newest limit) noexcept nogil:
        cdef const Tree* tree = <const Tree*>entry_at(self.partition).payload
        cdef Probe start = probe_for(self.cell.qualifier)
        cdef const Entry* newer = find_newer(tree.root, tree.depth, &start, direction, limit)
        if newer and (compare_slices(key_of(newer), bound) < 0) == (direction > 0):
            self.place = seek_place(tree, key_of(newer), False)
        else:
            self.place = seek_place(tree, bound, direction < 0)
        self.settle(direction)

    cdef int add_fragments(self, Buffer* fragments) except -1 nogil:
        cdef const Version* version = self.version if self.cell.op != RANGE_DELETION else NULL
        while version:
            add_fragment(fragments, fragment_in(version))
            version = version.rest
        return 0

    cdef int add_cover(self, Slice row, Slice key, Cover* cover) except -1 nogil:
        cdef const Entry* entry = find(&self.cache.partitions, row)
        entry = find(<const Tree*>entry.payload, deletions_key()) if entry else NULL
        cdef const Version* version = version_at(entry, self.now) if entry and entry.mark == RANGE_DELETION else NULL
        while version:
            cover_by_run(fragment_in(version).atoms, key, cover)
            version = version.rest
        return 1

    cdef int64_t greatest_timestamp(self) noexcept:
        return self.cache.greatest_timestamp

    cdef RowSource wake(self):
        if self.state == READY and self.changes_seen != self.cache.changes:
            self.seek(self.cell.row, self.cell.qualifier, False)
        return None

    cdef inline bint is_in(self, Slice row) noexcept nogil:
        return self.partition.leaf != NULL and same(key_of(entry_at(self.partition)), row)

    cdef inline void enter(self, Slice qualifier, bint before) noexcept nogil:
        self.cell.row = key_of(entry_at(self.partition))
        self.place = seek_place(<const Tree*>entry_at(self.partition).payload, qualifier, before)

    cdef void settle(self, int direction) noexcept nogil:
        """Go on to a key that has a version at this moment. Backward, the source ends with the partition."""
        cdef const Entry* entry
        while True:
            if self.place.leaf:
                entry = entry_at(self.place)
                self.version = version_at(entry, self.now)
                if self.version:
                    self.cell.qualifier, self.cell.op, self.state = key_of(entry), entry.mark, READY
                    return
                self.place = next_place(self.place, direction)
                continue
            if direction > 0:
                self.partition = next_place(self.partition, 1)
            if direction < 0 or self.partition.leaf == NULL:
                self.state = DONE
                return
            self.enter(slice_at(NULL, 0), False)


cdef inline void prefetch_ahead(Place place, Place partition) noexcept nogil:
    """An entry is followed by its first version, and that of a partition by its tree and its first key."""
    cdef size_t line
    if place.at == 0 and place.leaf.next:
        for line in range(place.leaf.capacity * sizeof(Slot) // LINE_BYTES + 1):
            prefetch(<const uint8_t*>place.leaf.next + line * LINE_BYTES)
    elif place.at == 0 and partition.at + 1 < partition.leaf.count:
        prefetch_entry(slots_of(partition.leaf)[partition.at + 1].entry)
    place.at += PREFETCH_SLOTS
    if place.at >= place.leaf.count:
        place = Place(place.leaf.next, place.at - place.leaf.count)
    if place.leaf and place.at < place.leaf.count:
        prefetch_entry(entry_at(place))


cdef inline void prefetch_entry(const Entry* entry) noexcept nogil:
    cdef int line
    for line in range(4):
        prefetch(<const uint8_t*>entry + line * LINE_BYTES)


cdef inline Slice deletions_key() noexcept nogil:
    return slice_at(<const char*>b"\x02", 1)


cdef inline Slice key_in_cache(const Cell* cell) noexcept nogil:
    return deletions_key() if cell.op == RANGE_DELETION else cell.qualifier


cdef inline Entry* find(const Tree* tree, Slice key) noexcept nogil:
    cdef Place place = seek_place(tree, key, False)
    return entry_at(place) if place.leaf and same(key_of(entry_at(place)), key) else NULL


cdef inline Version* version_at(const Entry* entry, int64_t now) noexcept nogil:
    cdef Version* version = <Version*>entry.payload
    while version and version.revision > now:
        version = version.previous
    return version


cdef inline Fragment fragment_in(const Version* version) noexcept nogil:
    return new_fragment(slice_at(version + 1, version.size), version.timestamp, version.revision)


cdef inline Version* first_unmerged(Version* version, size_t size) noexcept:
    while version and version.size <= 2 * size + ALWAYS_MERGED_BYTES:
        size, version = size + version.size, version.rest
    return version


cdef inline bint is_delete(const Cell* cell) noexcept:
    """Whether it deletes an element, a row or more. Nulls and overwritten collections are no reason to compact."""
    if cell.op == RANGE_DELETION or cell.value.size == 0:
        return cell.op == RANGE_DELETION
    return cell.value.data[0] & 3 == TOMBSTONE and (cell.op == ELEMENT or cell.value.data[0] >> COLUMN_SHIFT == 0)


cdef int cover_by_run(Slice run, Slice key, Cover* cover) except -1 nogil:
    cdef const Span* spans = <const Span*>run.data
    cdef size_t count = run.size // sizeof(Span), low = 0, high = count, middle
    while low < high:  # to the first span that ends after the key; backward, a key lies just before itself
        middle = (low + high) // 2
        if compare_slices(spans[middle].end, key) < (not cover.backward):
            low = middle + 1
        else:
            high = middle
    if low < count and compare_slices(spans[low].start, key) < (not cover.backward):
        narrow(cover, spans[low].start if cover.backward else spans[low].end)
        return add_fragment(&cover.fragments, spans[low].tombstones)
    if cover.backward and low:
        narrow(cover, spans[low - 1].end)
    elif not cover.backward and low < count:
        narrow(cover, spans[low].start)
    return 0
