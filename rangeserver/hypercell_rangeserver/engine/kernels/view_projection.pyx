"""A materialized view's query, for kernels: whether the view has a row of its table, with what key and until when."""

cimport cython
from libc.stdint cimport INT64_MIN

from hypercell.model.kernels.buffer cimport append, contents, extend, release, slice_of
from hypercell.typed.kernels.clustering_key cimport ROW
from hypercell.typed.kernels.fragment cimport NEVER, ROWS_SECTION
from hypercell.typed.kernels.key_bytes cimport MAX_KEY_VALUE_BYTES, put_byte
from hypercell.typed.kernels.partition_key cimport append_partition_key, append_row_key
from hypercell.typed.kernels.row_calls cimport CONTAINS, CONTAINS_KEY, GE, GT, IN, LE, LT, Operator
from hypercell.typed.kernels.row_layout cimport REGULAR, ColumnInfo, column_info
from hypercell.typed.kernels.value_key cimport decodes_exactly
from hypercell.typed.kernels.value_order cimport compare_values
from hypercell.typed.kernels.value_type cimport point_at, store_big
from hypercell.typed.kernels.varint cimport null_slice
from hypercell_rangeserver.engine.kernels.row_selectors cimport contains

from hypercell.typed.kernels.partition_key import EMPTY_PARTITION

cdef bytes EMPTY_ROW = EMPTY_PARTITION
cdef dict OPERATORS = {
    "IN": IN, "<": LT, "<=": LE, ">": GT, ">=": GE, "CONTAINS": CONTAINS, "CONTAINS KEY": CONTAINS_KEY
}


@cython.final
cdef class KeyTest:
    """A `KeyFilter`."""

    cdef Buffer columns, room
    cdef Operator operator
    cdef tuple values  # of all the operands
    cdef const Slice* operands
    cdef size_t width, count

    def __cinit__(self, filter):
        self.operator, self.width, self.count = OPERATORS[filter.operator], len(filter.columns), len(filter.operands)
        self.values = tuple([value for operand in filter.operands for value in operand])
        self.operands = point_at(&self.room, self.values)
        put_ids(&self.columns, filter.columns)

    def __dealloc__(self):
        release(&self.columns)
        release(&self.room)

    cdef bint passes(self, RowImage image) noexcept:
        cdef const ColumnInfo* first = column_info(image.layout, id_at(&self.columns, 0))
        cdef size_t at
        if self.operator >= CONTAINS:
            return contains(first.type, image.key_value(first), self.operands[0], self.operator == CONTAINS_KEY)
        if self.operator == IN:
            for at in range(self.count):
                if self.compare(image, self.operands + at * self.width) == 0:
                    return True
            return False
        cdef int order = self.compare(image, self.operands)
        if order == 0:
            return self.operator in (LE, GE)
        return self.operator in (LT, LE) if order < 0 else self.operator in (GT, GE)

    cdef int compare(self, RowImage image, const Slice* operand) noexcept:
        cdef const ColumnInfo* column
        cdef size_t at
        cdef int order
        for at in range(self.width):
            column = column_info(image.layout, id_at(&self.columns, at))
            if order := compare_values(column.type, image.key_value(column), operand[at]):
                return order
        return 0


@cython.final
cdef class Projection:
    """It has buffers of its own, so only the event loop's thread may use it."""

    def __cinit__(self, RowLayout base not None, stored):
        view, query = stored.table, stored.table.view
        self.id, self.name, self.packed_id, self.base = stored.id, view.name, stored.id.encode(), base
        self.clustering, self.partition_count = ClusteringCodec(view.clustering_key), len(view.partition_key)
        put_ids(&self.key_columns, [column.id for column in (*view.partition_key, *view.clustering_key)])
        put_ids(&self.not_null, query.not_null)
        self.selected, self.tests = bytearray(base.column_count), [KeyTest(filter) for filter in query.filters]
        for column in view.regular_columns:
            self.selected[column.id] = True
        self.needs_all_elements = any([base.column(id).type.is_multi_cell for id in query.not_null])
        self.needs_row_expiry = not query.not_null

    def __dealloc__(self):
        release(&self.key_columns)
        release(&self.not_null)
        release(&self.values)
        release(&self.partition_key)

    cdef int place(self, RowImage image, ViewRow* row) except -1:
        cdef size_t count = self.partition_count + self.clustering.count, at
        cdef const ColumnInfo* column
        row.standing = LEFT_OUT
        if not (image.exists and self.meets_query(image, &row.expires)):
            return 0
        self.values.size = 0
        cdef Slice* values = <Slice*>extend(&self.values, count * sizeof(Slice))
        for at in range(count):
            column = column_info(self.base, id_at(&self.key_columns, at))
            if column.role == REGULAR:
                values[at] = value_of(image, id_at(&self.key_columns, at))
            else:
                values[at] = image.key_value(column)
        row.standing = SHOWN if self.put_keys(values, row) else KEY_TOO_LONG
        return 0

    cdef bint meets_query(self, RowImage image, int64_t* expires) except -1:
        """The row leaves the view with its last value, or as soon as a column that must not be null is."""
        cdef size_t at
        expires[0] = image.expires if self.needs_row_expiry else NEVER
        for at in range(self.not_null.size // sizeof(uint32_t)):
            expires[0] = min(expires[0], expiry_of(image, id_at(&self.not_null, at)))
        if expires[0] == INT64_MIN:
            return False
        for test in self.tests:
            if not (<KeyTest>test).passes(image):
                return False
        return True

    cdef bint put_keys(self, const Slice* values, ViewRow* row) except -1:
        """Return false if one of them would pass its limit."""
        cdef const Slice* clustering = values + self.partition_count
        cdef size_t at, framing = 3 * self.partition_count if self.partition_count > 1 else 0
        if max(size_of(values, self.partition_count) + framing, size_of(clustering, self.clustering.count)) > (
            <size_t>MAX_KEY_VALUE_BYTES
        ):
            return False
        self.partition_key.size = row.row.size = row.qualifier.size = row.spelling.size = row.needs_spelling = 0
        append_partition_key(&self.partition_key, values, self.partition_count)
        if self.partition_key.size:
            append_row_key(&row.row, contents(&self.partition_key))
        else:
            append(&row.row, slice_of(EMPTY_ROW))
        put_byte(&row.qualifier, ROWS_SECTION)
        self.clustering.encode_into(&row.qualifier, clustering, self.clustering.count, ROW)
        for at in range(self.clustering.count):
            row.needs_spelling |= not decodes_exactly(self.clustering.columns[at].type, clustering[at])
            store_big(extend(&row.spelling, 4), clustering[at].size, 4)
            append(&row.spelling, clustering[at])
        return True


cdef int put_ids(Buffer* out, ids) except -1:
    for id in ids:
        (<uint32_t*>extend(out, sizeof(uint32_t)))[0] = id
    return 0


cdef inline uint32_t id_at(const Buffer* ids, size_t at) noexcept:
    return (<const uint32_t*>ids.data)[at]


cdef inline size_t size_of(const Slice* values, size_t count) noexcept:
    cdef size_t size = 0, at
    for at in range(count):
        size += values[at].size
    return size


cdef Slice value_of(RowImage image, uint32_t column) noexcept:
    cdef size_t at
    for at in range(image.count):
        if image.items[at].column == column:
            return image.items[at].value
    return null_slice()


cdef int64_t expiry_of(RowImage image, uint32_t column) noexcept:
    """Return when a column becomes null, or the least integer if it is."""
    cdef int64_t expires = INT64_MIN
    cdef size_t at
    for at in range(image.count):
        if image.items[at].column == column:
            expires = max(expires, image.items[at].expires)
    return expires
