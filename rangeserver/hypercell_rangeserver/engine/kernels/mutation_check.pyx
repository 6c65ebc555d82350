"""Makes sure that a client's mutation (`row_calls.pxd`) stores nothing that a read or a compaction would refuse."""

from libc.stdint cimport INT64_MIN, int64_t

from hypercell.model.kernels.buffer cimport compare_slices, same, starts_with
from hypercell.model.kernels.cell cimport take_cell
from hypercell.typed.kernels.clustering_key cimport ROW
from hypercell.typed.kernels.fragment cimport (
    DELETIONS_SECTION, ELEMENT, RANGE_DELETION, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE, VALUE, Atom, Fragment,
    FragmentReader, new_fragment, next_atom, read_fragment, section_of, static_key, without_section,
)
from hypercell.typed.kernels.key_bytes cimport KeyReader, read_key, take_integer
from hypercell.typed.kernels.partition_key cimport decode_row_key, token_of_row
from hypercell.typed.kernels.row_calls cimport (
    APPEND, AT_INDEX, DISCARD, IF_EXISTS, IF_TEST, INCREMENT, IS_CONDITIONAL, MUTATION, NEEDS_READ, PREPEND, REPORT,
    SERVER_TIMESTAMP,
)
from hypercell.typed.kernels.row_layout cimport ABSENT, REGULAR, STATIC, ColumnInfo, ElementKey, column_info
from hypercell.typed.kernels.value_check cimport check_value
from hypercell.typed.kernels.value_key cimport decode_value
from hypercell.typed.kernels.value_type cimport COUNTER, LIST, MAP, SET, USER, ValueType
from hypercell.typed.kernels.varint cimport Unpacker, rest_of, take_sized, unpack

from hypercell.model.errors import require_version


cdef int check_mutation(RowLayout layout, const Cell* mutation, Buffer* scratch) except -1:
    """Raise ValueError, BAD_KEY or BAD_VALUE. A column that the table does not have is stored, and never shows."""
    cdef Slice items = mutation.value
    cdef int needs = 0
    cdef Cell item
    if mutation.op != MUTATION:
        require_version("a mutation", mutation.op, MUTATION)
    scratch.size = 0
    decode_row_key(mutation.row, layout.partition_count, scratch)
    require(token_of_row(mutation.row) != INT64_MIN)
    while take_cell(&items, &item):
        if item.op in (IF_EXISTS, IF_TEST):
            needs |= NEEDS_READ | IS_CONDITIONAL
            check_row_key(layout, item.qualifier, scratch)
        elif item.op != REPORT:
            needs |= NEEDS_READ if item.op in (AT_INDEX, DISCARD, INCREMENT) else 0
            check_change(layout, &item, scratch)
    return require(mutation.op == MUTATION and mutation.family == needs)


cdef Slice atoms_of(const Cell* item) noexcept:
    cdef Unpacker value = unpack(item.value)
    if item.op == RANGE_DELETION or item.op == DISCARD:
        take_sized(&value)
    return rest_of(&value)


cdef inline int require(bint holds) except -1:
    if not holds:
        raise ValueError("a mutation is not valid")
    return 0


cdef int check_change(RowLayout layout, const Cell* item, Buffer* scratch) except -1:
    cdef int64_t timestamp = 0 if item.timestamp == SERVER_TIMESTAMP else item.timestamp
    cdef Fragment fragment = new_fragment(atoms_of(item), timestamp, 0)
    cdef FragmentReader reader = read_fragment(&fragment)
    cdef const ColumnInfo* info
    cdef size_t count = 0
    cdef ElementKey element
    cdef Unpacker value = unpack(item.value)
    cdef Atom atom
    if item.op == RANGE_DELETION:
        require(section_of(item.qualifier) == DELETIONS_SECTION)
        check_bounds(layout, take_sized(&value), without_section(item.qualifier), scratch)
    elif item.op in (ELEMENT, APPEND, PREPEND):
        layout.split_element(item.qualifier, &element, scratch)
        require(item.op == ELEMENT or (element.element.size == 0 and item.revision >= 0))
    else:
        require(item.op in (ROW_FRAGMENT, AT_INDEX, DISCARD, INCREMENT))
        check_row_key(layout, item.qualifier, scratch)
    while next_atom(&reader, &atom):
        count, info = count + 1, column_info(layout, atom.column)
        require(atom.kind <= TOMBSTONE and atom.stamp.arrived == 0 and timestamp - 1 <= atom.stamp.timestamp)
        if item.op == RANGE_DELETION or item.op == DISCARD:
            require(atom.kind == TOMBSTONE)
        if item.op != ROW_FRAGMENT:
            require((atom.column == 0) == (item.op == RANGE_DELETION))
        if item.op in (ELEMENT, APPEND, PREPEND):
            require(atom.column == element.column)
        if info.role != ABSENT:
            require(info.role == (STATIC if starts_with(item.qualifier, static_key()) else REGULAR))
            check_atom(item.op, &atom, info, &element, scratch)
    return require(count == 1 or (count and item.op == ROW_FRAGMENT))


cdef int check_atom(int op, const Atom* atom, const ColumnInfo* info, const ElementKey* key, Buffer* scratch) except -1:
    cdef const ValueType* type = info.type
    cdef KeyReader reader
    cdef int64_t field
    if op == INCREMENT:
        return require(type.kind == COUNTER and atom.value.size == 8)
    if op == ROW_FRAGMENT:
        require(atom.kind == TOMBSTONE or not (info.has_elements or type.kind == COUNTER))
    elif op != ELEMENT or type.kind == LIST:
        require(info.has_elements and type.kind == LIST)
        type = type.parts
    else:
        require(info.has_elements)
        reader, scratch.size = read_key(key.element), 0
        if type.kind == USER:
            field = take_integer(&reader)
            require(0 <= field < <int64_t>type.count)
            type = type.parts + field
        else:
            decode_value(&reader, type.parts, scratch)
            type = type.parts + 1 if type.kind == MAP else type
        require(not reader.damaged and reader.at == reader.end)
        if info.type.kind == SET:
            return require(atom.value.size == 0)
    return require(atom.kind != VALUE or not check_value(type, atom.value))


cdef int check_row_key(RowLayout layout, Slice key, Buffer* scratch) except -1:
    if same(key, static_key()):
        return 0
    return require(<size_t>layout.prefix_size(key, layout.clustering.count, scratch) + 1 == key.size)


cdef int check_bounds(RowLayout layout, Slice start, Slice end, Buffer* scratch) except -1:
    cdef Slice bound
    require(compare_slices(start, end) < 0)
    for at in range(2):
        bound, scratch.size = end if at else start, 0
        require(section_of(bound) == ROWS_SECTION and bound.data[bound.size - 1] != ROW)
        layout.clustering.decode_into(without_section(bound), scratch)
    return 0
