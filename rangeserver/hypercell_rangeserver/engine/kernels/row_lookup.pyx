"""The reads on which a mutation depends: its conditions, the elements of lists, and the totals of counters.

They run to their end in one turn of the event loop, or raise `BlockNeeded`.
"""

cimport cython
from libc.stdint cimport INT64_MAX

from hypercell.model.kernels.buffer cimport assign, bytes_of, contents, extend, release, same, slice_of
from hypercell.model.kernels.cell cimport take_cell
from hypercell.typed.kernels.clustering_key cimport AFTER_PREFIX, BEFORE_PREFIX
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, RANGE_DELETION, TOMBSTONE, Atom, Fragment, FragmentReader, first_bound, last_bound, new_fragment,
    next_atom, read_fragment, static_key, without_section,
)
from hypercell.typed.kernels.row_calls cimport (
    APPEND, AT_INDEX, IF_EXISTS, IF_TEST, ITS_VALUE, ONE_ELEMENT, PREPEND, REPORT,
)
from hypercell.typed.kernels.row_layout cimport ABSENT, ColumnInfo, ElementKey, RowLayout, column_info
from hypercell.typed.kernels.value_type cimport big64
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, take_count, take_number, take_sized, unpack
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.mutation_check cimport atoms_of
from hypercell_rangeserver.engine.kernels.row_reader cimport DEAD_ROW, LIVE_ROW, PAUSED
from hypercell_rangeserver.engine.kernels.row_selectors cimport (
    BY_CLUSTERING_KEY, BY_PARTITION_KEY, BY_ROW, ELEMENT_KEYS, NOTHING, Selector,
)

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES


class BlockNeeded(Exception):
    """Its arguments are a store and the number of a block."""


@cython.final
cdef class RowLookup:
    """Set `partition` and the reader's time before each mutation. `held` has blocks by store and number."""

    def __cinit__(self, RowLayout layout, Lifetimes lifetimes, list sources, dict held not None):
        self.reader = RowReader.__new__(RowReader, layout, lifetimes, sources)
        self.selectors, self.held = self.reader.selectors, held

    def __dealloc__(self):
        release(&self.start)
        release(&self.end)
        release(&self.rows)

    cdef int next_event(self) except -1:
        cdef int event
        while (event := self.reader.next(INT64_MAX)) == PAUSED:
            feed_merge(self.reader.merge, self.held)
        return event

    cdef int set_slice(self, Slice start, Slice end) except -1:
        self.selectors.seal()
        self.reader.bounds.size = 0
        cdef Slice* bounds = <Slice*>extend(&self.reader.bounds, 2 * sizeof(Slice))
        bounds[0], bounds[1] = start, end
        return 0

    cdef int open(self, Slice start, Slice end) except -1:
        """Read the static row with the selectors that were added, and get ready for the rows between two bounds."""
        self.set_slice(start, end)
        self.reader.open_partition(self.partition)
        return self.next_event()

    cdef int open_row(self, Slice key) except -1:
        if same(key, static_key()):
            return self.open(first_bound(), first_bound())
        assign(&self.start, key)
        assign(&self.end, key)
        self.start.data[key.size - 1], self.end.data[key.size - 1] = BEFORE_PREFIX, AFTER_PREFIX
        return self.open(contents(&self.start), contents(&self.end))

    cdef bint next_row(self) except -1:
        """If there is none, the selectors of a row are null."""
        cdef int event
        while (event := self.next_event()) == DEAD_ROW:
            pass
        if event != LIVE_ROW:
            self.selectors.reset(BY_CLUSTERING_KEY)
            self.selectors.reset(BY_ROW)
        return event == LIVE_ROW

    cdef bint find(self, Slice key) except -1:
        """Fill the selectors in from one row, and return whether it exists."""
        self.open_row(key)
        return self.next_row() or (same(key, static_key()) and self.reader.static_is_live)

    cdef bint meets_conditions(self, Slice items) except -1:
        cdef Unpacker test
        cdef bint exists
        cdef Cell item
        while take_cell(&items, &item):
            if item.op != IF_EXISTS and item.op != IF_TEST:
                continue
            self.selectors.clear()
            if item.op == IF_TEST:
                test = unpack(item.value)
                self.selectors.add_test(&test)
            exists = self.find(item.qualifier)
            if not self.selectors.pass_tests(BY_PARTITION_KEY, BY_ROW):
                return False
            if item.op == IF_EXISTS and exists != (item.revision != 0):
                return False
        return True

    cdef tuple report(self, Slice items):
        """Return the rows and the count of an `Outcome`."""
        cdef Unpacker outputs = unpack(null_slice())
        cdef size_t count = 0
        cdef Cell item
        keys = set()
        while take_cell(&items, &item):
            if item.op == REPORT and outputs.at == outputs.end:
                outputs = unpack(item.value)
            elif item.op in (IF_EXISTS, IF_TEST) and not same(item.qualifier, static_key()):
                keys.add(bytes_of(item.qualifier))
        self.selectors.clear()
        for _ in range(take_count(&outputs)):
            self.selectors.add_packed(&outputs)
        self.selectors.output_count, self.rows.size = self.selectors.count, 0
        for key in sorted(keys) or [None]:
            if key is None:
                self.open(first_bound(), last_bound())
            else:
                self.open_row(slice_of(key))
            if self.next_row():
                self.selectors.put_outputs(&self.rows)
                count += 1
            if self.rows.size > MAX_FRAME_BYTES:
                raise HypercellError(Code.LIMIT_EXCEEDED, f"the tested rows take over {MAX_FRAME_BYTES} bytes")
        if not count and self.reader.static_is_live:
            self.selectors.put_outputs(&self.rows)
            count = 1
        return bytes_of(contents(&self.rows)), count

    cdef int64_t newest_touched(self, Slice items, int64_t floor) except? -1:
        """Return the greatest timestamp of the cells and tombstones that a mutation tests or writes, or else `floor`.

        A collection counts as one cell. The reader skips all that is not above `floor`, as if that were deleted.
        """
        cdef RowReader reader = self.reader
        cdef Slice last_prefix = null_slice(), key, start, end
        cdef ElementKey element
        cdef Unpacker value
        cdef Cell item
        if max(reader.merge.greatest_timestamp(), reader.layout.last_drop) <= floor:
            return floor
        reader.seeks_newest, reader.floor, reader.newest = True, floor, floor
        try:
            while take_cell(&items, &item):
                key = item.qualifier
                if item.op in (ELEMENT, APPEND, PREPEND):
                    reader.layout.split_element(key, &element, &reader.scratch)
                    if same(element.prefix, last_prefix):
                        continue
                    key, last_prefix = element.row, element.prefix
                if item.op == REPORT:
                    continue
                self.touch_columns(&item)
                if item.op == RANGE_DELETION:
                    value = unpack(item.value)
                    self.open(take_sized(&value), without_section(key))
                elif reader.touches_all[0]:
                    self.open(first_bound(), last_bound())
                else:
                    self.open_row(key)
                start, end = (<Slice*>reader.bounds.data)[0], (<Slice*>reader.bounds.data)[1]
                assign(&reader.boundary, start)
                while not reader.note_deletions(end):
                    feed_merge(self.reader.merge, self.held)
                while self.next_row():
                    pass
        finally:
            reader.seeks_newest = False
        return reader.newest

    cdef int touch_columns(self, const Cell* item) except -1:
        cdef Fragment fragment = new_fragment(atoms_of(item), 0, 0)
        cdef FragmentReader atoms = read_fragment(&fragment)
        cdef Unpacker test = unpack(item.value)
        cdef Atom atom
        self.selectors.clear()
        self.reader.touches_all[0] = self.reader.touches_all[1] = False
        if item.op == IF_TEST:
            self.touch(<uint32_t>take_number(&test))
        while item.op != IF_TEST and item.op != IF_EXISTS and next_atom(&atoms, &atom):
            self.touch(atom.column)
            if atom.column == 0 and atom.kind == TOMBSTONE:
                self.reader.touches_all[0], self.reader.touches_all[1] = same(item.qualifier, static_key()), True
        return 0

    cdef int touch(self, uint32_t column) except -1:
        cdef const ColumnInfo* info = column_info(self.reader.layout, column)
        if info.role != ABSENT:
            self.selectors.add(column, NOTHING)
            if info.was_dropped:
                self.reader.newest = max(self.reader.newest, info.dropped_at)
        return 0

    cdef Slice list_keys(self, const Cell* item, uint32_t column) except *:
        """Return the keys of the elements that an AT_INDEX or a DISCARD means, each sized."""
        cdef Unpacker value = unpack(item.value)
        self.selectors.clear()
        cdef Selector* selector = self.selectors.add(column, ELEMENT_KEYS)
        if item.op == AT_INDEX:
            selector.part, selector.index = ONE_ELEMENT, item.revision
        else:
            value = unpack(take_sized(&value))
            self.selectors.take_operands(selector, &value)
        self.find(item.qualifier)
        if item.op == AT_INDEX and not selector.is_done:
            state = f"has {selector.seen} elements" if selector.seen else "is null"
            name = self.reader.layout.column(column).name
            raise HypercellError(Code.BAD_VALUE, f"the index {item.revision} is out of bounds: the list {name} {state}")
        return contents(&selector.out)

    cdef int64_t counter(self, Slice key, uint32_t column) except? -1:
        self.selectors.clear()
        cdef const Selector* selector = self.selectors.add(column, ITS_VALUE)
        self.find(key)
        return <int64_t>big64(selector.result.data) if selector.result.size == 8 else 0


cdef int feed_merge(RowMerge merge, dict held) except -1:
    """Let a waiting merge go on, with blocks from the block cache or from `held`."""
    while (hungry := merge.wake()) is not None:
        key = (<object>hungry).store, (<object>hungry).needs
        if key not in held:
            raise BlockNeeded(*key)
        (<object>hungry).feed(held[key])
    return 0
