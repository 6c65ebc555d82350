"""Gives the operands of a template their values, and packs selectors and tests (`row_calls.pxd`)."""

cimport cython
from libc.stdint cimport int32_t

from hypercell.model.kernels.buffer cimport (
    bytes_of, contents, extend, release, slice_at, slice_of, slice_of_view, take_bytes, view_of,
)
from hypercell.typed.kernels.partition_key cimport append_partition_key, append_row_key
from hypercell.typed.kernels.row_calls cimport ONE_ELEMENT, ONE_FIELD, SOME_ELEMENTS, WHOLE
from hypercell.typed.kernels.value_check cimport append_normalised, check_value
from hypercell.typed.kernels.value_type cimport big32, take as take_prefix
from hypercell.typed.kernels.varint cimport null_slice, put_number, put_optional

from functools import cmp_to_key, partial

from hypercell.model.data_types import BIGINT, INT, Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.typed.requests import Aspect, Element, Elements, Marker, Operator
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type


cdef enum:
    UNSET_SIZE = -2


@cython.final
cdef class Operand:
    def __cinit__(self, operand, type, str name):
        self.type, self.name = compile_type(type), name
        self.index, self.constant = (operand.index, None) if isinstance(operand, Marker) else (-1, operand)


@cython.final
cdef class Binding:
    """The values of one execution. Slices that it gives out live until it is freed or bound again."""

    def __cinit__(self, values, Py_ssize_t markers=-1):
        self.bind(values, markers)

    def __dealloc__(self):
        release(&self.given)
        release(&self.slices)
        release(&self.key)

    cdef int bind(self, values, Py_ssize_t markers) except -1:
        cdef Given* given
        self.held, self.given.size, self.count = None, 0, 0
        if isinstance(values, (bytes, memoryview)):
            self.source = values if type(values) is bytes else view_of(values)
            self.split(slice_of(values) if type(values) is bytes else slice_of_view(self.source))
        else:
            self.source = tuple(values)
            for value in <tuple>self.source:
                given = <Given*>extend(&self.given, sizeof(Given))
                given.value = slice_of(value) if isinstance(value, bytes) else null_slice()
                given.is_unset = value is not None and not isinstance(value, bytes)
                self.count += 1
        if markers >= 0 and self.count != <size_t>markers:
            raise HypercellError(Code.BAD_VALUE, f"{self.count} values are bound to {markers} markers")
        return 0

    cdef int split(self, Slice packed) except -1:
        cdef size_t count = packed.data[0] << 8 | packed.data[1] if packed.size >= 2 else 1
        cdef Given* given = <Given*>extend(&self.given, count * sizeof(Given))
        cdef int32_t size
        take_prefix(&packed, min(packed.size, <size_t>2))
        while self.count < count and packed.size >= 4:
            size = <int32_t>big32(take_prefix(&packed, 4).data)
            if size < UNSET_SIZE or (size > 0 and <size_t>size > packed.size):
                break
            given[self.count].value = take_prefix(&packed, size) if size >= 0 else null_slice()
            given[self.count].is_unset = size == UNSET_SIZE
            self.count += 1
        if self.count < count:
            raise HypercellError(Code.BAD_VALUE, "the sizes of the bound values do not match their length")
        return 0

    cdef int take(self, Operand operand, Given* given) except -1:
        """Give a valid value, whose sets and maps are in order."""
        if operand.index < 0:
            given.value = null_slice() if operand.constant is None else slice_of(operand.constant)
            given.is_unset = False
        elif <size_t>operand.index < self.count:
            given[0] = (<Given*>self.given.data)[operand.index]
        else:
            raise HypercellError(Code.BAD_VALUE, f"only {self.count} values are bound, and none for {operand.name}")
        try:
            if given.value.data and check_value(&operand.type.root, given.value):
                self.held = self.held or []
                self.held.append(normalised(operand.type, given.value))
                given.value = slice_of(self.held[-1])
        except HypercellError as error:
            raise HypercellError(error.code, f"for {operand.name}: {error.cause}") from None
        return 0

    cdef int require(self, Operand operand, Slice* value) except -1:
        cdef Given given
        self.take(operand, &given)
        if given.value.data == NULL:
            raise HypercellError(Code.BAD_VALUE, f"{operand.name} cannot be {'unset' if given.is_unset else 'null'}")
        value[0] = given.value
        return 0

    cdef const Slice* key_values(self, list operands) except NULL:
        """The array lasts until the next call."""
        self.slices.size = 0
        cdef Slice* values = <Slice*>extend(&self.slices, (len(operands) + 1) * sizeof(Slice))
        cdef Py_ssize_t at
        for at in range(len(operands)):
            self.require(<Operand>operands[at], &values[at])
        return values

    cdef int put_row_key(self, Buffer* out, list operands) except -1:
        cdef const Slice* values = self.key_values(operands)
        if len(operands) == 1:
            return append_row_key(out, values[0])
        self.key.size = 0
        append_partition_key(&self.key, values, len(operands))
        return append_row_key(out, contents(&self.key))


cdef bytes normalised(CompiledType type, Slice value):
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        append_normalised(&out, &type.root, value)
        return take_bytes(&out)
    finally:
        release(&out)


cdef list key_operands(columns, operands):
    return [Operand(operand, column.type, column.name) for column, operand in zip(columns, operands, strict=True)]


cdef int put_selector(Buffer* out, RowLayout layout, selector, Binding binding) except -1:
    cdef Given first, last
    first.value = last.value = null_slice()
    part, kind = selector.part, WHOLE
    if isinstance(part, (Element, Elements)):
        column = layout.column(selector.column)
        key_type, name = INT if column.type.kind is Kind.LIST else column.type.parts[0], f"a key of {column.name}"
        if isinstance(part, Elements):
            kind = SOME_ELEMENTS
            binding.take(Operand(part.first, key_type, name), &first)
            binding.take(Operand(part.last, key_type, name), &last)
        else:
            kind = ONE_ELEMENT
            binding.require(Operand(part.key, key_type, name), &first.value)
            if column.type.kind is Kind.LIST and (first.value.size != 4 or first.value.data[0] & 0x80):
                raise HypercellError(Code.BAD_VALUE, f"an index of the list {column.name} must be 0 or more")
    elif part is not None:
        index = part.index.to_bytes(4)
        kind, first.value = ONE_FIELD, slice_of(index)
    put_number(out, selector.column)
    put_number(out, selector.aspect)
    put_number(out, kind)
    put_optional(out, first.value)
    return put_optional(out, last.value)


cdef int put_test(Buffer* out, RowLayout layout, test, Binding binding) except -1:
    cdef Given given
    selector, operator, values = test.selector, test.operator, []
    name, type = "the token", BIGINT
    if selector.aspect is not Aspect.TOKEN:
        column = layout.column(selector.column)
        name, type = column.name, selected_type(column.type, selector.part)
    is_stored_apart = type.is_collection and type.is_multi_cell and selector.part is None
    if operator in (Operator.CONTAINS, Operator.CONTAINS_KEY):
        type, is_stored_apart = type.parts[-1 if operator is Operator.CONTAINS else 0], False
    for operand in test.operands:
        binding.take(Operand(operand, type, name), &given)
        if given.is_unset:
            raise HypercellError(Code.BAD_VALUE, f"{name} cannot be compared with an unset value")
        if given.value.data and not (is_stored_apart and given.value.size <= 4):
            values.append(bytes_of(given.value))
        elif operator not in (Operator.IN, Operator.NE):
            raise HypercellError(Code.BAD_VALUE, f"only = and != can compare {name} with null or an empty collection")
    if len(values) > 1:
        values.sort(key=cmp_to_key(partial(compare, compile_type(type))))
    put_selector(out, layout, selector, binding)
    put_number(out, operator)
    put_number(out, test.analysis)
    return put_operands(out, [None] * (len(values) < len(test.operands)) + values)


cdef object selected_type(type, part):
    if part is None or isinstance(part, Elements):
        return type
    return type.parts[-1 if isinstance(part, Element) else part.index]


cdef int put_operands(Buffer* out, list operands) except -1:
    put_number(out, len(operands))
    for operand in operands:
        put_optional(out, slice_at(NULL, 0) if operand is None else slice_of(operand))
    return 0
