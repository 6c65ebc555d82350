"""Reads Arrow arrays as the serialized values of a CQL type. `typed/fitting.py` says which arrays it takes."""

cimport cython
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memmove, memset

from hypercell.bulk.kernels.inet cimport AF_INET, AF_INET6, INET6_ADDRSTRLEN, inet_pton
from hypercell.model.kernels.buffer cimport (
    __builtin_bswap64, append, bytes_of, contents, extend, load16, load32, load64, release, slice_at,
)
from hypercell.typed.kernels.decimal_digits cimport MAX_DIGITS, Digits, append_decimal
from hypercell.typed.kernels.value_check cimport append_normalised, check_value
from hypercell.typed.kernels.value_type cimport (
    ASCII, BLOB, BOOLEAN, DATE, DURATION, INET, LIST, TEXT, VARINT, VECTOR, __builtin_bswap32, begin_part, end_part,
    has_fields, put_null_part, store_big, vint_size,
)
from hypercell.typed.kernels.varint cimport not_null, null_slice

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_VALUE_BYTES
from hypercell.typed.kernels.value_type import compile_type

cdef size_t VALUE_BYTES = MAX_VALUE_BYTES


@cython.final
cdef class Values:
    def __cinit__(self, type, fitted):
        array, children = fitted
        self.compiled, self.held = compile_type(type), []
        self.type, self.length, self.first = &self.compiled.root, len(array), array.offset
        self.children = [Values(part, child) for part, child in zip(type.parts, children, strict=True)]
        self.is_string = self.type.kind in (ASCII, BLOB, TEXT)
        buffers, end = array.buffers(), self.first + self.length
        if self.length and array.null_count:
            self.validity = self.borrow(buffers[0], (end + 7) // 8).data
        if has_fields(self.type):
            require(all([(<Values>child).length == self.length for child in self.children]))
        elif self.type.width or self.type.kind == DURATION or self.type.kind >= LIST:
            self.width = array.type.bit_width // 8
            if self.type.kind == DURATION:
                require(self.width in (8, 16))
            else:
                require(self.width == (8 if self.children else 0 if self.type.kind == BOOLEAN else self.type.width))
            self.data = self.borrow(buffers[1], end * self.width if self.width else (end + 7) // 8)
            if self.children:
                self.find_elements()
        else:
            require(str(array.type) in ("large_binary", "large_string"))
            self.offsets = <const int64_t*>self.borrow(buffers[1], 8 * (end + 1)).data + self.first
            self.data = self.borrow(buffers[2], 0)

    def __dealloc__(self):
        release(&self.starts)
        release(&self.serialized)
        release(&self.normalised)

    def serialize(self, size_t index):
        cdef Slice value
        require(index < self.length)
        self.get(index, &value)
        return bytes_of(value) if value.data else None

    cdef Slice borrow(self, buffer, size_t least) except *:
        cdef const uint8_t[::1] view = memoryview(buffer).cast("B") if buffer is not None and len(buffer) else b""
        require(<size_t>view.shape[0] >= least or self.length == 0)
        self.held.append(view)
        return slice_at(&view[0], view.shape[0]) if view.shape[0] else slice_at(b"", 0)

    cdef int find_elements(self) except -1:
        """Add up the counts of the elements."""
        cdef int64_t* starts = <int64_t*>extend(&self.starts, 8 * (self.length + 1))
        cdef uint64_t count
        cdef size_t at
        starts[0], self.offsets = 0, starts
        for at in range(self.length):
            count = 0 if is_null(self, at) else load64(self.data.data + 8 * (self.first + at))
            if count > INT32_MAX:
                raise too_long()
            starts[at + 1] = starts[at] + count
        return require(all([(<Values>child).length == <size_t>starts[self.length] for child in self.children]))

    cdef int get(self, size_t index, Slice* value) except -1:
        """Give null or a valid value, which lasts until the next call. Raise BAD_VALUE if there is none."""
        if is_null(self, index):
            value[0] = null_slice()
            return 0
        if self.type.width:
            store_fixed(self, self.fixed, self.first + index)
            value[0] = slice_at(self.fixed, self.type.width)
        elif self.is_string:
            self.string_at(index, value)
        else:
            self.serialized.size = 0
            self.append_to(&self.serialized, index)
            value[0] = not_null(contents(&self.serialized))
        if check_value(self.type, value[0]):
            self.normalised.size = 0
            append_normalised(&self.normalised, self.type, value[0])
            value[0] = contents(&self.normalised)
        return 0

    cdef inline int string_at(self, size_t index, Slice* value) except -1:
        cdef int64_t start = self.offsets[index], end = self.offsets[index + 1]
        require(0 <= start <= end <= <int64_t>self.data.size)
        value[0] = slice_at(self.data.data + start, end - start)
        return 0

    cdef int append_to(self, Buffer* out, size_t index) except -1:
        cdef int64_t element, count
        cdef Slice text
        if self.type.width:
            store_fixed(self, extend(out, self.type.width), self.first + index)
        elif self.type.kind == DURATION:
            append_duration(out, slice_at(self.data.data + self.width * (self.first + index), self.width))
        elif self.type.kind < LIST:
            self.string_at(index, &text)
            if self.is_string:
                append(out, text)
            elif self.type.kind == INET:
                append_address(out, text)
            else:
                append_number(out, text, self.type.kind == VARINT)
        elif has_fields(self.type):
            for child in self.children:
                self.append_part(out, <Values>child, index)
        else:
            count = self.offsets[index + 1] - self.offsets[index]
            if self.type.kind != VECTOR:
                store_big(extend(out, 4), count, 4)
            elif count != <int64_t>self.type.count:
                raise HypercellError(Code.BAD_VALUE, f"the vector has {count} elements, not {self.type.count}")
            for element in range(self.offsets[index], self.offsets[index + 1]):
                for child in self.children:
                    self.append_part(out, <Values>child, element)
        return 0

    cdef int append_part(self, Buffer* out, Values child, size_t index) except -1:
        if is_null(child, index):
            if self.type.kind == VECTOR:
                raise HypercellError(Code.BAD_VALUE, "a vector cannot hold null")
            return put_null_part(out)
        cdef size_t start = begin_part(out, self.type)
        child.append_to(out, index)
        if out.size > VALUE_BYTES:
            raise too_long()
        end_part(out, self.type, start)
        return 0


cdef inline int require(bint holds) except -1:
    if not holds:
        raise ValueError("an Arrow array does not have the layout of its column's type")
    return 0


cdef object too_long():
    return HypercellError(Code.BAD_VALUE, f"it is longer than the limit of {VALUE_BYTES} bytes")


cdef inline void store_fixed(Values values, uint8_t* out, size_t at) noexcept:
    cdef const uint8_t* data = values.data.data + values.width * at
    cdef uint64_t long_word
    cdef uint32_t word
    if values.width == 8:
        long_word = __builtin_bswap64(load64(data))
        memcpy(out, &long_word, 8)
    elif values.width == 4:
        word = __builtin_bswap32(load32(data) ^ (0x80000000U if values.type.kind == DATE else 0))
        memcpy(out, &word, 4)
    elif values.width == 2:
        store_big(out, load16(data), 2)
    elif values.width:
        memcpy(out, data, values.width)
    else:
        out[0] = data[at // 8] >> at % 8 & 1


cdef int append_duration(Buffer* out, Slice given) except -1:
    """It is i32 months | i32 days | i64 nanoseconds, or only the last."""
    append_vint(out, <int32_t>load32(given.data) if given.size == 16 else 0)
    append_vint(out, <int32_t>load32(given.data + 4) if given.size == 16 else 0)
    return append_vint(out, <int64_t>load64(given.data + given.size - 8))


cdef int append_vint(Buffer* out, int64_t signed_number) except -1:
    cdef uint64_t number = <uint64_t>signed_number << 1 ^ <uint64_t>(signed_number >> 63)
    cdef size_t size = vint_size(number)
    cdef uint8_t* data = extend(out, size)
    store_big(data, number, size)
    data[0] |= <uint8_t>(0xff00 >> (size - 1))
    return 0


cdef int append_address(Buffer* out, Slice text) except -1:
    cdef char[INET6_ADDRSTRLEN] terminated
    cdef uint8_t[16] address
    cdef bint is_long = memchr(text.data, c":", text.size) != NULL
    if text.size < sizeof(terminated) and memchr(text.data, 0, text.size) == NULL:
        memset(terminated, 0, sizeof(terminated))
        memcpy(terminated, text.data, text.size)
        if inet_pton(AF_INET6 if is_long else AF_INET, terminated, address) == 1:
            return append(out, slice_at(address, 16 if is_long else 4))
    raise HypercellError(Code.BAD_VALUE, f"{quote(bytes_of(text), 50)} is not an IP address")


cdef int append_number(Buffer* out, Slice text, bint is_varint) except -1:
    """The text has the form of a number, and for a varint of an integer. A decimal keeps the scale of its text."""
    cdef Digits number
    cdef int64_t places = -1, exponent = 0
    cdef size_t at = 0, start = out.size
    cdef uint8_t letter
    number.sign, number.count = -1 if text.size and text.data[0] == c"-" else 1, 0
    while at < text.size and text.data[at] | 0x20 != c"e":
        letter, at = text.data[at], at + 1
        if letter == c".":
            places = 0
        elif c"0" <= letter <= c"9":
            if number.count == MAX_DIGITS:
                raise HypercellError(Code.BAD_VALUE, f"a number has more than {<int>MAX_DIGITS} digits")
            number.digits[number.count] = letter - c"0"
            number.count, places = number.count + 1, places + (places >= 0)
    cdef bint is_small = at + 1 < text.size and text.data[at + 1] == c"-"
    for at in range(at, text.size):
        if c"0" <= text.data[at] <= c"9" and exponent < 1LL << 40:
            exponent = 10 * exponent + text.data[at] - c"0"
    cdef int64_t scale = max(places, 0) + (exponent if is_small else -exponent)
    if not INT32_MIN <= scale <= INT32_MAX:
        raise HypercellError(Code.BAD_VALUE, f"the exponent of {quote(bytes_of(text), 50)} is out of range")
    number.exponent = <int64_t>number.count - scale
    append_decimal(out, &number)
    if is_varint:
        require(scale == 0)
        out.size -= 4
        memmove(out.data + start, out.data + start + 4, out.size - start)
    return 0
