"""Packs queries and reads (`row_calls.pxd`)."""

cimport cython
from libc.stdint cimport INT32_MAX, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, contents, release, slice_of
from hypercell.typed.kernels.binding cimport Binding, Operand, key_operands, put_selector, put_test
from hypercell.typed.kernels.clustering_key cimport AFTER_PREFIX, BEFORE_PREFIX, Ending
from hypercell.typed.kernels.row_calls cimport AGGREGATES, ONE_GROUP, REVERSED, STATIC_ROWS
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell.typed.kernels.varint cimport null_slice, put_number, put_optional, put_sized

from hypercell.model.limits import MAX_FRAME_BYTES

cdef uint64_t MOST_BYTES = MAX_FRAME_BYTES


def pack_query(RowLayout layout not None, query):
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    cdef Binding binding = Binding(())
    flags = query.reversed * REVERSED | query.static_rows * STATIC_ROWS
    if query.functions:
        flags |= AGGREGATES | (query.group_by is None) * ONE_GROUP
    try:
        put_number(&out, flags)
        put_number(&out, min(query.per_partition_limit, INT32_MAX))
        put_number(&out, query.group_by or 0)
        put_number(&out, 0 if query.now is None else max(query.now, 0) + 1)
        put_number(&out, len(query.outputs))
        for selector, function in zip(query.outputs, query.functions or [0] * len(query.outputs), strict=True):
            put_selector(&out, layout, selector, binding)
            put_number(&out, function)
        put_number(&out, len(query.filters))
        for test in query.filters:
            put_test(&out, layout, test, binding)
        return bytes_of(contents(&out))
    finally:
        release(&out)


def pack_read(read):
    """Pack all of a `Read` but its query."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    after = read.after
    try:
        put_number(&out, min(read.limit, INT32_MAX))
        put_number(&out, min(read.max_bytes, MOST_BYTES))
        put_number(&out, len(read.slices))
        for start, end in read.slices:
            put_sized(&out, slice_of(start))
            put_sized(&out, slice_of(end))
        put_number(&out, len(read.partitions or ()))
        for key in (read.start, read.end) if read.partitions is None else read.partitions or (b"", b""):
            put_sized(&out, slice_of(key))
        put_optional(&out, null_slice() if after is None else slice_of(after.row_key))
        if after is not None:
            put_sized(&out, slice_of(after.clustering_key))
            put_number(&out, min(max(after.results, 0), INT32_MAX))
        return bytes_of(contents(&out))
    finally:
        release(&out)


@cython.final
cdef class ReadTemplate:
    """Immutable, so threads may share it."""

    cdef readonly object query
    cdef readonly bytes packed_query
    cdef RowLayout layout
    cdef Py_ssize_t markers
    cdef list partition
    cdef list start, end  # the operands of the slice's bounds
    cdef Ending start_ending, end_ending

    def __cinit__(self, RowLayout layout not None, query, lookup, Py_ssize_t markers=-1):
        """If `markers` is given, `bind` takes no other number of values."""
        self.markers = markers
        self.layout, self.query, self.packed_query = layout, query, pack_query(layout, query)
        self.partition = key_operands(layout.table.partition_key, lookup.partition)
        columns, first, last = layout.table.clustering_key, lookup.lower, lookup.upper
        self.start = self.end = key_operands(columns[:len(lookup.prefix)], lookup.prefix)
        self.start_ending, self.end_ending = BEFORE_PREFIX, AFTER_PREFIX
        if first or last:
            column = columns[len(lookup.prefix)]
            if column.descending:
                first, last = last, first
            if first:
                self.start = [*self.start, Operand(first.value, column.type, column.name)]
                self.start_ending = BEFORE_PREFIX if first.inclusive else AFTER_PREFIX
            if last:
                self.end = [*self.end, Operand(last.value, column.type, column.name)]
                self.end_ending = AFTER_PREFIX if last.inclusive else BEFORE_PREFIX

    def bind(self, values, uint64_t limit):
        """Return the partition's row key, and the packed read."""
        cdef Binding binding = Binding(values, self.markers)
        cdef Buffer out = Buffer(NULL, 0, 0, NULL), key = Buffer(NULL, 0, 0, NULL)
        try:
            put_number(&out, min(limit, <uint64_t>INT32_MAX))
            put_number(&out, MOST_BYTES)
            put_number(&out, 1)
            put_sized(&out, self.bound(&key, binding, self.start, self.start_ending))
            put_sized(&out, self.bound(&key, binding, self.end, self.end_ending))
            put_number(&out, 1)
            key.size = 0
            binding.put_row_key(&key, self.partition)
            put_sized(&out, contents(&key))
            put_optional(&out, null_slice())
            return bytes_of(contents(&key)), bytes_of(contents(&out))
        finally:
            release(&out)
            release(&key)

    def bind_each(self, list executions not None, limit):
        return [self.bind(one.wire_values(), limit) for one in executions]

    cdef Slice bound(self, Buffer* key, Binding binding, list operands, Ending ending) except *:
        key.size = 0
        self.layout.clustering.encode_into(key, binding.key_values(operands), len(operands), ending)
        return contents(key)
