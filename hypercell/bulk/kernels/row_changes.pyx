"""Turns the changes of a typed table (`fragment.pxd`) into rows, with the fields that `bulk/changes.py` lists.

A change is a run of cells that one statement wrote to one row: the static columns, the row's own, and their elements.
Each cell has one timestamp and one expiry. Where a run ends depends on no column's definition, so a cursor that counts
cells still falls between two changes after an ALTER.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.bulk.kernels.change_fields cimport begin_field, end_field, put_bigint, put_field, put_null, put_place
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at, slice_of, take_bytes,
)
from hypercell.model.kernels.cell cimport Cell, take_cell
from hypercell.typed.kernels.clustering_key cimport AFTER_PREFIX, BEFORE_PREFIX
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, NEVER, RANGE_DELETION, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE, VALUE, Atom, Fragment, FragmentReader,
    fragment_of, next_atom, read_fragment, section_of, static_key, without_section,
)
from hypercell.typed.kernels.key_bytes cimport KeyReader, read_key, take_integer
from hypercell.typed.kernels.partition_key cimport decode_row_key
from hypercell.typed.kernels.row_layout cimport STATIC, ColumnInfo, ElementKey, RowLayout, column_info
from hypercell.typed.kernels.value_check cimport check_value
from hypercell.typed.kernels.value_key cimport decode_value
from hypercell.typed.kernels.value_type cimport LIST, MAP, USER, ValueType, big32, store_big, take
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, rest_of, take_sized, unpack

from hypercell.model.errors import HypercellError


@cython.final
cdef class RowChanges:
    """With `are_present`, the cells are a table's present rows, and their changes get no revision."""

    cdef bytes cells
    cdef Slice rest
    cdef RowLayout layout
    cdef bint are_present
    cdef dict by_id
    cdef list columns, multi_cell, lists  # the ids of the columns outside the key, and of those two kinds among them
    cdef Buffer out, places, scratch
    cdef size_t count  # of the cells that are done
    cdef int64_t revision
    cdef size_t taken  # those of them that have this revision

    # The change that is being gathered.
    cdef Cell first
    cdef bytes kind
    cdef Slice row_key  # null while it has only static columns
    cdef int64_t expires
    cdef bint has_expiry, takes_elements, takes_row
    cdef set elements_seen
    cdef list clustering  # the values as they were spelt, if the key does not give them back
    cdef dict values, elements  # by column; the elements by their keys, each as its own value and that of its column
    cdef dict deleted, replaced  # their keys are columns
    cdef Slice start, end  # the bounds of a range deletion

    def __cinit__(self, bytes cells not None, RowLayout layout not None, bint are_present):
        self.cells, self.rest, self.layout, self.are_present = cells, slice_of(cells), layout, are_present
        self.by_id = {column.id: column for column in layout.table.columns if not column.is_primary_key}
        self.columns = [*self.by_id]
        self.multi_cell = [id for id in self.columns if column_info(layout, id).has_elements]
        self.lists = [id for id in self.multi_cell if column_info(layout, id).type.kind == LIST]

    def __dealloc__(self):
        release(&self.out)
        release(&self.places)
        release(&self.scratch)

    @property
    def finished(self):
        return not self.rest.size

    def take(self, size_t most_bytes):
        """Return about this many bytes of rows, and the packed place after each."""
        cdef Slice following
        cdef Cell cell
        while self.out.size < most_bytes and take_cell(&self.rest, &cell):
            self.note(&cell)
            if not ROW_FRAGMENT <= cell.op <= RANGE_DELETION:
                continue
            self.begin(&cell)
            following = self.rest
            while take_cell(&following, &cell) and self.continues(&cell):
                self.note(&cell)
                self.add(&cell)
                self.rest = following
            if self.kind is not None:
                self.put_change()
                is_inside = self.rest.size and cell.revision == self.revision
                put_place(&self.places, self.count, self.revision, self.taken if is_inside else 0)
        return take_bytes(&self.out), take_bytes(&self.places)

    cdef void note(self, const Cell* cell) noexcept:
        self.count += 1
        self.taken = self.taken + 1 if cell.revision == self.revision else 1
        self.revision = cell.revision

    cdef int begin(self, const Cell* cell) except -1:
        self.first, self.kind, self.expires, self.has_expiry = cell[0], None, NEVER, False
        self.row_key = self.start = self.end = null_slice()
        self.values, self.elements, self.deleted, self.replaced = {}, {}, {}, {}
        self.clustering, self.elements_seen = None, set()
        self.takes_elements = self.takes_row = cell.op != RANGE_DELETION
        return self.add_range_deletion(cell) if cell.op == RANGE_DELETION else self.add(cell)

    cdef bint continues(self, const Cell* cell) except -1:
        if not (self.takes_elements and (cell.op == ELEMENT or (cell.op == ROW_FRAGMENT and self.takes_row))):
            return False
        if (cell.revision, cell.timestamp) != (self.first.revision, self.first.timestamp):
            return False
        cdef Slice row_key = self.row_key_of(cell)
        cdef bint is_another_row = row_key.data and self.row_key.data and not same(row_key, self.row_key)
        if is_another_row or not same(cell.row, self.first.row):
            return False
        if (cell.op == ROW_FRAGMENT and not row_key.data) or bytes_of(cell.qualifier) in self.elements_seen:
            return False
        cdef Fragment fragment = fragment_of(cell)
        cdef FragmentReader reader = read_fragment(&fragment)
        cdef Atom atom
        while next_atom(&reader, &atom):
            if atom.kind != TOMBSTONE:
                return not self.has_expiry or atom.stamp.expires == self.expires
            if atom.column == 0:
                return False
        return True

    cdef Slice row_key_of(self, const Cell* cell) except *:
        """Return null for the static row."""
        cdef ElementKey key
        key.row = cell.qualifier
        if cell.op == ELEMENT:
            self.layout.split_element(cell.qualifier, &key, &self.scratch)
        return null_slice() if same(key.row, static_key()) else key.row

    cdef int add(self, const Cell* cell) except -1:
        cdef Fragment fragment = fragment_of(cell)
        cdef FragmentReader reader = read_fragment(&fragment)
        cdef Slice row_key = self.row_key_of(cell)
        cdef size_t spelt = self.layout.clustering.count if row_key.data else 0
        cdef Atom atom
        if row_key.data:
            self.row_key = row_key
        if cell.op == ELEMENT:
            self.elements_seen.add(bytes_of(cell.qualifier))
        self.takes_row = self.takes_row and cell.op == ROW_FRAGMENT and not row_key.data
        while next_atom(&reader, &atom):
            if atom.kind != TOMBSTONE:
                self.expires, self.has_expiry = atom.stamp.expires, True
            spelling = self.spelling_of(&atom, spelt) if atom.spelling.data else []
            if spelling and spelt:
                self.clustering = spelling[:spelt]
            if atom.column == 0:
                self.add_to_row(&atom)
            elif self.is_shown(&atom):
                self.kind = self.kind or b"update"
                if cell.op == ELEMENT:
                    self.add_element(cell, &atom, spelling[spelt:])
                elif atom.kind == VALUE:  # of two with one timestamp, the greater wins
                    self.values[atom.column] = max(self.values.get(atom.column, b""), bytes_of(atom.value))
                else:  # setting a collection deletes it just before
                    (self.replaced if atom.stamp.timestamp < cell.timestamp else self.deleted)[atom.column] = None
        return 0

    cdef list spelling_of(self, const Atom* atom, size_t count):
        """Return `count` clustering values, and any key of an element. Servers do not check them, so none if bad."""
        cdef const ColumnInfo* info = column_info(self.layout, atom.column)
        cdef const ValueType* type
        cdef Slice rest = atom.spelling, value
        cdef list values = []
        cdef size_t at, size
        for at in range(count + info.has_elements):
            if at == count and not rest.size:
                break
            if rest.size < 4 or big32(rest.data) > rest.size - 4:
                return []
            size = big32(take(&rest, 4).data)
            value = take(&rest, size)
            type = self.layout.clustering.columns[at].type if at < count else info.type.parts
            try:
                check_value(type, value)
            except HypercellError:
                return []
            values.append(bytes_of(value))
        return values

    cdef int add_to_row(self, const Atom* atom) except -1:
        if atom.kind != TOMBSTONE:
            self.kind = b"insert"
        else:
            self.kind = b"delete_row" if self.row_key.data or not self.layout.clustering.count else b"delete_partition"
            self.takes_elements = False
        return 0

    cdef bint is_shown(self, const Atom* atom) noexcept:
        cdef const ColumnInfo* info = column_info(self.layout, atom.column)
        return info.role >= STATIC and not (info.was_dropped and atom.stamp.timestamp <= info.dropped_at)

    cdef int add_element(self, const Cell* cell, const Atom* atom, list spelling) except -1:
        cdef const ColumnInfo* info = column_info(self.layout, atom.column)
        cdef ElementKey key
        self.layout.split_element(cell.qualifier, &key, &self.scratch)
        cdef KeyReader reader = read_key(key.element)
        if not info.has_elements:
            raise ValueError("a column that is stored whole has an element")
        if info.type.kind == LIST:
            name = bytes_of(key.element)
        elif info.type.kind == USER:
            name = take_integer(&reader)
            if not 0 <= name < info.type.count:
                raise ValueError("a user type has no such field")
        elif spelling:
            name = spelling[0]
        else:
            self.scratch.size = 0
            decode_value(&reader, info.type.parts, &self.scratch)
            name = bytes_of(contents(&self.scratch))
        value = bytes_of(atom.value) if atom.kind == VALUE else None
        self.elements.setdefault(atom.column, {})[bytes_of(key.element)] = name, value
        return 0

    cdef int add_range_deletion(self, const Cell* cell) except -1:
        """A cell store also has deletions with no tombstone, and between two bounds with no row between them."""
        cdef Unpacker packed = unpack(cell.value)
        cdef Slice start = take_sized(&packed), end = without_section(cell.qualifier)
        cdef bint starts_last = section_of(start) > ROWS_SECTION or is_edge(start, AFTER_PREFIX)
        if rest_of(&packed).size and not (starts_last or is_edge(end, BEFORE_PREFIX)):
            self.kind, self.start, self.end = b"delete_range", without_section(start), without_section(end)
        return 0

    cdef int put_change(self) except -1:
        cdef Buffer* out = &self.out
        put_field(out, slice_of(self.kind))
        self.put_key()
        if self.columns:
            self.put_fields([None if id in self.deleted else self.value_of(id) for id in self.columns])
        self.put_names(self.deleted)
        if self.multi_cell:
            self.put_names(self.replaced)
            self.put_fields([self.keys_of(id, False) for id in self.multi_cell])
        if self.lists:
            self.put_fields([self.keys_of(id, True) for id in self.lists])
        if self.layout.clustering.count:
            self.put_bound(self.start, BEFORE_PREFIX)
            self.put_bound(self.end, AFTER_PREFIX)
        put_bigint(out, self.first.timestamp, False)
        put_bigint(out, self.expires, self.expires == NEVER)
        return put_bigint(out, self.first.revision, self.are_present)

    cdef int put_key(self) except -1:
        cdef size_t start = begin_field(&self.out)
        decode_row_key(self.first.row, self.layout.partition_count, &self.out)
        if self.clustering:
            packed = sized(self.clustering)
            append(&self.out, slice_of(packed))
        elif self.row_key.data:
            self.layout.clustering.decode_into(without_section(self.row_key), &self.out)
        end_field(&self.out, start)
        return 0

    cdef int put_bound(self, Slice bound, uint8_t inclusive_ending) except -1:
        """A bound with no values is open."""
        if bound.size <= 1:
            put_null(&self.out)
            return put_null(&self.out)
        cdef size_t start = begin_field(&self.out)
        self.layout.clustering.decode_into(bound, &self.out)
        end_field(&self.out, start)
        cdef uint8_t is_inclusive = bound.data[bound.size - 1] == inclusive_ending
        return put_field(&self.out, slice_at(&is_inclusive, 1))

    cdef int put_fields(self, list values) except -1:
        cdef size_t start = begin_field(&self.out)
        put_each(&self.out, values)
        end_field(&self.out, start)
        return 0

    cdef int put_names(self, dict ids) except -1:
        names = collection([self.by_id[id].name.encode() for id in ids], 1)
        return put_field(&self.out, slice_of(names))

    cdef bytes value_of(self, id):
        """Of a column with elements, return those that were written, as a value of the column's type."""
        if id not in self.elements:
            return self.values.get(id)
        cdef const ColumnInfo* info = column_info(self.layout, id)
        written = [each for _, each in sorted(self.elements[id].items()) if each[1] is not None]
        if not written:
            return None
        if info.type.kind == USER:
            fields = dict(written)
            return sized([fields.get(index) for index in range(info.type.count)])
        if info.type.kind == MAP:
            return collection([part for pair in written for part in pair], 2)
        return collection([pair[1] if info.type.kind == LIST else pair[0] for pair in written], 1)

    cdef bytes keys_of(self, id, bint were_written):
        """Return the keys of the elements that were written, or of those that were removed."""
        if id not in self.elements:
            return None
        keys = [key for _, (key, value) in sorted(self.elements[id].items()) if (value is not None) == were_written]
        if column_info(self.layout, id).type.kind == USER:
            keys = [self.by_id[id].type.field_names[index].encode() for index in keys]
        return collection(keys, 1) if keys else None


cdef inline bint is_edge(Slice bound, uint8_t ending) noexcept:
    """Whether a stored bound is that of the empty prefix with this ending."""
    return bound.size == 2 and bound.data[1] == ending


cdef int put_each(Buffer* out, list values) except -1:
    for value in values:
        if value is None:
            put_null(out)
        else:
            put_field(out, slice_of(value))
    return 0


cdef bytes sized(list values):
    return collection(values, 1)[4:]


cdef bytes collection(list parts, size_t width):
    """`width` is the number of parts in an element."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        store_big(extend(&out, 4), len(parts) // width, 4)
        put_each(&out, parts)
        return take_bytes(&out)
    finally:
        release(&out)
