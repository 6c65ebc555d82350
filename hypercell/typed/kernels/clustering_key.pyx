"""Turns clustering keys and the bounds of slices into byte-comparable keys. The format is in `clustering_key.pxd`."""

cimport cython
from libc.stdlib cimport calloc, free

from hypercell.model.kernels.buffer cimport bytes_of, contents, extend, release, slice_of, take_bytes
from hypercell.typed.kernels.key_bytes cimport INVERTED, MAX_KEY_VALUE_BYTES, KeyReader, invert_from, put_byte, read_key
from hypercell.typed.kernels.value_key cimport decode_value, decodes_exactly, encode_value
from hypercell.typed.kernels.value_type cimport CompiledType, point_at, split_sized, store_big

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.typed.kernels.value_type import compile_type


@cython.final
cdef class ClusteringCodec:
    """For the clustering columns of one table. Values must be valid, and not null. Threads may share it."""

    def __cinit__(self, columns):
        cdef CompiledType compiled
        columns = tuple(columns)
        self.types = tuple([compile_type(column.type) for column in columns])
        self.columns = <ClusteringColumn*>calloc(len(columns) + 1, sizeof(ClusteringColumn))
        if self.columns == NULL:
            raise MemoryError()
        for compiled, column in zip(self.types, columns):
            self.columns[self.count] = ClusteringColumn(&compiled.root, INVERTED if column.descending else 0)
            self.count += 1

    def __dealloc__(self):
        free(self.columns)

    @property
    def max_key_bytes(self):
        """The most that the key of a row can take."""
        return 2 * MAX_KEY_VALUE_BYTES + 2 * self.count + 1

    def encode(self, values):
        """Return the key of a row. Raise BAD_KEY if its values take 64 KiB or more."""
        if <size_t>len(values) != self.count:
            raise ValueError(f"{len(values)} values for {self.count} clustering columns")
        return self.encode_prefix(values, ROW)

    def before(self, prefix):
        """Return a bound just before the rows that start with these values, in the table's own order."""
        return self.encode_prefix(prefix, BEFORE_PREFIX)

    def after(self, prefix):
        return self.encode_prefix(prefix, AFTER_PREFIX)

    def decode(self, bytes key):
        """Return the values of a row or a bound, or raise BAD_KEY. If a client sent the key, validate them."""
        cdef Buffer out = Buffer(NULL, 0, 0, NULL)
        try:
            self.decode_into(slice_of(key), &out)
            return split_sized(contents(&out))
        finally:
            release(&out)

    def decodes_exactly(self, values):
        """Return whether `decode` gives these very bytes back, and not equal values such as 1.5 for 1.50."""
        cdef CompiledType compiled
        for compiled, value in zip(self.types, values):
            if not decodes_exactly(&compiled.root, slice_of(value)):
                return False
        return True

    cdef bytes encode_prefix(self, values, Ending ending):
        cdef Buffer out = Buffer(NULL, 0, 0, NULL), slices = Buffer(NULL, 0, 0, NULL)
        cdef tuple held = tuple(values)
        if <size_t>len(held) > self.count:
            raise ValueError(f"{len(held)} values for {self.count} clustering columns")
        try:
            self.encode_into(&out, point_at(&slices, held), len(held), ending)
            return take_bytes(&out)
        finally:
            release(&out)
            release(&slices)

    cdef int encode_into(self, Buffer* out, const Slice* values, size_t count, Ending ending) except -1 nogil:
        """Append a key. `count` is at most that of the columns, and for a row equal to it."""
        cdef size_t size = 0, start, at
        for at in range(count):
            size += values[at].size
        if size > MAX_KEY_VALUE_BYTES and ending == ROW:
            refuse_size(size)
        for at in range(count):
            start = out.size
            encode_value(out, self.columns[at].type, values[at])
            if self.columns[at].mask:
                invert_from(out, start)
        return put_byte(out, ending)

    cdef int decode_into(self, Slice key, Buffer* out) except -1 nogil:
        """Append each value as a result's row has it, i32 size | bytes. Return how many there are."""
        cdef KeyReader reader = read_key(key)
        cdef size_t count = 0, start
        cdef uint8_t ending = key.data[key.size - 1] if key.size else 0
        if key.size:
            reader.end -= 1
        while reader.at < reader.end and count < self.count and not reader.damaged:
            extend(out, 4)
            start, reader.mask = out.size, self.columns[count].mask
            decode_value(&reader, self.columns[count].type, out)
            store_big(out.data + start - 4, out.size - start, 4)
            count += 1
        if reader.damaged or reader.at < reader.end or not (
            count == self.count if ending == ROW else ending == BEFORE_PREFIX or ending == AFTER_PREFIX
        ):
            refuse_key(key)
        return count


cdef int refuse_size(size_t size) except -1 with gil:
    cause = f"a clustering key of {size} bytes is longer than the limit of {<int>MAX_KEY_VALUE_BYTES}"
    raise HypercellError(Code.BAD_KEY, cause)


cdef int refuse_key(Slice key) except -1 with gil:
    raise HypercellError(Code.BAD_KEY, f"{quote(bytes_of(key))} is not a clustering key of this table")
