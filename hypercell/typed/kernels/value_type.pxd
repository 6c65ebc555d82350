# A column's type in a form for kernels, and the parts of a serialized value. `model/data_types.py` has the layouts.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, __builtin_bswap64, bytes_of, extend, load32, load64, slice_at, slice_of,
)


cdef extern from *:
    uint32_t __builtin_bswap32(uint32_t) nogil


cdef enum TypeKind:  # in the order of `data_types.Kind`
    ASCII
    BIGINT
    BLOB
    BOOLEAN
    COUNTER
    DATE
    DECIMAL
    DOUBLE
    DURATION
    FLOAT
    INET
    INT
    SMALLINT
    TEXT
    TIME
    TIMESTAMP
    TIMEUUID
    TINYINT
    UUID
    VARINT
    LIST  # this and the rest have parts
    SET
    MAP
    TUPLE
    USER
    VECTOR


cdef struct ValueType:
    TypeKind kind
    uint8_t width  # of every value of a native type that is not empty, or 0 if they differ
    bint has_equal_forms  # values with different bytes may compare equal, as the decimals 1.0 and 1.00 do
    size_t count  # of the fields of a tuple or a user type, or the elements of a vector
    size_t stride  # of the elements of a vector, or 0 if each comes after its size
    const ValueType* parts


cdef class CompiledType:
    cdef ValueType root  # valid for as long as this object lives
    cdef readonly object source
    cdef tuple children


cdef enum Step:
    END
    PART
    NULL_PART
    MALFORMED


# Reads the elements of a collection or a vector, the keys and values of a map in turn, or the fields of a tuple.
cdef struct PartReader:
    const ValueType* whole
    const ValueType* type  # of the part that was read last
    Slice rest
    size_t index  # of the next part
    size_t count


cdef inline uint32_t big32(const uint8_t* data) noexcept nogil:
    return __builtin_bswap32(load32(data))


cdef inline uint64_t big64(const uint8_t* data) noexcept nogil:
    return __builtin_bswap64(load64(data))


cdef inline void store_big(uint8_t* out, uint64_t number, size_t width) noexcept nogil:
    while width:
        width -= 1
        out[width] = <uint8_t>number
        number >>= 8


cdef inline Slice take(Slice* rest, size_t size) noexcept nogil:
    """The caller has checked that there are as many bytes."""
    cdef Slice taken = slice_at(rest.data, size)
    rest.data += size
    rest.size -= size
    return taken


cdef inline bint take_vint(Slice* rest, uint64_t* number) noexcept nogil:
    """Cassandra's unsigned vint: as many bytes follow as the first has leading ones. Return false if they do not."""
    cdef size_t extra = 0, at
    if rest.size == 0:
        return False
    while extra < 8 and rest.data[0] & (0x80 >> extra):
        extra += 1
    if extra >= rest.size:
        return False
    number[0] = rest.data[0] & (0xff >> extra)
    for at in range(extra):
        number[0] = number[0] << 8 | rest.data[1 + at]
    take(rest, 1 + extra)
    return True


cdef inline size_t vint_size(uint64_t number) noexcept nogil:
    cdef size_t size = 1
    while size < 9 and number >> (7 * size):
        size += 1
    return size


cdef inline bint is_collection(const ValueType* type) noexcept nogil:
    return LIST <= type.kind <= MAP


cdef inline bint has_fields(const ValueType* type) noexcept nogil:
    return type.kind == TUPLE or type.kind == USER


cdef inline const ValueType* part_type(const ValueType* whole, size_t index) noexcept nogil:
    """For a tuple or a user type, `index` must be less than its count."""
    return whole.parts + (index if has_fields(whole) else index & 1 if whole.kind == MAP else 0)


cdef inline bint open_parts(PartReader* reader, const ValueType* whole, Slice value) noexcept nogil:
    """Return false if a collection has no count, or a negative one."""
    reader.whole, reader.type, reader.rest, reader.index, reader.count = whole, NULL, value, 0, whole.count
    if is_collection(whole):
        if value.size < 4 or value.data[0] & 0x80:
            return False
        reader.count = <size_t>big32(take(&reader.rest, 4).data) * (2 if whole.kind == MAP else 1)
    return True


cdef inline Step next_part(PartReader* reader, Slice* part) noexcept nogil:
    cdef uint64_t size = reader.whole.stride
    cdef size_t before = reader.rest.size
    part[0] = slice_at(reader.rest.data, 0)
    if reader.index == reader.count or (before == 0 and has_fields(reader.whole)):
        return MALFORMED if before else END
    reader.type = part_type(reader.whole, reader.index)
    reader.index += 1
    if reader.whole.kind != VECTOR:
        if before < 4:
            return MALFORMED
        size = big32(take(&reader.rest, 4).data)
        if <int32_t>size < 0:
            return NULL_PART
    elif size == 0 and not (take_vint(&reader.rest, &size) and before - reader.rest.size == vint_size(size)):
        return MALFORMED
    if size > reader.rest.size:
        return MALFORMED
    part[0] = take(&reader.rest, size)
    return PART


cdef inline int put_null_part(Buffer* out) except -1 nogil:
    store_big(extend(out, 4), 0xffffffffU, 4)
    return 0


cdef inline Py_ssize_t begin_part(Buffer* out, const ValueType* whole) except -1 nogil:
    """Leave room for the size of a part that the caller then appends. Return what `end_part` needs."""
    if whole.stride == 0:
        extend(out, 4)
    return out.size


cdef inline void end_part(Buffer* out, const ValueType* whole, size_t start) noexcept nogil:
    """The part must be shorter than 256 MiB, so that its size as a vint fits the room."""
    cdef size_t size = out.size - start, width
    if whole.kind != VECTOR:
        store_big(out.data + start - 4, size, 4)
    elif whole.stride == 0:
        width = vint_size(size)
        store_big(out.data + start - 4, size, width)
        out.data[start - 4] |= <uint8_t>(0xff00 >> (width - 1))
        memmove(out.data + start - 4 + width, out.data + start, size)
        out.size -= 4 - width


cdef inline void set_count(Buffer* out, const ValueType* whole, size_t start, size_t parts) noexcept nogil:
    """Fill in the four bytes that a collection has at `start`."""
    store_big(out.data + start, parts // 2 if whole.kind == MAP else parts, 4)


cdef inline const Slice* point_at(Buffer* room, tuple values) except NULL:
    """Return an array of slices, which lies in the empty buffer `room`. The caller keeps `values` alive."""
    cdef Slice* slices = <Slice*>extend(room, len(values) * sizeof(Slice))
    cdef Py_ssize_t at
    for at in range(len(values)):
        slices[at] = slice_of(values[at])
    return slices


cdef inline list split_sized(Slice packed):
    """Return the values that a kernel wrote, each as i32 size | bytes."""
    cdef list values = []
    cdef size_t size
    while packed.size:
        size = big32(take(&packed, 4).data)
        values.append(bytes_of(take(&packed, size)))
    return values
