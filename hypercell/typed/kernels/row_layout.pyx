"""A typed table's schema, in a form for kernels."""

cimport cython
from libc.stdlib cimport calloc, free

from hypercell.model.kernels.buffer cimport starts_with
from hypercell.typed.kernels.clustering_key cimport ROW
from hypercell.typed.kernels.fragment cimport ROWS_SECTION, static_key
from hypercell.typed.kernels.key_bytes cimport peek_byte, take_byte
from hypercell.typed.kernels.value_key cimport decode_value
from hypercell.typed.kernels.value_type cimport CompiledType

from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import ColumnKind
from hypercell.typed.kernels.value_type import compile_type


@cython.final
cdef class RowLayout:
    """Immutable, so threads may share it."""

    def __cinit__(self, table):
        self.table, self.types, self.clustering = table, [], ClusteringCodec(table.clustering_key)
        self.by_id = {column.id: column for column in table.columns}
        self.column_count, self.partition_count = table.next_column_id, len(table.partition_key)
        self.has_counters, self.is_view = table.has_counters, table.view is not None
        self.columns = <ColumnInfo*>calloc(self.column_count, sizeof(ColumnInfo))
        if self.columns == NULL:
            raise MemoryError()
        for role, columns in [
            (IN_PARTITION_KEY, table.partition_key),
            (IN_CLUSTERING_KEY, table.clustering_key),
            (STATIC, table.static_columns),
            (REGULAR, table.regular_columns),
        ]:
            for position, column in enumerate(columns):
                describe(self, column, role, position)
        for dropped in table.dropped:
            info = &self.columns[<size_t>dropped.column.id]
            info.was_dropped, info.dropped_at = True, dropped.dropped_at
            self.last_drop = max(self.last_drop, info.dropped_at)
            self.has_elements |= dropped.column.type.is_multi_cell

    def __dealloc__(self):
        free(self.columns)

    cdef object column(self, id):
        if id not in self.by_id:
            raise HypercellError(Code.BAD_SCHEMA, f"the table {self.table.name} has no column with the id {id}")
        return self.by_id[id]

    cdef Py_ssize_t prefix_size(self, Slice qualifier, size_t count, Buffer* scratch) except -1 nogil:
        """Return where the first `count` clustering columns end, in the qualifier of a row or of its element."""
        cdef KeyReader reader = read_key(qualifier)
        cdef size_t at
        reader.damaged = take_byte(&reader) != ROWS_SECTION
        for at in range(count):
            scratch.size, reader.mask = 0, self.clustering.columns[at].mask
            decode_value(&reader, self.clustering.columns[at].type, scratch)
        reader.mask = 0
        if reader.damaged or (count == self.clustering.count and peek_byte(&reader) != ROW):
            with gil:
                raise ValueError("the key of a row is not valid")
        return reader.at - qualifier.data

    cdef int split_element(self, Slice qualifier, ElementKey* key, Buffer* scratch) except -1 nogil:
        if starts_with(qualifier, static_key()):
            return split_after_row(qualifier, static_key().size, key)
        return split_after_row(qualifier, self.prefix_size(qualifier, self.clustering.count, scratch) + 1, key)


cdef int describe(RowLayout layout, column, Role role, size_t position) except -1:
    cdef CompiledType type = compile_type(column.type)
    cdef ColumnInfo* info = &layout.columns[<size_t>column.id]
    layout.types.append(type)
    info.type, info.role, info.position, info.has_elements = &type.root, role, position, column.type.is_multi_cell
    layout.has_elements |= info.has_elements
    layout.has_spellings |= column.kind is ColumnKind.CLUSTERING and type.root.has_equal_forms
    return 0
