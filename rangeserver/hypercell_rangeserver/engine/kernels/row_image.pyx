"""One row of a typed table as the fold gives it: each value with its timestamp and its expiry.

It has the values that have expired too, until a compaction drops them. A view hides those by the same expiry, so what
it is sent does not depend on any server's clock. A read runs to its end in one turn, or raises `BlockNeeded`.
"""

cimport cython
from libc.stdint cimport INT64_MIN, uint8_t

from hypercell.model.kernels.buffer cimport (
    append, compare_slices, contents, extend, release, same, slice_at, starts_with,
)
from hypercell.typed.kernels.fragment cimport NEVER, ROW_FRAGMENT, VALUE, static_key, without_section
from hypercell.typed.kernels.partition_key cimport decode_row_key
from hypercell.typed.kernels.row_layout cimport IN_PARTITION_KEY, REGULAR, ElementKey, column_info, split_after_row
from hypercell.typed.kernels.value_type cimport big32, take
from hypercell.typed.kernels.varint cimport not_null
from hypercell_rangeserver.engine.kernels.lifetimes cimport expiry
from hypercell_rangeserver.engine.kernels.row_lookup cimport feed_merge


@cython.final
cdef class RowImage:
    """What it holds is its own copy, and lasts until the next `read`. So several images may share their sources."""

    def __cinit__(self, RowLayout layout not None, Lifetimes lifetimes not None, list sources, dict held not None):
        self.layout, self.lifetimes, self.held = layout, lifetimes, held
        self.merge, self.fold = RowMerge.__new__(RowMerge, sources), RowFold.__new__(RowFold, layout, lifetimes, True)

    def __dealloc__(self):
        release(&self.room)
        release(&self.text)
        release(&self.key_values)
        release(&self.keys)

    cdef int read(self, Slice partition, Slice key, const Wanted* wanted) except -1:
        self.room.size = self.text.size = self.key_values.size = self.count = self.read_bytes = 0
        self.partition, self.exists, self.is_whole, self.expires = partition, False, True, INT64_MIN
        self.merge.choose(partition)
        if not self.merge.chosen_count:
            return 0
        self.fold.enter_partition()
        if self.merge.has_head:
            self.fold_covers(key)
        self.seek(key)
        self.fold.enter_row()
        if self.is_at(key) and self.merge.top.op == ROW_FRAGMENT:
            self.merge.gather()
            self.fold.fold_row(&self.merge.fragments)
            self.take_atoms(slice_at(key.data, 0), True)
            if self.layout.has_elements:
                self.merge.advance()
        if self.layout.has_elements:
            self.read_elements(key, wanted)
        return self.finish(key) if self.exists else 0

    cdef Slice key_value(self, const ColumnInfo* column) noexcept:
        """The row must exist."""
        cdef size_t first = 0 if column.role == IN_PARTITION_KEY else self.layout.partition_count
        return (<const Slice*>self.keys.data)[first + column.position]

    cdef int fold_covers(self, Slice key) except -1:
        """Give the fold the tombstones of the partition, and of the range deletions that reach the row."""
        self.seek(static_key())
        self.fold.enter_row()
        if self.is_at(static_key()) and self.merge.top.op == ROW_FRAGMENT:
            self.merge.gather()
            self.fold.fold_row(&self.merge.fragments)
        self.fold.leave_static_row()
        while not self.merge.find_cover(self.partition, key, False):
            feed_merge(self.merge, self.held)
        return self.fold.fold_range(&self.merge.cover.fragments)

    cdef int seek(self, Slice qualifier) except -1:
        return self.merge.seek(self.partition, qualifier, 1)

    cdef bint is_at(self, Slice prefix) except -1:
        if self.merge.waiting:
            feed_merge(self.merge, self.held)
        return self.merge.top != NULL and same(self.merge.top.row, self.partition) and (
            starts_with(self.merge.top.qualifier, prefix)
        )

    cdef int read_elements(self, Slice key, const Wanted* wanted) except -1:
        cdef size_t at = 0
        cdef Slice qualifier
        cdef ElementKey element
        cdef bint keeps
        while self.is_at(key):
            qualifier = self.merge.top.qualifier
            while at < wanted.count and compare_slices(wanted.qualifiers[at], qualifier) < 0:
                at += 1
            keeps = wanted.is_all or (at < wanted.count and same(wanted.qualifiers[at], qualifier))
            self.is_whole &= keeps
            if keeps or (self.expires != NEVER if wanted.needs_expiry else not self.exists):
                split_after_row(qualifier, key.size, &element)
                self.merge.gather()
                self.fold.fold_element(&self.merge.fragments, element.column)
                self.take_atoms(slice_at(qualifier.data + key.size, qualifier.size - key.size), keeps)
                self.merge.advance()
            elif at < wanted.count:
                self.merge.move_on(self.partition, wanted.qualifiers[at])
            else:
                break
        return 0

    cdef int take_atoms(self, Slice element, bint keeps) except -1:
        """The same atoms make a row exist, and spell its key, as in `row_reader.pyx`."""
        cdef const ColumnInfo* info
        cdef const Atom* atom
        cdef int64_t expires
        cdef size_t at
        self.read_bytes += sizeof(Item)
        for at in range(self.fold.count):
            atom = &self.fold.atoms[at]
            info = column_info(self.layout, atom.column)
            if atom.kind != VALUE:
                continue
            if atom.column and (info.role != REGULAR or info.has_elements != (element.size > 0)):
                continue
            if atom.spelling.data and not self.exists:
                append(&self.key_values, first_values(atom.spelling, self.layout.clustering.count))
            expires = expiry(self.lifetimes, &atom.stamp)
            self.exists, self.expires = True, max(self.expires, expires)
            self.read_bytes += element.size + atom.value.size
            if keeps and atom.column:
                self.keep(atom, element, expires)
        return 0

    cdef int keep(self, const Atom* atom, Slice element, int64_t expires) except -1:
        cdef Slice spelling = not_null(atom.spelling)
        take(&spelling, first_values(spelling, self.layout.clustering.count).size)
        (<Item*>extend(&self.room, sizeof(Item)))[0] = Item(
            atom.column, atom.stamp.timestamp, expires, element, atom.value, spelling
        )
        self.count += 1
        append(&self.text, element)
        append(&self.text, atom.value)
        return append(&self.text, spelling)

    cdef int finish(self, Slice key) except -1:
        """Point into the buffers, now that they grow no more."""
        cdef Item* items = <Item*>self.room.data
        cdef Slice rest = contents(&self.text)
        cdef size_t at, count = self.layout.partition_count, clustering_count = self.layout.clustering.count
        for at in range(self.count):
            items[at].element = take(&rest, items[at].element.size)
            items[at].value = take(&rest, items[at].value.size)
            items[at].spelling = take(&rest, items[at].spelling.size)
        if not self.key_values.size:
            self.layout.clustering.decode_into(without_section(key), &self.key_values)
        cdef size_t clustering_size = self.key_values.size
        decode_row_key(self.partition, count, &self.key_values)
        self.items, self.keys.size, rest = items, 0, contents(&self.key_values)
        cdef Slice* keys = <Slice*>extend(&self.keys, (count + clustering_count) * sizeof(Slice))
        split_values(take(&rest, clustering_size), keys + count, clustering_count)
        split_values(rest, keys, count)
        return 0


cdef inline Slice take_value(Slice* values) noexcept:
    """Each value follows its size, an i32. Any bytes are safe."""
    cdef size_t size = big32(take(values, 4).data) if values.size >= 4 else 0
    return take(values, min(size, values.size))


cdef inline Slice first_values(Slice values, size_t count) noexcept:
    cdef const uint8_t* start = values.data
    for _ in range(count):
        take_value(&values)
    return slice_at(start, values.data - start)


cdef inline void split_values(Slice values, Slice* out, size_t count) noexcept:
    cdef size_t at
    for at in range(count):
        out[at] = take_value(&values)
