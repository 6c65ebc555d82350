"""Compiles a column's type for the kernels, and takes serialized values apart and puts them together."""

cimport cython
from libc.stdlib cimport calloc, free

from hypercell.model.kernels.buffer cimport append, release, take_bytes

from functools import lru_cache

from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_NESTING, MAX_VALUE_BYTES

cdef dict KINDS = {kind: number for number, kind in enumerate(Kind)}
cdef dict WIDTHS = {
    **dict.fromkeys([BOOLEAN, TINYINT], 1),
    SMALLINT: 2,
    **dict.fromkeys([INT, FLOAT, DATE], 4),
    **dict.fromkeys([BIGINT, COUNTER, DOUBLE, TIME, TIMESTAMP], 8),
    **dict.fromkeys([UUID, TIMEUUID], 16),
}


@cython.final
cdef class CompiledType:
    """Immutable, so threads may share it."""

    def __cinit__(self, source, int depth=0):
        cdef CompiledType child
        cdef ValueType* parts
        if depth > MAX_NESTING:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"a type is nested more than {MAX_NESTING} deep")
        self.source = source
        self.children = tuple([CompiledType(part, depth + 1) for part in source.parts])
        self.root.kind = KINDS[source.kind]
        self.root.width = WIDTHS.get(self.root.kind, 0)
        self.root.has_equal_forms = self.root.kind in (BOOLEAN, DECIMAL, DOUBLE, FLOAT, VARINT, TUPLE, USER)
        self.root.count = len(self.children)
        if self.root.kind < LIST:
            return
        if self.root.count < (2 if self.root.kind == MAP else 1) or (self.root.kind == VECTOR and source.dimension < 1):
            raise HypercellError(Code.BAD_SCHEMA, f"a {source.kind} type lacks its parts")
        self.root.parts = parts = <ValueType*>calloc(self.root.count, sizeof(ValueType))
        if parts == NULL:
            raise MemoryError()
        for index, child in enumerate(self.children):
            parts[index] = child.root
            self.root.has_equal_forms |= child.root.has_equal_forms
        if self.root.kind == VECTOR:
            self.root.count = source.dimension
            self.root.stride = min(source.parts[0].fixed_size or 0, MAX_VALUE_BYTES + 1)  # no value has more

    def __dealloc__(self):
        free(<void*>self.root.parts)

    @property
    def has_equal_forms(self):
        """Whether values with different bytes may compare equal, as the decimals 1.0 and 1.00 do."""
        return self.root.has_equal_forms

    def split(self, bytes value):
        """Return the elements or fields, or a map's keys and values in turn, without looking inside them."""
        cdef PartReader reader
        cdef Slice part
        cdef Step step
        cdef list parts = []
        require_parts(self)
        if open_parts(&reader, &self.root, slice_of(value)):
            while (step := next_part(&reader, &part)) != MALFORMED:
                if step == END:
                    return parts
                parts.append(bytes_of(part) if step == PART else None)
        raise HypercellError(Code.BAD_VALUE, f"the sizes within a {self.source.kind} value do not match its length")

    def join(self, parts):
        """The reverse of `split`. It neither checks nor sorts the parts: `value_check.validate` does."""
        cdef Buffer out = Buffer(NULL, 0, 0, NULL)
        cdef size_t start, count = 0, limit = MAX_VALUE_BYTES
        cdef Slice part
        require_parts(self)
        try:
            if is_collection(&self.root):
                extend(&out, 4)
            for given in parts:
                count += 1
                if given is None:
                    if self.root.kind == VECTOR:
                        raise HypercellError(Code.BAD_VALUE, "a vector cannot hold null")
                    put_null_part(&out)
                    continue
                part = slice_of(given)
                if out.size + part.size > limit:
                    raise HypercellError(Code.BAD_VALUE, f"a value is longer than the limit of {limit} bytes")
                if self.root.stride and part.size != self.root.stride:
                    cause = f"each element of this vector must have {self.root.stride} bytes, not {part.size}"
                    raise HypercellError(Code.BAD_VALUE, cause)
                start = begin_part(&out, &self.root)
                append(&out, part)
                end_part(&out, &self.root, start)
            if is_collection(&self.root):
                set_count(&out, &self.root, 0, count)
            return take_bytes(&out)
        finally:
            release(&out)


cdef int require_parts(CompiledType compiled) except -1:
    if compiled.root.kind < LIST:
        raise TypeError(f"{compiled.source.kind} values have no parts")
    return 0


compile_type = lru_cache(1024)(CompiledType)
