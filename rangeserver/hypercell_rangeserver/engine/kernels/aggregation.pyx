"""Folds the outputs of a group's rows into count, min, max, sum and avg, as Cassandra does.

An unfinished group can be packed as a *partial*, and partials merged in the order of their rows. That is exact but for
sums of floats. Those are Kahan sums, whose last bit depends on the order, so their reader carries one partial along.
"""

cimport cython
from libc.math cimport isfinite, ldexp
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from hypercell.model.kernels.buffer cimport assign, bytes_of, contents, release, slice_at, slice_of
from hypercell.typed.kernels.row_calls cimport AVG, COUNT, COUNT_ROWS, FIRST, ITS_VALUE, MAX, SUM
from hypercell.typed.kernels.value_order cimport compare_values
from hypercell.typed.kernels.value_type cimport (
    BIGINT, COUNTER, DECIMAL, DOUBLE, FLOAT, INT, SMALLINT, TINYINT, VARINT, big32, big64, store_big,
)
from hypercell.typed.kernels.varint cimport null_slice
from hypercell_rangeserver.engine.kernels.row_selectors cimport PRESENCE, Selector, put_output

from typing import Annotated

from msgspec import Meta, msgpack

from hypercell.model.data_types import MAX_NUMBER_BYTES
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES


cdef enum:
    OVERFLOW_SHIFT = 64
    MOST_PLACES_APART = 6  # a number of 64 bits is brought to the scale of `total` if it is this near
    MOST_SCALES = 1000  # that a sum keeps apart

cdef size_t MAX_ROW_BYTES = MAX_FRAME_BYTES

_Count = Annotated[int, Meta(ge=0, lt=2**56)]
_Scale = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
_unpack_partial = msgpack.Decoder(
    tuple[_Count, bytes, list[tuple[_Count, bytes, bytes, _Scale, tuple[float, float, float, float]]]]
).decode


@cython.final
cdef class Aggregation:
    def __cinit__(self, RowSelectors selectors not None):
        cdef Selector* output
        self.selectors, self.exact = selectors, {}
        self.accumulators = <Accumulator*>calloc(selectors.output_count + 1, sizeof(Accumulator))
        if self.accumulators == NULL:
            raise MemoryError()
        self.size = selectors.output_count
        for at in range(self.size):
            output = &selectors.all[at]
            if output.function in (COUNT, COUNT_ROWS) and output.aspect == ITS_VALUE:
                output.aspect = PRESENCE
            if output.function > COUNT and not can_take(output):
                raise ValueError("an aggregate does not fit the type of its selector")

    def __dealloc__(self):
        for at in range(self.size):
            release(&self.accumulators[at].best)
        free(self.accumulators)
        release(&self.group)

    cdef int add_row(self) except -1 nogil:
        cdef const Selector* output
        cdef size_t at, kept_bytes = 0
        for at in range(self.size):
            output, kept_bytes = &self.selectors.all[at], kept_bytes + self.accumulators[at].best.size
            if output.result.data == NULL or output.function == COUNT_ROWS or (output.function == FIRST and self.rows):
                continue
            if output.function >= SUM:
                self.add_number(at, output.result)
            else:
                kept_bytes -= self.accumulators[at].best.size
                self.add_value(at, output.result)
                self.accumulators[at].count += 1
                kept_bytes += self.accumulators[at].best.size
                if kept_bytes > MAX_ROW_BYTES:
                    refuse_group()
        self.rows += 1
        return 0

    cdef int add_value(self, size_t output, Slice value) except -1 nogil:
        cdef const Selector* selector = &self.selectors.all[output]
        cdef Accumulator* accumulator = &self.accumulators[output]
        cdef int order
        if selector.function == COUNT:
            return 0
        if accumulator.count:
            order = compare_values(selector.type, value, contents(&accumulator.best))
            if order == 0 or (order > 0) != (selector.function == MAX):
                return 0
        return assign(&accumulator.best, value)

    cdef int add_number(self, size_t output, Slice value) except -1 nogil:
        """An empty value is skipped."""
        cdef int kind = self.selectors.all[output].type.kind
        cdef size_t width = self.selectors.all[output].type.width
        cdef Accumulator* accumulator = &self.accumulators[output]
        cdef int64_t scale = 0
        cdef int128_t number
        if value.size <= (4 if kind == DECIMAL else 0) or (width and value.size != width):
            return 0
        accumulator.count += 1
        if kind == DOUBLE or kind == FLOAT:
            add_float(&accumulator.floats, float_in(value))
            return 0
        if kind == DECIMAL:
            scale, value = <int32_t>big32(value.data), slice_at(value.data + 4, value.size - 4)
        if value.size <= 8 and 0 <= accumulator.scale - scale <= MOST_PLACES_APART:
            number = integer_in(value)
            while scale < accumulator.scale:
                number *= 10
                scale += 1
            accumulator.total += number
            return 0
        with gil:
            self.add_exactly(output, int.from_bytes(bytes_of(value), signed=True), scale)
            if scale > accumulator.scale:
                self.add_exactly(output, long_of(accumulator.total), accumulator.scale)
                accumulator.total, accumulator.scale = 0, scale
        return 0

    cdef int add_exactly(self, size_t output, object number, int64_t scale) except -1:
        """Numbers of each scale are summed apart, so that one with many places does not make all the others long."""
        by_scale = self.exact.setdefault(output, {})
        by_scale[scale] = by_scale.get(scale, 0) + number
        if len(by_scale) > MOST_SCALES:
            total, places = total_of(by_scale)
            self.exact[output] = {places: total}
        return 0

    cdef tuple exact_sum(self, size_t output):
        self.add_exactly(output, long_of(self.accumulators[output].total), self.accumulators[output].scale)
        self.accumulators[output].total = 0
        return total_of(self.exact.pop(output))

    cdef int put_result(self, Buffer* out) except -1 nogil:
        """Append the group's row, and start on the next group."""
        cdef size_t start = out.size, at
        cdef const Selector* output
        cdef Accumulator* accumulator
        cdef uint8_t data[8]
        cdef Slice value
        for at in range(self.size):
            output, accumulator = &self.selectors.all[at], &self.accumulators[at]
            value = contents(&accumulator.best) if accumulator.count else null_slice()
            if output.function == COUNT or output.function == COUNT_ROWS:
                store_big(data, accumulator.count if output.function == COUNT else self.rows, 8)
                value = slice_at(data, 8)
            elif output.function >= SUM and output.type.width:
                store_big(data, fixed_result(output, accumulator), output.type.width)
                value = slice_at(data, output.type.width)
            elif output.function >= SUM:
                with gil:
                    self.keep_long_result(at)
                value = contents(&accumulator.best)
            put_output(out, value, start)
            accumulator.count = accumulator.scale = accumulator.total = 0
            accumulator.floats = FloatSum(0, 0, 0, 0)
        self.rows = 0
        return 0

    cdef int keep_long_result(self, size_t output) except -1:
        """Put the sum or the mean of varints or decimals in `best`."""
        total, scale = self.exact_sum(output)
        if self.selectors.all[output].function == AVG:
            total = abs(total) // max(self.accumulators[output].count, 1) * (-1 if total < 0 else 1)
        digits = signed_bytes(total)
        if len(digits) > MAX_NUMBER_BYTES:
            refuse_sum()
        if self.selectors.all[output].type.kind == DECIMAL:
            digits = scale.to_bytes(4, signed=True) + digits
        return assign(&self.accumulators[output].best, slice_of(digits))

    cdef bytes partial(self):
        cdef Accumulator* each
        parts = []
        for at in range(self.size):
            each = &self.accumulators[at]
            total, scale = self.exact_sum(at)
            floats = each.floats.total, each.floats.error, each.floats.not_finite, each.floats.overflow
            parts.append((each.count, bytes_of(contents(&each.best)), signed_bytes(total), scale, floats))
        return msgpack.encode((self.rows, bytes_of(contents(&self.group)), parts))

    cdef int merge(self, bytes packed) except -1:
        """Add a partial whose rows come after those so far. Any bytes are safe."""
        cdef Accumulator* each
        cdef size_t at
        rows, group, parts = _unpack_partial(packed)
        if len(parts) != <Py_ssize_t>self.size or self.rows + rows >= 2**56:
            raise ValueError("a partial result does not fit its query")
        assign(&self.group, slice_of(group))
        for at, (count, best, total, scale, floats) in enumerate(parts):
            each, function = &self.accumulators[at], self.selectors.all[at].function
            if not count or (function == FIRST and self.rows) or function == COUNT_ROWS:
                continue
            if count > rows:
                raise ValueError("a partial result contradicts itself")
            if function < SUM:
                self.add_value(at, slice_of(best))
            elif self.selectors.all[at].type.width:
                add_floats(&each.floats, FloatSum(floats[0], floats[1], floats[2], floats[3]))
                each.total += int128_of(int.from_bytes(total[-15:], signed=True))
            else:
                self.add_exactly(at, int.from_bytes(total, signed=True), scale)
            each.count += count
        self.rows += rows
        return 0


cdef bint can_take(const Selector* output) noexcept:
    if output.type == NULL or output.function < SUM:
        return output.type != NULL
    if output.type.kind == DECIMAL:
        return output.function == SUM
    return output.type.kind in (BIGINT, COUNTER, DOUBLE, FLOAT, INT, SMALLINT, TINYINT, VARINT)


cdef int refuse_group() except -1 with gil:
    raise HypercellError(Code.LIMIT_EXCEEDED, f"what is selected of one group takes over {MAX_ROW_BYTES} bytes")


cdef tuple total_of(dict by_scale):
    """Return the sum, and its scale, which is the greatest of them and at least 0."""
    scales = sorted({0, *by_scale})
    total, places = 0, scales[0]
    for scale in scales:
        if total and scale - places > 3 * MAX_NUMBER_BYTES:
            refuse_sum()
        total, places = (total and total * 10 ** (scale - places)) + by_scale.get(scale, 0), scale
        if total.bit_length() > 16 * MAX_NUMBER_BYTES:
            refuse_sum()
    return total, places


cdef int refuse_sum() except -1:
    raise HypercellError(Code.BAD_VALUE, f"the digits of a sum take more than the limit of {MAX_NUMBER_BYTES} bytes")


cdef inline int64_t integer_in(Slice value) noexcept nogil:
    """It has from 1 to 8 bytes."""
    cdef uint64_t number = <uint64_t>-1 if value.data[0] & 0x80 else 0
    cdef size_t at
    if value.size == 8:
        return <int64_t>big64(value.data)
    for at in range(value.size):
        number = number << 8 | value.data[at]
    return <int64_t>number


cdef inline double float_in(Slice value) noexcept nogil:
    cdef uint64_t bits = integer_in(value)
    cdef uint32_t half = <uint32_t>bits
    cdef double number
    cdef float single
    memcpy(&number, &bits, 8)
    memcpy(&single, &half, 4)
    return number if value.size == 8 else single


cdef inline void add_float(FloatSum* floats, double number) noexcept nogil:
    cdef double corrected = number - floats.error, total = floats.total + corrected
    if isfinite(total):
        floats.total, floats.error = total, (total - floats.total) - corrected
    elif isfinite(number):
        floats.overflow += ldexp(number, -OVERFLOW_SHIFT)
    else:
        floats.not_finite += number


cdef void add_floats(FloatSum* floats, FloatSum other) noexcept:
    add_float(floats, other.total)
    floats.error += other.error
    floats.not_finite += other.not_finite
    floats.overflow += other.overflow


cdef uint64_t fixed_result(const Selector* output, const Accumulator* accumulator) noexcept nogil:
    """A sum of integers wraps round at the type's size. A mean is that of the true sum."""
    cdef int64_t count = max(accumulator.count, 1) if output.function == AVG else 1
    cdef const FloatSum* floats = &accumulator.floats
    cdef double total = (floats.total + floats.error) / count
    cdef uint64_t bits = 0
    cdef float single
    if output.type.kind != DOUBLE and output.type.kind != FLOAT:
        return <uint64_t>(accumulator.total // count)
    if floats.not_finite != 0:
        total = floats.not_finite
    elif floats.overflow != 0:
        total = ldexp((floats.overflow + ldexp(floats.total, -OVERFLOW_SHIFT)) / count, OVERFLOW_SHIFT)
    if total != total:
        return 0x7ff8000000000000ULL if output.type.kind == DOUBLE else 0x7fc00000
    single = <float>total
    if output.type.kind == DOUBLE:
        memcpy(&bits, &total, 8)
    else:
        memcpy(&bits, &single, 4)
    return bits


cdef object long_of(int128_t number):
    return int.from_bytes(bytes_of(slice_at(&number, sizeof(number))), "little", signed=True)


cdef int128_t int128_of(number) except? -1:
    cdef int128_t result
    cdef bytes data = number.to_bytes(16, "little", signed=True)
    memcpy(&result, <const char*>data, sizeof(result))
    return result


cdef bytes signed_bytes(number):
    return number.to_bytes((~number if number < 0 else number).bit_length() // 8 + 1, signed=True)
