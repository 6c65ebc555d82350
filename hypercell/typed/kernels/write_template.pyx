"""Turns a `Write` and the values of its markers into a mutation (`row_calls.pxd`)."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MIN, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, contents, copy_to, extend, release, same, slice_at, slice_of,
)
from hypercell.model.kernels.cell cimport Cell, Header, append_cell, take_cell
from hypercell.typed.kernels.binding cimport Binding, Given, Operand, key_operands, put_operands, put_selector, put_test
from hypercell.typed.kernels.clustering_key cimport ROW
from hypercell.typed.kernels.fragment cimport (
    DELETIONS_SECTION, ELEMENT, NEVER, RANGE_DELETION, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE, VALUE, Atom,
    FragmentWriter, new_atom, put_atom, static_key, write_fragment,
)
from hypercell.typed.kernels.key_bytes cimport put_byte, put_integer
from hypercell.typed.kernels.row_calls cimport (
    APPEND, AT_INDEX, DISCARD, IF_EXISTS, IF_TEST, INCREMENT, IS_CONDITIONAL, MUTATION, NEEDS_READ, PREPEND, REPORT,
    SERVER_TIMESTAMP, STARTS_STATEMENT,
)
from hypercell.typed.kernels.row_layout cimport STATIC, ColumnInfo, RowLayout, column_info
from hypercell.typed.kernels.value_key cimport decodes_exactly, encode_value
from hypercell.typed.kernels.value_type cimport (
    COUNTER, END, LIST, MAP, PART, USER, PartReader, Step, big32, big64, next_part, open_parts, store_big,
)
from hypercell.typed.kernels.varint cimport not_null, null_slice, put_number, put_sized

from hypercell.model.data_types import BIGINT, INT, Kind, set_of
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.typed.indexed_sizes import ALWAYS_ALLOWED_BYTES, check_indexed_size
from hypercell.typed.requests import MAX_GROWTH_BYTES, MAX_TTL_SECONDS, Change, Element, Marker, Selector, check_growth


cdef enum Action:  # as in `typed/requests.py`
    SET
    DELETE
    ADD
    ADD_IN_FRONT
    SUBTRACT


cdef enum:  # how much larger than their values the mutations of a shortcut may be, since they claim no memory
    PLAIN_FACTOR = 4
    PLAIN_BYTES_PER_MUTATION = 128
    PLAIN_BYTES_PER_REQUEST = 1024


cdef size_t MAX_MUTATION_BYTES = MAX_FRAME_BYTES  # as cells, each with its keys
cdef size_t MOST_GROWTH = MAX_GROWTH_BYTES
cdef int64_t MAX_TTL = MAX_TTL_SECONDS
cdef size_t ALWAYS_INDEXABLE_BYTES = ALWAYS_ALLOWED_BYTES


@cython.final
cdef class Assignment:
    cdef uint32_t id
    cdef const ColumnInfo* column
    cdef Action action
    cdef Operand value
    cdef Operand key  # of an element, or None
    cdef int field  # or -1

    def __cinit__(self, RowLayout layout, assignment):
        column, part = layout.column(assignment.column), assignment.part
        self.id, self.column, self.action = column.id, column_info(layout, column.id), assignment.action
        self.field, type = -1, column.type
        if isinstance(part, Element):
            self.key = Operand(part.key, INT if type.kind is Kind.LIST else type.parts[0], f"a key of {column.name}")
            type = type.parts[-1]
        elif part is not None:
            self.field, type = part.index, type.parts[part.index]
        elif self.action == SUBTRACT and type.kind is Kind.MAP:
            type = set_of(type.parts[0])
        self.value = Operand(None if self.action == DELETE else assignment.value, type, column.name)

    cdef bint sets_whole(self) noexcept:
        return self.action <= DELETE and self.key is None and self.field < 0


@cython.final
cdef class WriteTemplate:
    """Immutable, so threads may share it."""

    cdef RowLayout layout
    cdef object write
    cdef Py_ssize_t markers
    cdef list partition, clustering
    cdef list static_cells, regular_cells  # the assignments that go into each row's own fragment, by column
    cdef list others
    cdef Operand timestamp, ttl
    cdef int64_t default_ttl
    cdef bint is_insert, deletes_row, deletes_partition, is_conditional
    cdef tuple slices

    def __cinit__(self, RowLayout layout not None, write, Py_ssize_t markers=-1):
        """If `markers` is given, `bind` takes no other number of values."""
        cdef Assignment assignment
        table, self.layout, self.write, self.markers = layout.table, layout, write, markers
        self.partition = key_operands(table.partition_key, write.partition)
        if write.clustering is not None or not table.clustering_key:
            self.clustering = key_operands(table.clustering_key, write.clustering or ())
        self.timestamp = number_operand(write.timestamp, BIGINT, "the timestamp")
        self.ttl, self.default_ttl = number_operand(write.ttl, INT, "the TTL"), table.options.default_time_to_live
        self.is_insert = write.change is Change.INSERT and self.clustering is not None
        self.deletes_row = write.change is Change.DELETE_ROW
        self.deletes_partition = write.change is Change.DELETE_PARTITION
        self.is_conditional, self.slices = write.exists is not None or bool(write.tests), tuple(write.slices)
        self.static_cells, self.regular_cells, self.others = [], [], []
        for each in write.assignments:
            assignment = Assignment(layout, each)
            if assignment.sets_whole():
                (self.static_cells if assignment.column.role == STATIC else self.regular_cells).append(assignment)
            if assignment.column.has_elements or not assignment.sets_whole():
                self.others.append(assignment)
            if assignment.column.role != STATIC and self.clustering is None:
                raise ValueError(f"a write to {assignment.value.name} needs the clustering key")
        self.static_cells.sort(key=id_of)
        self.regular_cells.sort(key=id_of)

    def bind(self, values=(), timestamp=None, now=None, int64_t list_id=0):
        """`timestamp` is for a write that has none. `now` is the second from which TTLs count, if not that of arrival.

        Elements that are added to lists are ordered by `list_id`, a time in nanoseconds, or else by their arrival.
        """
        cdef Builder builder = Builder.__new__(Builder)
        builder.template, builder.binding, builder.list_id = self, Binding(values, self.markers), list_id
        builder.set_times(timestamp, now)
        return bytes_of(builder.build())

    def bind_batch(self, batch, timestamp=None):
        """Bind each of a batch's lists of values, and `combine` the mutations, with no object for each.

        This and `bind_each` take the protocol's bytes, and refuse mutations that are far larger than those.
        """
        cdef Py_ssize_t room = PLAIN_BYTES_PER_REQUEST
        cdef Slice mutation
        cdef Builder builder = Builder.__new__(Builder)
        cdef Combiner combiner = Combiner()
        builder.template, builder.binding = self, Binding(())
        for values in batch:
            builder.binding.bind(values, self.markers)
            builder.set_times(timestamp, None)
            mutation = builder.build()
            room = room_after(room, len(values), mutation.size)
            combiner.add(mutation)
        return combiner.mutations()

    def bind_each(self, list executions not None):
        """A conditional write takes no timestamp from its `Execution`."""
        cdef Builder builder = Builder.__new__(Builder)
        cdef Slice mutation
        cdef list mutations = []
        builder.template, builder.binding = self, Binding(())
        for one in executions:
            values = one.wire_values()
            builder.binding.bind(values, self.markers)
            builder.set_times(None if self.is_conditional else one.timestamp, None)
            mutation = builder.build()
            room_after(PLAIN_BYTES_PER_REQUEST, len(values), mutation.size)
            mutations.append(bytes_of(mutation))
        return mutations


cdef Py_ssize_t room_after(Py_ssize_t room, Py_ssize_t value_bytes, Py_ssize_t mutation_bytes) except -1:
    room += PLAIN_FACTOR * value_bytes + PLAIN_BYTES_PER_MUTATION - mutation_bytes
    if room < 0:
        raise HypercellError(Code.LIMIT_EXCEEDED, "the write is far larger than its values")
    return room


def id_of(Assignment assignment):
    return assignment.id


cdef Operand number_operand(number, type, str name):
    if number is None:
        return None
    if isinstance(number, Marker):
        return Operand(number, type, name)
    try:
        return Operand(number.to_bytes(type.fixed_size, signed=True), type, name)
    except OverflowError:
        raise HypercellError(Code.BAD_VALUE, f"{name} is out of range") from None


@cython.final
cdef class Builder:
    """Makes one mutation at a time."""

    cdef WriteTemplate template
    cdef Binding binding
    cdef int64_t timestamp, expires, list_id, now
    cdef bint fixes_expiry, has_items
    cdef uint8_t flags
    cdef Buffer out, row_key, qualifier, spelling
    cdef size_t partition_key_size, item_at, repeated_bytes, growth
    cdef size_t spelt_bytes  # of the clustering key, which `spelling` starts with
    cdef bint spells_row
    cdef FragmentWriter writer

    def __dealloc__(self):
        release(&self.out)
        release(&self.row_key)
        release(&self.qualifier)
        release(&self.spelling)

    cdef int set_times(self, timestamp, now) except -1:
        cdef Given given
        cdef int64_t ttl = self.template.default_ttl
        cdef bint has_timestamp = timestamp is not None
        self.timestamp = timestamp if has_timestamp else SERVER_TIMESTAMP
        if self.template.timestamp is not None:
            self.binding.take(self.template.timestamp, &given)
            if not given.is_unset:
                self.timestamp, has_timestamp = number_in(given, 8, "the timestamp"), True
        if has_timestamp and self.timestamp == INT64_MIN:
            raise HypercellError(Code.BAD_VALUE, f"a timestamp must be greater than {INT64_MIN}")
        if self.template.ttl is not None:
            self.binding.take(self.template.ttl, &given)
            if not given.is_unset:
                ttl = number_in(given, 4, "the TTL") if given.value.data else 0
        if not 0 <= ttl <= MAX_TTL:
            raise HypercellError(Code.BAD_VALUE, f"a TTL must be from 0 to {MAX_TTL} seconds, not {ttl}")
        self.fixes_expiry = now is not None
        self.now = min(max(now, 0), UINT32_MAX) if self.fixes_expiry else -1
        self.expires = NEVER if ttl == 0 else ttl + max(self.now, 0)
        return 0

    cdef Slice build(self) except *:
        """The mutation lasts until the next call."""
        cdef WriteTemplate template = self.template
        cdef Assignment assignment
        self.out.size = self.row_key.size = self.spelling.size = 0
        self.repeated_bytes = self.growth = self.spelt_bytes = self.flags = 0
        self.has_items = self.spells_row = False
        extend(&self.out, sizeof(Header))
        self.binding.put_row_key(&self.out, template.partition)
        self.partition_key_size = self.out.size - sizeof(Header)
        if template.clustering is not None:
            self.encode_row_key()
        if template.is_conditional or template.write.report:
            self.put_conditions(template.write)
        if template.deletes_partition or template.static_cells:
            self.put_row(True, template.deletes_partition, False, template.static_cells)
        if template.deletes_row or template.is_insert or template.regular_cells:
            self.put_row(False, template.deletes_row, template.is_insert, template.regular_cells)
        for start, end in template.slices:
            if start < end:
                self.put_range_deletion(start, end)
        for assignment in template.others:
            self.put_other(assignment)
        cdef size_t items_size = self.out.size - sizeof(Header) - self.partition_key_size
        (<Header*>self.out.data)[0] = Header(MUTATION, 0, self.flags, 0, self.partition_key_size, 0, items_size, 0, 0)
        (<Header*>self.out.data).timestamp = self.now + 1
        return contents(&self.out)

    cdef int encode_row_key(self) except -1:
        cdef RowLayout layout = self.template.layout
        cdef const Slice* values = self.binding.key_values(self.template.clustering)
        cdef size_t at
        put_byte(&self.row_key, ROWS_SECTION)
        layout.clustering.encode_into(&self.row_key, values, layout.clustering.count, ROW)
        for at in range(layout.clustering.count if layout.has_spellings or layout.has_elements else 0):
            self.spells_row |= not decodes_exactly(layout.clustering.columns[at].type, values[at])
            put_spelling(&self.spelling, values[at])
        self.spelt_bytes = self.spelling.size
        return 0

    cdef inline int check_indexed(self, uint32_t column, size_t key_size, size_t value_size) except -1:
        if key_size + value_size > ALWAYS_INDEXABLE_BYTES:
            check_indexed_size(self.template.layout.table, column, key_size, value_size)
        return 0

    cdef int put_conditions(self, write) except -1:
        cdef RowLayout layout = self.template.layout
        if self.template.is_conditional:
            self.flags = NEEDS_READ | IS_CONDITIONAL
        if write.exists is not None:
            self.begin(IF_EXISTS, self.key_of(self.template.clustering is None), write.exists)
            self.end()
        for test in write.tests:
            self.begin(IF_TEST, self.key_of(column_info(layout, test.selector.column).role == STATIC), 0)
            put_test(&self.out, layout, test, self.binding)
            self.end()
        if write.report:
            self.begin(REPORT, null_slice(), 0)
            put_number(&self.out, len(write.report))
            for id in <tuple>write.report:
                put_selector(&self.out, layout, Selector(id), self.binding)
            self.end()
        return 0

    cdef int put_row(self, bint is_static, bint is_deleted, bint is_inserted, list assignments) except -1:
        cdef Slice spelling = slice_at(self.spelling.data, self.spelt_bytes)
        cdef Assignment assignment
        cdef Given given
        if is_static or not self.spells_row:
            spelling = null_slice()
        cdef size_t start = self.begin(ROW_FRAGMENT, self.key_of(is_static), 0)
        if is_deleted or is_inserted:
            self.put(0, null_slice() if is_deleted else not_null(null_slice()), spelling)
        for assignment in assignments:
            self.binding.take(assignment.value, &given)
            if given.is_unset:
                continue
            if assignment.column.has_elements:
                self.put_tombstone(assignment.id, -1 if assignment.action == SET else 0)
            else:
                self.check_indexed(assignment.id, 0, given.value.size)
                self.put(assignment.id, given.value, spelling)
        if self.out.size > start:
            return self.end()
        self.out.size = self.item_at
        return 0

    cdef int put_range_deletion(self, bytes start, bytes end) except -1:
        qualifier, bound = bytes([DELETIONS_SECTION, ROWS_SECTION]) + end, bytes([ROWS_SECTION]) + start
        self.begin(RANGE_DELETION, slice_of(qualifier), 0)
        put_sized(&self.out, slice_of(bound))
        self.put_tombstone(0, 0)
        return self.end()

    cdef int put_other(self, Assignment assignment) except -1:
        cdef Given given, key
        cdef Slice value
        self.binding.take(assignment.value, &given)
        if assignment.key is not None:
            self.binding.take(assignment.key, &key)
            if key.is_unset and assignment.action == DELETE and assignment.column.type.kind == LIST:
                return 0
            self.binding.require(assignment.key, &key.value)
        if given.is_unset:
            return 0
        if assignment.column.type.kind == COUNTER:
            return self.put_increment(assignment, number_in(given, 8, f"the change to {assignment.value.name}"))
        if not assignment.column.has_elements:
            raise ValueError(f"{assignment.value.name} can only be written whole")
        if assignment.field >= 0:
            return self.put_field(assignment, assignment.field, given.value)
        if assignment.key is None:
            return self.put_parts(assignment, given.value) if given.value.size else 0
        if assignment.column.type.kind != LIST:
            return self.put_keyed(assignment, key.value, given.value)
        self.check_indexed(assignment.id, 0, given.value.size)
        self.flags |= NEEDS_READ
        self.begin(AT_INDEX, self.key_of(assignment.column.role == STATIC), number_in(key, 4, "the index of a list"))
        value = self.spelling_for(assignment, null_slice())
        self.put(assignment.id, given.value, value)
        return self.end()

    cdef int put_increment(self, Assignment assignment, int64_t amount) except -1:
        cdef uint8_t data[8]
        if assignment.action == SUBTRACT and amount == INT64_MIN:
            raise HypercellError(Code.BAD_VALUE, f"{amount} cannot be subtracted: its negation does not fit a counter")
        store_big(data, <uint64_t>(-amount if assignment.action == SUBTRACT else amount), 8)
        self.flags |= NEEDS_READ
        self.begin(INCREMENT, self.key_of(assignment.column.role == STATIC), 0)
        self.put(assignment.id, slice_at(data, 8), self.spelling_for(assignment, null_slice()))
        return self.end()

    cdef int put_parts(self, Assignment assignment, Slice whole) except -1:
        cdef int kind = assignment.column.type.kind
        cdef bint removes = assignment.action == SUBTRACT
        cdef PartReader reader
        cdef Slice part, value
        cdef Step step
        if kind == LIST and assignment.action > ADD:
            parts = assignment.value.type.split(bytes_of(whole))
            if removes:
                return self.put_discard(assignment, parts)
            for each in reversed(parts):
                self.put_listed(assignment, PREPEND, slice_of(each))
            return 0
        open_parts(&reader, &assignment.value.type.root, whole)
        while (step := next_part(&reader, &part)) != END:
            if step != PART:
                continue
            if kind == USER:
                self.put_field(assignment, reader.index - 1, part)
            elif kind == LIST:
                self.put_listed(assignment, APPEND, part)
            else:
                value = null_slice() if removes else slice_at(part.data, 0)
                if kind == MAP and not removes:
                    next_part(&reader, &value)
                self.put_keyed(assignment, part, value)
        return 0

    cdef int put_discard(self, Assignment assignment, list values) except -1:
        self.flags |= NEEDS_READ
        self.qualifier.size = 0
        put_operands(&self.qualifier, sorted(values))
        self.begin(DISCARD, self.key_of(assignment.column.role == STATIC), 0)
        put_sized(&self.out, contents(&self.qualifier))
        self.put_tombstone(assignment.id, 0)
        return self.end()

    cdef int put_listed(self, Assignment assignment, uint8_t op, Slice value) except -1:
        self.start_element_key(assignment)
        return self.put_element(assignment, op, value, null_slice())

    cdef int put_field(self, Assignment assignment, int64_t index, Slice value) except -1:
        self.start_element_key(assignment)
        put_integer(&self.qualifier, index)
        return self.put_element(assignment, ELEMENT, value, null_slice())

    cdef int put_keyed(self, Assignment assignment, Slice key, Slice value) except -1:
        self.start_element_key(assignment)
        encode_value(&self.qualifier, assignment.column.type.parts, key)
        return self.put_element(assignment, ELEMENT, value, key)

    cdef int start_element_key(self, Assignment assignment) except -1:
        assign(&self.qualifier, self.key_of(assignment.column.role == STATIC))
        return put_integer(&self.qualifier, assignment.id)

    cdef int put_element(self, Assignment assignment, uint8_t op, Slice value, Slice key) except -1:
        if value.data:
            self.check_indexed(assignment.id, key.size, value.size)
        self.begin(op, contents(&self.qualifier), 0 if op == ELEMENT else self.list_id)
        self.put(assignment.id, value, self.spelling_for(assignment, key))
        return self.end()

    cdef Slice spelling_for(self, Assignment assignment, Slice key) except *:
        """Return null if the keys give their values back exactly. The static row has no clustering values."""
        cdef bint is_static = assignment.column.role == STATIC
        cdef bint is_needed = self.spells_row and not is_static
        self.spelling.size = self.spelt_bytes
        if key.data and (is_needed or not decodes_exactly(assignment.column.type.parts, key)):
            put_spelling(&self.spelling, key)
        elif not is_needed:
            return null_slice()
        cdef size_t skipped = self.spelt_bytes if is_static else 0
        return slice_at(self.spelling.data + skipped, self.spelling.size - skipped)

    cdef Slice key_of(self, bint is_static) noexcept:
        return static_key() if is_static else contents(&self.row_key)

    cdef Py_ssize_t begin(self, uint8_t op, Slice qualifier, int64_t number) except -1:
        """Start an item, and return where its value starts."""
        self.item_at = self.out.size
        cdef Header* header = <Header*>extend(&self.out, sizeof(Header) + qualifier.size)
        header[0] = Header(op, 0 if self.has_items else STARTS_STATEMENT, 0, 0, 0, qualifier.size, 0, 0, number)
        header.timestamp = self.timestamp
        copy_to(<uint8_t*>(header + 1), qualifier)
        self.writer = write_fragment(&self.out, 0, 0)
        self.writer.fixes_expiry = self.fixes_expiry
        return self.out.size

    cdef int put(self, uint32_t column, Slice value, Slice spelling) except -1:
        """Null is a tombstone."""
        if value.data == NULL:
            return self.put_tombstone(column, 0)
        cdef Atom atom = new_atom(column, VALUE, 0, 0)
        atom.stamp.expires, atom.value, atom.spelling = self.expires, value, spelling
        put_atom(&self.writer, &atom)
        return self.check_size()

    cdef int put_tombstone(self, uint32_t column, int64_t earlier) except -1:
        cdef Atom atom = new_atom(column, TOMBSTONE, earlier, 0)
        return put_atom(&self.writer, &atom)

    cdef int end(self) except -1:
        cdef Header* header = <Header*>(self.out.data + self.item_at)
        header.value_size = self.out.size - self.item_at - sizeof(Header) - header.qualifier_size
        if self.has_items:
            self.growth += self.partition_key_size + self.row_key.size + self.spells_row * self.spelt_bytes
            if self.growth > MOST_GROWTH:
                check_growth(self.growth)
        self.has_items = True
        self.repeated_bytes += self.partition_key_size
        return self.check_size()

    cdef int check_size(self) except -1:
        if self.out.size + self.repeated_bytes > MAX_MUTATION_BYTES:
            cause = f"a write takes over {MAX_MUTATION_BYTES} bytes, with its keys counted for each element"
            raise HypercellError(Code.LIMIT_EXCEEDED, cause)
        return 0


cdef int64_t number_in(Given given, size_t width, str name) except? -1:
    if given.value.size != width:
        raise HypercellError(Code.BAD_VALUE, f"{name} cannot be {'empty' if given.value.data else 'null'}")
    return <int32_t>big32(given.value.data) if width == 4 else <int64_t>big64(given.value.data)


cdef int put_spelling(Buffer* out, Slice value) except -1:
    store_big(extend(out, 4), value.size, 4)
    return append(out, value)


@cython.final
cdef class Partition:
    """The mutations of one partition, joined so far."""

    cdef bytes row
    cdef uint8_t flags
    cdef int64_t clock
    cdef Buffer items

    def __dealloc__(self):
        release(&self.items)


@cython.final
cdef class Combiner:
    cdef dict by_row
    cdef Partition last

    def __cinit__(self):
        self.by_row = {}

    cdef int add(self, Slice mutations) except -1:
        cdef Cell cell
        while take_cell(&mutations, &cell):
            if self.last is None or not same(cell.row, slice_of(self.last.row)):
                self.last = self.partition_of(bytes_of(cell.row), cell.timestamp)
            self.last.flags |= cell.family
            append(&self.last.items, cell.value)
        return 0

    cdef Partition partition_of(self, bytes row, int64_t clock):
        cdef Partition partition = self.by_row.get(row)
        if partition is None:
            partition = self.by_row[row] = Partition.__new__(Partition)
            partition.row, partition.clock = row, clock
        return partition

    cdef list mutations(self):
        cdef Partition each
        return [joined(each.row, each.flags, each.clock, contents(&each.items)) for each in self.by_row.values()]


def combine(mutations):
    """Join those of each partition, so that they share their conditions and the range server's timestamp."""
    cdef Combiner combiner = Combiner()
    for mutation in mutations:
        combiner.add(slice_of(mutation))
    return combiner.mutations()


cdef bytes joined(bytes row, uint8_t flags, int64_t clock, Slice items):
    if items.size > UINT32_MAX:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"the writes to one partition take over {UINT32_MAX} bytes")
    cdef bytes mutation = PyBytes_FromStringAndSize(NULL, sizeof(Header) + len(row) + items.size)
    cdef Header* header = <Header*>PyBytes_AS_STRING(mutation)
    header[0] = Header(MUTATION, 0, flags, 0, len(row), 0, items.size, clock, 0)
    copy_to(copy_to(<uint8_t*>(header + 1), slice_of(row)), items)
    return mutation


def row_key_of(bytes mutation):
    cdef Slice rest = slice_of(mutation)
    cdef Cell cell
    if not take_cell(&rest, &cell):
        raise ValueError("there is no mutation")
    return bytes_of(cell.row)


def by_need_of_reads(bytes mutations):
    """Return those that need no read, still concatenated, and a list of the others."""
    cdef Slice rest = slice_of(mutations)
    cdef const uint8_t* start = rest.data
    cdef const uint8_t* plain_start = start
    cdef Cell cell
    cdef list plain = [], others = []
    while take_cell(&rest, &cell):
        if cell.family & NEEDS_READ:
            plain.append(bytes_of(slice_at(plain_start, start - plain_start)))
            others.append(bytes_of(slice_at(start, rest.data - start)))
            plain_start = rest.data
        start = rest.data
    if not others:
        return mutations, others
    plain.append(bytes_of(slice_at(plain_start, start - plain_start)))
    return b"".join(plain), others


def numbered(bytes mutation, int64_t number):
    """Return one mutation with a number, by which the answer to its call refers to it."""
    cdef Slice rest = slice_of(mutation)
    cdef Cell cell
    if not take_cell(&rest, &cell) or rest.size:
        raise ValueError("there must be exactly one mutation")
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, len(mutation))
    copy_to(<uint8_t*>PyBytes_AS_STRING(copy), slice_of(mutation))
    (<Header*>PyBytes_AS_STRING(copy)).revision = number
    return copy


def without_reads(bytes mutation, bytes cells):
    """Return a mutation that writes the cells to which a range server has resolved this one."""
    cdef Slice rest = slice_of(cells)
    cdef Buffer items = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        while take_cell(&rest, &cell):
            cell.row.size = cell.family = cell.revision = 0
            append_cell(&items, &cell)
        return joined(row_key_of(mutation), 0, 0, contents(&items))
    finally:
        release(&items)
