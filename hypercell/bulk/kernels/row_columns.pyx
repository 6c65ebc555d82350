"""Turns rows, as the CQL protocol has them, into the buffers of Arrow arrays of the columns' plain types."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strlen

from hypercell.bulk.kernels.inet cimport AF_INET, AF_INET6, INET6_ADDRSTRLEN, inet_ntop
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, contents, extend, release, reserve, slice_at, slice_of, take_bytes,
)
from hypercell.typed.kernels.decimal_digits cimport Digits, is_decimal, read_digits
from hypercell.typed.kernels.value_type cimport (
    ASCII, BLOB, BOOLEAN, DATE, DECIMAL, DURATION, END, INET, LIST, MALFORMED, MAP, PART, TEXT, VARINT, VECTOR,
    CompiledType, PartReader, Step, ValueType, big32, big64, has_fields, is_collection, next_part, open_parts, take,
    take_vint,
)

from hypercell.typed.kernels.value_type import compile_type


cdef enum:
    INTERVAL_BYTES = 16  # i32 months | i32 days | i64 nanoseconds
    MAX_PLAIN_SCALE = 100  # a decimal with more places is written with an exponent


def columns_of(types, bytes rows not None, size_t count):
    """Return (length, null count, buffers, children) for each column. A map's children are its keys and its values.

    The empty value is null, except as text or a blob.
    """
    cdef list builders = [Builder(compile_type(type)) for type in types]
    cdef Py_ssize_t width = len(builders), at
    cdef Slice rest = slice_of(rows)
    cdef Builder builder
    cdef int32_t size
    cdef size_t _row
    require(width == 0 or count <= rest.size // 4 // width)
    for builder in builders:
        builder.expect(count)
    for _row in range(count if width else 0):
        for at in range(width):
            require(rest.size >= 4)
            size = <int32_t>big32(take(&rest, 4).data)
            if size < 0:
                (<Builder>PyList_GET_ITEM(builders, at)).add_null()
            else:
                require(<size_t>size <= rest.size)
                (<Builder>PyList_GET_ITEM(builders, at)).add(take(&rest, size))
    require(rest.size == 0)
    return [builder.finish() for builder in builders]


cdef inline int require(bint holds) except -1:
    if not holds:
        raise ValueError("the rows do not match the types of their columns")
    return 0


@cython.final
cdef class Builder:
    """Of one array."""

    cdef CompiledType compiled
    cdef const ValueType* type
    cdef list children
    cdef size_t width  # of a value in `data`, if all have the same
    cdef bint has_offsets, is_string
    cdef Buffer nulls  # the index of each, as a size_t
    cdef Buffer offsets, data, scratch
    cdef size_t length

    def __cinit__(self, CompiledType compiled not None):
        self.compiled, self.type = compiled, &compiled.root
        self.children = [Builder(child) for child in compiled.children]
        self.width = INTERVAL_BYTES if self.type.kind == DURATION else self.type.width
        self.is_string = self.type.kind in (ASCII, BLOB, TEXT)
        self.has_offsets = is_collection(self.type) or (self.type.kind < LIST and not self.width)
        if self.has_offsets:
            self.add_offset()

    def __dealloc__(self):
        release(&self.nulls)
        release(&self.offsets)
        release(&self.data)
        release(&self.scratch)

    cdef int expect(self, size_t count) except -1:
        if self.has_offsets:
            return reserve(&self.offsets, 4 * count + 8)
        return reserve(&self.data, self.width * count + 1)

    cdef inline int add(self, Slice value) except -1:
        if value.size == self.type.width and value.size:
            store_fixed(extend(&self.data, value.size), self.type, value)
        elif self.is_string:
            append(&self.data, value)
            self.add_offset()
        elif value.size == 0:
            return self.add_null()
        else:
            self.add_other(value)
        self.length += 1
        return 0

    cdef int add_null(self) except -1:
        cdef size_t _element
        (<size_t*>extend(&self.nulls, sizeof(size_t)))[0] = self.length
        self.length += 1
        if self.has_offsets:
            return self.add_offset()
        memset(extend(&self.data, self.width), 0, self.width)
        for child in self.children:
            for _element in range(self.type.count if self.type.kind == VECTOR else 1):
                (<Builder>child).add_null()
        return 0

    cdef inline int add_offset(self) except -1:
        cdef size_t end = (<Builder>self.children[0]).length if self.type.kind >= LIST else self.data.size
        if end > INT32_MAX:
            raise ValueError("a column of one page takes over 2 GiB")
        (<int32_t*>extend(&self.offsets, 4))[0] = end
        return 0

    cdef int add_other(self, Slice value) except -1:
        if self.type.kind >= LIST:
            self.add_parts(value)
        elif self.type.kind == DURATION:
            store_interval(extend(&self.data, INTERVAL_BYTES), value)
        elif self.type.kind == INET:
            append_address(&self.data, value)
        elif self.type.kind == VARINT:
            self.scratch.size = 0
            memset(extend(&self.scratch, 4), 0, 4)
            append(&self.scratch, value)
            append_number(&self.data, contents(&self.scratch))
        else:
            require(self.type.kind == DECIMAL)
            append_number(&self.data, value)
        return self.add_offset() if self.has_offsets else 0

    cdef int add_parts(self, Slice value) except -1:
        cdef PartReader reader
        cdef Builder child
        cdef Slice part
        cdef Step step
        require(open_parts(&reader, self.type, value))
        while (step := next_part(&reader, &part)) != END:
            require(step != MALFORMED)
            child = <Builder>self.children[reader.type - self.type.parts]
            if step == PART:
                child.add(part)
            else:
                child.add_null()
        if has_fields(self.type):
            for child in self.children[reader.index:]:
                child.add_null()
        elif self.type.kind == MAP and (<Builder>self.children[0]).nulls.size:
            raise ValueError("a map has the empty value as a key, which Arrow cannot hold")
        return 0

    cdef tuple finish(self):
        cdef list buffers = [self.validity() if self.nulls.size else None]
        if self.has_offsets:
            buffers.append(take_bytes(&self.offsets))
        if self.type.kind == BOOLEAN:
            pack_bits(&self.data)
        if self.type.kind < LIST:
            buffers.append(take_bytes(&self.data))
        children = [(<Builder>child).finish() for child in self.children]
        return self.length, self.nulls.size // sizeof(size_t), buffers, children

    cdef bytes validity(self):
        cdef size_t size = (self.length + 7) // 8, at, index
        self.scratch.size = 0
        memset(extend(&self.scratch, size), 0xff, size)
        for at in range(self.nulls.size // sizeof(size_t)):
            index = (<size_t*>self.nulls.data)[at]
            self.scratch.data[index // 8] &= ~(1 << index % 8)
        return take_bytes(&self.scratch)


cdef inline void store_fixed(uint8_t* out, const ValueType* type, Slice value) noexcept:
    if value.size == 8:
        (<uint64_t*>out)[0] = big64(value.data)
    elif value.size == 4:
        (<uint32_t*>out)[0] = big32(value.data) ^ (0x80000000U if type.kind == DATE else 0)
    elif value.size == 2:
        (<uint16_t*>out)[0] = value.data[0] << 8 | value.data[1]
    else:
        memcpy(out, value.data, value.size)


cdef void pack_bits(Buffer* truths) noexcept:
    """From a byte for each to a bit for each, in place."""
    cdef size_t at
    cdef uint8_t bit
    for at in range(truths.size):
        bit, truths.data[at] = truths.data[at] != 0, 0
        truths.data[at // 8] |= bit << at % 8
    truths.size = (truths.size + 7) // 8


cdef int store_interval(uint8_t* out, Slice duration) except -1:
    cdef int64_t[3] fields
    cdef uint64_t number = 0
    for at in range(3):
        require(take_vint(&duration, &number))
        fields[at] = <int64_t>(number >> 1) ^ -<int64_t>(number & 1)
    (<int32_t*>out)[0], (<int32_t*>out)[1], (<int64_t*>out)[1] = <int32_t>fields[0], <int32_t>fields[1], fields[2]
    return 0


cdef int append_address(Buffer* out, Slice address) except -1:
    cdef char[INET6_ADDRSTRLEN] text
    require(address.size == 4 or address.size == 16)
    inet_ntop(AF_INET if address.size == 4 else AF_INET6, address.data, text, sizeof(text))
    return append(out, slice_at(text, strlen(text)))


cdef int append_number(Buffer* out, Slice decimal) except -1:
    """Append text that keeps the scale: 1.50, or 15E+2."""
    cdef Digits number
    cdef char[24] exponent
    require(is_decimal(decimal))
    read_digits(decimal, &number)
    cdef int64_t scale = <int32_t>big32(decimal.data)
    cdef int64_t places = scale if 0 <= scale <= MAX_PLAIN_SCALE else 0
    cdef int64_t count = number.exponent + scale if number.sign else 0  # of the unscaled number's digits
    cdef int64_t at
    if number.sign < 0:
        extend(out, 1)[0] = c"-"
    for at in range(min(0, count - places - 1), count):
        if at == count - places:
            extend(out, 1)[0] = c"."
        extend(out, 1)[0] = c"0" + (number.digits[at] if number.sign and 0 <= at < <int64_t>number.count else 0)
    if scale != places:
        append(out, slice_at(exponent, snprintf(exponent, sizeof(exponent), "E%+lld", <long long>-scale)))
    return 0
