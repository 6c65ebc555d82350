"""Turns mutations (`row_calls.pxd`) into stamped cells (`fragment.pxd`), in the range server's turn.

What depends on a read is *resolved* here, so the log and the caches hold only plain values and tombstones: an operation
on a list becomes one on its elements, and an increment becomes the counter's new total.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, compare_slices, contents, release, reserve, same, slice_at, slice_of,
    slice_of_view, take_bytes, view_of,
)
from hypercell.model.kernels.cell cimport Cell, Header, append_cell, take_cell
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, NEVER, RANGE_DELETION, ROW_FRAGMENT, Atom, Fragment, FragmentReader, Stamp, encode_atoms, new_fragment,
    next_atom, read_fragment, static_key, typed_cell,
)
from hypercell.typed.kernels.key_bytes cimport put_integer
from hypercell.typed.kernels.row_calls cimport (
    APPEND, AT_INDEX, DISCARD, IF_EXISTS, INCREMENT, IS_CONDITIONAL, NEEDS_READ, PREPEND, SERVER_TIMESTAMP,
    STARTS_STATEMENT,
)
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell.typed.kernels.value_type cimport big64, store_big
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, take_sized, unpack
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.mutation_check cimport atoms_of, check_mutation
from hypercell_rangeserver.engine.kernels.row_cache cimport RowCache
from hypercell_rangeserver.engine.kernels.row_lookup cimport RowLookup

from hypercell.model.errors import Code, Corrupt, HypercellError, Unavailable
from hypercell.model.limits import MAX_BATCH_BYTES
from hypercell.typed.requests import MAX_GROWTH_BYTES, check_growth
from hypercell_rangeserver.engine.kernels.row_lookup import BlockNeeded


cdef enum:
    NS_PER_MICROSECOND = 1000
    REPORT_BYTES = 1024 * 1024  # once the reports of a call have this much, its other mutations are left undone
    MAX_NUMBER = 62  # of a mutation that is resolved, so that a call's answer is one integer


cdef size_t MOST_BYTES = MAX_BATCH_BYTES, MOST_GROWTH = MAX_GROWTH_BYTES


@cython.final
cdef class RowWriter:
    """Takes the mutations of one call to the range (start, end], and gives them the revisions that follow `after`."""

    cdef readonly int64_t last_revision
    cdef readonly int64_t last_cell_revision  # which is less if the last mutation left no cell
    # After `resolve`, by the number that each mutation has as its revision. One in none of them was left undone.
    cdef readonly uint64_t applied  # a bit for each
    cdef readonly dict reports  # the rows and the count of an `Outcome` that was not applied
    cdef readonly dict errors
    cdef readonly set needs  # stores and blocks. If there are any, all else is void, and the call must start over.
    cdef RowLayout layout
    cdef bytes start, end
    cdef Buffer out, qualifier, value
    cdef RowLookup lookup
    cdef RowCache earlier  # the cells that the range's cache does not have yet
    cdef RowCache own  # those of the current statement, for its operations on lists
    cdef size_t own_size  # up to where in `out` it has them

    cdef Slice partition
    cdef int64_t timestamp  # the range server's, for the current mutation
    cdef bint overrides_timestamps
    cdef size_t found_key_bytes  # of the cells that it has made for elements that a read found
    cdef int64_t listed  # elements that it has added to lists

    def __cinit__(self, RowLayout layout not None, bytes start not None, bytes end not None, int64_t after):
        self.layout, self.start, self.end, self.last_revision = layout, start, end, after

    def __dealloc__(self):
        release(&self.out)
        release(&self.qualifier)
        release(&self.value)

    @property
    def dead_steps(self):
        return self.lookup.reader.dead_steps if self.lookup is not None else 0

    def stamp(self, mutations):
        """Return the cells of mutations that need no read."""
        view = view_of(mutations)
        cdef Slice rest = slice_of_view(view)
        cdef Cell mutation
        reserve(&self.out, rest.size + rest.size // 4)
        while take_cell(&rest, &mutation):
            self.begin(&mutation)
            if mutation.family & NEEDS_READ:
                raise ValueError("a mutation needs a read")
            self.put_items(mutation.value)
        return take_bytes(&self.out)

    def resolve(self, mutations, Lifetimes lifetimes, list sources, bytes queued, dict held):
        """Return the cells of those that are applied. Each sees the sources, the `queued` cells and those before it."""
        view = view_of(mutations)
        cdef Slice rest = slice_of_view(view)
        cdef size_t start, report_bytes = 0
        cdef int64_t cell_revision
        cdef Cell mutation
        self.reports, self.errors, self.needs, self.earlier, self.own = {}, {}, set(), RowCache(), RowCache()
        self.earlier.insert_cells(slice_of(queued))
        self.lookup = RowLookup(self.layout, lifetimes, [*sources, self.earlier.source(), self.own.source()], held)
        while take_cell(&rest, &mutation) and report_bytes < REPORT_BYTES:
            if not 0 <= mutation.revision <= MAX_NUMBER:
                raise ValueError("a mutation has no number")
            start, cell_revision = self.out.size, self.last_cell_revision
            try:
                if self.try_mutation(&mutation):
                    self.applied |= 1ULL << mutation.revision
                    if rest.size and not self.layout.has_counters:
                        self.earlier.insert_cells(slice_at(self.out.data + start, self.out.size - start))
                else:
                    self.reports[mutation.revision] = report = self.lookup.report(mutation.value)
                    report_bytes += len(report[0])
            except BlockNeeded as needed:
                self.needs.add(needed.args)
            except (Corrupt, Unavailable):
                raise
            except HypercellError as error:
                self.errors[mutation.revision], self.out.size, self.last_cell_revision = error, start, cell_revision
                if self.layout.has_counters:  # whose cells the later ones would see
                    break
        return take_bytes(&self.out)

    cdef bint try_mutation(self, const Cell* mutation) except -1:
        self.begin_statement()
        self.begin(mutation)
        self.lookup.partition = self.partition
        self.lookup.reader.set_time(self.last_revision, max(mutation.timestamp, 0) - 1)
        if mutation.family & IS_CONDITIONAL:
            if not self.lookup.meets_conditions(mutation.value):
                return False
            self.take_timestamp()
            newest = self.lookup.newest_touched(mutation.value, self.timestamp - 1)
            if newest == INT64_MAX:
                raise HypercellError(Code.BAD_VALUE, "a conditional write cannot follow the greatest timestamp")
            self.timestamp, self.overrides_timestamps = newest + 1, True
        self.put_items(mutation.value)
        return True

    cdef int begin(self, const Cell* mutation) except -1:
        if compare_slices(mutation.row, slice_of(self.start)) <= 0 or (
            compare_slices(mutation.row, slice_of(self.end)) > 0
        ):
            raise Unavailable(Code.NOT_SERVING, "the partition is not in this range")
        check_mutation(self.layout, mutation, &self.value)
        self.found_key_bytes = min(self.found_key_bytes, self.out.size)  # a refused mutation's cells are gone
        self.partition, self.last_revision, self.listed = mutation.row, self.last_revision + 1, 0
        self.timestamp, self.overrides_timestamps = SERVER_TIMESTAMP, self.layout.has_counters
        return 0

    cdef void take_timestamp(self) noexcept:
        """Revisions never go back. Moving on to a whole microsecond keeps these timestamps from doing so, or tying."""
        self.timestamp = self.last_revision // NS_PER_MICROSECOND + 1
        self.last_revision = self.timestamp * NS_PER_MICROSECOND

    cdef int put_items(self, Slice items) except -1:
        cdef size_t start
        cdef Cell item
        while take_cell(&items, &item):
            if item.order == STARTS_STATEMENT:
                self.begin_statement()
            if item.op >= IF_EXISTS:
                continue
            if self.overrides_timestamps or item.timestamp == SERVER_TIMESTAMP:
                if self.timestamp == SERVER_TIMESTAMP or self.layout.has_counters:  # each in the order of arrival
                    self.take_timestamp()
                item.timestamp = self.timestamp
                if self.overrides_timestamps and not self.layout.has_counters and deletes_rows(&item):
                    item.timestamp -= 1  # as in Cassandra, so that a conditional batch can delete rows and add others
            start = self.out.size
            if item.op == APPEND or item.op == PREPEND:
                self.put_listed(&item)
            elif item.op == AT_INDEX or item.op == DISCARD:
                self.put_found(&item)
            elif item.op == INCREMENT:
                self.put_total(&item)
            else:
                self.put(item.op, item.qualifier, item.value, item.timestamp)
            if self.layout.has_counters and self.earlier is not None:
                self.earlier.insert_cells(slice_at(self.out.data + start, self.out.size - start))
        return 0

    cdef inline void begin_statement(self) noexcept:
        if self.own is not None:
            self.own.clear()
            self.own_size = self.out.size

    cdef int put(self, uint8_t op, Slice qualifier, Slice value, int64_t timestamp) except -1:
        cdef Cell cell = typed_cell(op, self.partition, qualifier, new_fragment(value, timestamp, self.last_revision))
        if self.out.size + self.partition.size + value.size > MOST_BYTES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"the cells of one call take over {MOST_BYTES} bytes")
        self.last_cell_revision = self.last_revision
        return append_cell(&self.out, &cell)

    cdef int put_listed(self, const Cell* item) except -1:
        cdef int sign = 1 if item.op == APPEND else -1
        self.listed += 1
        assign(&self.qualifier, item.qualifier)
        put_integer(&self.qualifier, sign * (item.revision or self.last_revision))
        put_integer(&self.qualifier, sign * self.listed)
        return self.put(ELEMENT, contents(&self.qualifier), item.value, item.timestamp)

    cdef int put_found(self, const Cell* item) except -1:
        """As in Cassandra, an operation on a list sees the earlier ones of its statement, but not of its batch."""
        cdef Atom atom
        read_sole_atom(item, &atom)
        self.own.insert_cells(slice_at(self.out.data + self.own_size, self.out.size - self.own_size))
        self.own_size = self.out.size
        cdef Unpacker keys = unpack(self.lookup.list_keys(item, atom.column))
        while keys.at < keys.end:
            self.found_key_bytes += self.partition.size + item.qualifier.size
            if self.found_key_bytes > MOST_GROWTH:
                check_growth(self.found_key_bytes)
            assign(&self.qualifier, item.qualifier)
            put_integer(&self.qualifier, atom.column)
            append(&self.qualifier, take_sized(&keys))
            self.put(ELEMENT, contents(&self.qualifier), atoms_of(item), item.timestamp)
        return 0

    cdef int put_total(self, const Cell* item) except -1:
        cdef Fragment fragment = new_fragment(null_slice(), 0, 0)
        cdef uint8_t total[8]
        cdef Atom atom
        read_sole_atom(item, &atom)
        cdef uint64_t before = self.lookup.counter(item.qualifier, atom.column)
        store_big(total, before + big64(atom.value.data), 8)
        atom.value, atom.stamp = slice_at(total, 8), Stamp(0, 0, NEVER)
        encode_atoms(&self.value, &atom, 1, &fragment)
        return self.put(ROW_FRAGMENT, item.qualifier, fragment.atoms, item.timestamp)


cdef bint deletes_rows(const Cell* item) except -1:
    """Whether it deletes a slice or the partition."""
    cdef Atom atom
    if item.op == ROW_FRAGMENT and same(item.qualifier, static_key()):
        read_sole_atom(item, &atom)
        return atom.column == 0
    return item.op == RANGE_DELETION


cdef int read_sole_atom(const Cell* item, Atom* atom) except -1:
    cdef Fragment fragment = new_fragment(atoms_of(item), 0, 0)
    cdef FragmentReader reader = read_fragment(&fragment)
    if not next_atom(&reader, atom):
        raise ValueError("a mutation is not valid")
    return 0


def blank(int64_t revision):
    """Return a cell that changes nothing. It stands for a call that left no other, until the next flush."""
    cdef Header header = Header(0, 0, 0, 0, 0, 0, 0, 0, revision)
    return bytes_of(slice_at(&header, sizeof(header)))


def cells_of_partitions(batches, mutations):
    """Return those of the batches' cells that lie in the partitions of these mutations."""
    view = view_of(mutations)
    cdef Slice rest = slice_of_view(view), row = null_slice()
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef bint is_wanted = False
    cdef Cell cell
    cdef set rows = set()
    while batches and take_cell(&rest, &cell):
        rows.add(bytes_of(cell.row))
    try:
        for batch in batches:
            rest = slice_of(batch)
            while take_cell(&rest, &cell):
                if not same(cell.row, row):
                    row, is_wanted = cell.row, bytes_of(cell.row) in rows
                if is_wanted:
                    append_cell(&out, &cell)
        return take_bytes(&out)
    finally:
        release(&out)
