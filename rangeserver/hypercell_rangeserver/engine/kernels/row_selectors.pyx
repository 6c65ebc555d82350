"""The values that a read wants of each row, and the tests of them. Filters, conditions and outputs are all selectors.

The reader gives each selector the live value of its column, or the live elements one at a time. So a selector that
wants one element of a huge collection holds only that.
"""

cimport cython
from libc.stdint cimport INT64_MIN, uint8_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from hypercell.model.kernels.buffer cimport (
    append, assign, bytes_of, compare_slices, contents, copy_to, extend, release, same, slice_at, slice_of,
)
from hypercell.typed.kernels.key_bytes cimport KeyReader, put_integer, read_key, take_integer
from hypercell.typed.kernels.row_calls cimport (
    CONTAINS, CONTAINS_KEY, GE, GT, IN, ITS_VALUE, LE, LT, MAX_WRITETIME, NE, ONE_ELEMENT, ONE_FIELD, SOME_ELEMENTS,
    TOKEN, TTL, WHOLE,
)
from hypercell.typed.kernels.row_layout cimport ABSENT, IN_CLUSTERING_KEY, IN_PARTITION_KEY, STATIC, column_info
from hypercell.typed.kernels.value_key cimport decode_value, encode_value
from hypercell.typed.kernels.value_order cimport compare_values
from hypercell.typed.kernels.value_type cimport (
    ASCII, BIGINT, INT, LIST, MAP, NULL_PART, PART, SET, TEXT, USER, PartReader, Step, __builtin_bswap32, big32,
    is_collection, next_part, open_parts, put_null_part, store_big, take,
)
from hypercell.typed.kernels.varint cimport not_null, null_slice, put_sized, take_at_most, take_count, take_optional
from hypercell_rangeserver.engine.kernels.analysis cimport analyse_into

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.model.text_analysis import Analysis

cdef size_t MAX_ROW_BYTES = MAX_FRAME_BYTES
cdef uint64_t EVERY_ANALYSIS = sum(Analysis)
cdef ValueType BIGINT_TYPE = ValueType(BIGINT, 8, False, 0, 0, NULL), INT_TYPE = ValueType(INT, 4, False, 0, 0, NULL)


@cython.final
cdef class RowSelectors:
    """Add the outputs, then the tests, and `seal` them. The packed bytes must outlast them."""

    def __cinit__(self, RowLayout layout not None):
        self.layout = layout

    def __dealloc__(self):
        self.clear()
        release(&self.room)
        release(&self.operands)
        release(&self.pointers)
        release(&self.scratch)

    cdef void clear(self) noexcept:
        cdef size_t at
        for at in range(self.count):
            release(&self.all[at].out)
            release(&self.all[at].low)
            release(&self.all[at].high)
        self.count = self.output_count = self.room.size = self.operands.size = self.has_tests = 0

    cdef Selector* add(self, uint32_t column, int aspect) except NULL:
        """The pointer lasts until the next is added."""
        cdef const ColumnInfo* info = column_info(self.layout, column)
        if info.role == ABSENT and aspect != TOKEN:
            self.layout.column(column)  # which raises
        cdef Selector* selector = <Selector*>extend(&self.room, sizeof(Selector))
        memset(selector, 0, sizeof(Selector))
        self.all, self.count = <Selector*>self.room.data, self.count + 1
        selector.column, selector.info, selector.aspect, selector.type = column, info, aspect, info.type
        if aspect == TOKEN or info.role == IN_PARTITION_KEY:
            selector.level = BY_PARTITION_KEY
        elif info.role == IN_CLUSTERING_KEY:
            selector.level = BY_CLUSTERING_KEY
        else:
            selector.level = BY_STATIC_ROW if info.role == STATIC else BY_ROW
        return selector

    cdef Selector* add_packed(self, Unpacker* packed) except NULL:
        cdef uint32_t column = take_at_most(packed, 0xffffffffU)
        cdef int aspect = take_at_most(packed, TOKEN)
        cdef PartKind part = <PartKind>take_at_most(packed, ONE_FIELD)
        cdef Slice first = take_optional(packed), last = take_optional(packed)
        if packed.damaged or (aspect == TOKEN and part != WHOLE):
            raise ValueError("a selector is not valid")
        cdef Selector* selector = self.add(column, aspect)
        select_part(selector, part, first, last)
        if aspect != ITS_VALUE:
            selector.type = &INT_TYPE if aspect == TTL else &BIGINT_TYPE
            if aspect != TOKEN and aspect != MAX_WRITETIME and selector.info.has_elements and is_several(selector):
                selector.type = NULL
        return selector

    cdef int add_test(self, Unpacker* packed) except -1:
        cdef Selector* test = self.add_packed(packed)
        test.operator, test.is_test, self.has_tests = <Operator>take_at_most(packed, CONTAINS_KEY), True, True
        test.analysis = take_at_most(packed, EVERY_ANALYSIS)
        self.take_operands(test, packed)
        if test.type == NULL or (test.operator != IN and test.operand_count != 1):
            raise ValueError("a test is not valid")
        if test.operator < CONTAINS:
            return self.analyse_operand(test) if test.analysis else 0
        cdef Slice operand = (<const Slice*>self.operands.data)[test.first_operand]
        if not is_collection(test.type) or operand.data == NULL or (
            test.operator == CONTAINS_KEY and test.type.kind != MAP
        ):
            raise ValueError("a test is not valid")
        test.tests_elements = test.part == WHOLE and test.info.has_elements
        if test.tests_elements:
            if (test.type.kind == SET or test.operator == CONTAINS_KEY) and not test.analysis:
                select_part(test, ONE_ELEMENT, operand, null_slice())
                test.aspect = PRESENCE
            else:
                test.aspect = MATCH
        return self.analyse_operand(test) if test.analysis else 0

    cdef int analyse_operand(self, Selector* test) except -1:
        cdef Slice* operand = <Slice*>self.operands.data + test.first_operand
        cdef const ValueType* type = test.type
        if test.tests_elements:
            type = type.parts if test.operator == CONTAINS_KEY else value_type(type)
        if not (
            (test.tests_elements or (test.operator == IN and test.part == WHOLE)) and type.kind in (ASCII, TEXT)
            and test.level in (BY_STATIC_ROW, BY_ROW) and test.operand_count == 1 and operand.data
        ):
            raise ValueError("a test that analyses text is not valid")
        analyse_into(&self.scratch, operand[0], test.analysis)
        self.analysed_operands = self.analysed_operands or []
        self.analysed_operands.append(bytes_of(contents(&self.scratch)))
        operand[0] = slice_of(self.analysed_operands[-1])
        return 0

    cdef int take_operands(self, Selector* selector, Unpacker* packed) except -1:
        selector.first_operand, selector.operand_count = self.operands.size // sizeof(Slice), take_count(packed)
        for _ in range(selector.operand_count):
            (<Slice*>extend(&self.operands, sizeof(Slice)))[0] = take_optional(packed)
        if packed.damaged:
            raise ValueError("the operands of a test are not valid")
        return 0

    cdef int seal(self) except -1:
        cdef size_t at
        cdef int level
        self.pointers.size = 0
        cdef Selector** pointers = <Selector**>extend(&self.pointers, (self.count + 1) * sizeof(Selector*))
        for at in range(self.count):
            pointers[at] = &self.all[at]
        qsort(pointers, self.count, sizeof(Selector*), compare_selectors)
        at = 0
        for level in range(<int>LEVELS + 1):
            while at < self.count and <int>pointers[at].level < level:
                at += 1
            self.starts[level] = pointers + at
        return 0

    cdef void reset(self, Level level) noexcept nogil:
        cdef Selector** each = self.starts[<int>level]
        self.collected_bytes = 0
        while each < self.starts[level + 1]:
            each[0].result = null_slice()
            each[0].out.size = each[0].seen = each[0].is_done = 0
            each += 1

    cdef Selector** find(self, Level level, uint32_t column) noexcept nogil:
        """Return the first selector of this column or a later one, or else the end of the level."""
        cdef Selector** low = self.starts[<int>level]
        cdef Selector** high = self.starts[level + 1]
        cdef Selector** middle
        while low < high:
            middle = low + (high - low) // 2
            if middle[0].column < column:
                low = middle + 1
            else:
                high = middle
        return low

    cdef int take_keys(self, Level level, Slice values) except -1 nogil:
        """`values` has each column of a key as i32 size | bytes, and must last for as long as the results."""
        cdef Selector** each = self.starts[<int>level]
        cdef Slice value
        while each < self.starts[level + 1]:
            if each[0].aspect != TOKEN:
                value = sized_at(values, each[0].info.position)
                each[0].result = null_slice()
                if each[0].aspect == ITS_VALUE or each[0].aspect == PRESENCE:
                    each[0].result = value
                    if each[0].part != WHOLE:
                        select_frozen(each[0])
                        count_copy(self, each[0].out.size)
            each += 1
        return 0

    cdef int take_token(self, int64_t token) except -1 nogil:
        cdef Selector** each = self.starts[<int>BY_PARTITION_KEY]
        while each < self.starts[<int>BY_STATIC_ROW]:
            if each[0].aspect == TOKEN:
                set_number(each[0], token, 8)
            each += 1
        return 0

    cdef int take_value(self, Selector* selector, const Atom* atom, int64_t ttl, bint must_copy) except -1 nogil:
        """`ttl` is 0 for a value that never expires."""
        selector.result = atom.value
        if selector.part != WHOLE:
            select_frozen(selector)
        if selector.aspect >= PRESENCE:
            selector.result = slice_at(not_null(null_slice()).data if selector.result.data else NULL, 0)
        elif selector.aspect != ITS_VALUE:
            if selector.result.data and (selector.part != SOME_ELEMENTS or selector.result.size > 4):
                count_copy(self, selector.out.size)
                return set_time(selector, atom, ttl)
            selector.result = null_slice()
        elif selector.analysis:
            analyse_into(&selector.out, atom.value, selector.analysis)
            selector.result = contents(&selector.out)
        elif must_copy and selector.result.data and selector.part != SOME_ELEMENTS:
            assign(&selector.out, selector.result)
            selector.result = contents(&selector.out)
        return count_copy(self, selector.out.size)

    cdef int take_element(self, Selector* selector, Slice key, const Atom* atom, int64_t ttl) except -1 nogil:
        """Take a live element that the selector wants. They come in order."""
        cdef const ValueType* type = selector.info.type
        cdef const Slice* operands = <const Slice*>self.operands.data + selector.first_operand
        cdef size_t before = selector.out.size
        if selector.part == ONE_ELEMENT and type.kind == LIST and selector.seen < selector.index:
            selector.seen += 1
            return 0
        if selector.aspect == ELEMENT_KEYS:
            selector.seen, selector.is_done = selector.seen + 1, selector.part == ONE_ELEMENT
            if selector.is_done or is_among(NULL, atom.value, operands, selector.operand_count):
                put_sized(&selector.out, key)
        elif selector.analysis:
            return self.match_analysed(selector, key, atom.value)
        elif selector.aspect == PRESENCE or selector.aspect == MATCH:
            if selector.aspect == PRESENCE or compare_values(value_type(type), atom.value, operands[0]) == 0:
                selector.result, selector.is_done = not_null(null_slice()), True
        elif selector.aspect == MAX_WRITETIME:
            selector.greatest = max(selector.greatest if selector.out.size else INT64_MIN, atom.stamp.timestamp)
            set_number(selector, selector.greatest, 8)
            selector.is_done = not is_several(selector)
        elif selector.aspect != NOTHING and is_several(selector):
            collect(selector, key, atom, ttl, self.layout.clustering.count * (selector.level == BY_ROW))
        elif selector.aspect == ITS_VALUE:
            if type.kind == SET:
                put_key(selector, key, atom, self.layout.clustering.count * (selector.level == BY_ROW))
            else:
                append(&selector.out, atom.value)
            selector.result, selector.is_done = contents(&selector.out), True
        elif selector.aspect != NOTHING:
            set_time(selector, atom, ttl)
            selector.is_done = True
        return count_copy(self, selector.out.size - before)

    cdef int match_analysed(self, Selector* test, Slice key, Slice value) except -1 nogil:
        cdef KeyReader reader = read_key(key)
        if test.info.type.kind == SET or test.operator == CONTAINS_KEY:
            self.scratch.size = 0
            decode_value(&reader, test.info.type.parts, &self.scratch)
            value = contents(&self.scratch)
        analyse_into(&test.out, value, test.analysis)
        if same(contents(&test.out), (<const Slice*>self.operands.data)[test.first_operand]):
            test.result, test.is_done = not_null(null_slice()), True
        return 0

    cdef int finish(self, Level level) except -1 nogil:
        """Call after the elements of a row."""
        cdef Selector** each = self.starts[<int>level]
        cdef Selector* selector
        while each < self.starts[level + 1]:
            selector, each = each[0], each + 1
            if selector.seen and selector.aspect <= TTL and selector.info.has_elements and is_several(selector):
                if selector.info.type.kind == USER:
                    pad_fields(selector, selector.info.type.count)
                if has_count(selector):
                    store_big(selector.out.data, selector.seen, 4)
                selector.result = contents(&selector.out)
        return 0

    cdef bint pass_tests(self, Level first, Level last) noexcept nogil:
        cdef Selector** each = self.starts[<int>first]
        while self.has_tests and each < self.starts[last + 1]:
            if each[0].is_test and not passes(each[0], <const Slice*>self.operands.data + each[0].first_operand):
                return False
            each += 1
        return True

    cdef int put_outputs(self, Buffer* out) except -1 nogil:
        cdef const Selector* outputs = self.all
        cdef size_t count = self.output_count, size = 4 * count, at
        for at in range(count):
            size += outputs[at].result.size
        if size > MAX_ROW_BYTES:
            return refuse_size()
        cdef uint8_t* data = extend(out, size)
        for at in range(count):
            data = store_output(data, outputs[at].result)
        return 0


cdef int put_output(Buffer* out, Slice value, size_t row_start) except -1 nogil:
    if out.size - row_start + value.size > MAX_ROW_BYTES:
        return refuse_size()
    store_output(extend(out, 4 + value.size), value)
    return 0


cdef inline uint8_t* store_output(uint8_t* out, Slice value) noexcept nogil:
    cdef uint32_t size = __builtin_bswap32(value.size if value.data else 0xffffffffU)
    memcpy(out, &size, 4)
    return copy_to(out + 4, value)


cdef inline int count_copy(RowSelectors selectors, size_t size) except -1 nogil:
    """A statement may select one large value any number of times."""
    selectors.collected_bytes += size
    return refuse_size() if selectors.collected_bytes > MAX_ROW_BYTES else 0


cdef int refuse_size() except -1 with gil:
    raise HypercellError(Code.LIMIT_EXCEEDED, f"what is selected of one row takes over {MAX_ROW_BYTES} bytes")


cdef int compare_selectors(const void* a, const void* b) noexcept nogil:
    cdef const Selector* x = (<const Selector**>a)[0]
    cdef const Selector* y = (<const Selector**>b)[0]
    return <int>x.level - <int>y.level or (x.column > y.column) - (x.column < y.column)


cdef inline bint is_several(const Selector* selector) noexcept nogil:
    return selector.part == WHOLE or selector.part == SOME_ELEMENTS


cdef inline bint has_count(const Selector* selector) noexcept nogil:
    return selector.info.type.kind != USER or selector.aspect != ITS_VALUE


cdef inline const ValueType* value_type(const ValueType* collection) noexcept nogil:
    return collection.parts + (collection.kind == MAP)


cdef int select_part(Selector* selector, PartKind part, Slice first, Slice last) except -1:
    cdef const ValueType* type = selector.info.type
    selector.part, selector.first, selector.last = part, first, last
    if part == WHOLE:
        return 0
    if (part == ONE_FIELD and type.kind == USER) or (part == ONE_ELEMENT and type.kind == LIST):
        selector.index = big32(first.data) if first.size == 4 else 0
        if first.size != 4 or (part == ONE_FIELD and selector.index >= type.count):
            raise HypercellError(Code.BAD_SCHEMA, "a selector names a field that its user type does not have")
        selector.type = type.parts + (selector.index if part == ONE_FIELD else 0)
        if part == ONE_FIELD:
            put_integer(&selector.low, selector.index)
            assign(&selector.high, contents(&selector.low))
        return 0
    if part == ONE_FIELD or not (type.kind == SET or type.kind == MAP) or (part == ONE_ELEMENT and first.data == NULL):
        raise ValueError("a selector names a part that its column does not have")
    if part == ONE_ELEMENT:
        selector.type, selector.last = value_type(type), first
    if selector.info.has_elements and first.data:
        encode_value(&selector.low, type.parts, first)
    if selector.info.has_elements and selector.last.data:
        encode_value(&selector.high, type.parts, selector.last)
    return 0


cdef bint wants_element(const Selector* selector, Slice key) noexcept nogil:
    return not selector.is_done and compare_slices(contents(&selector.low), key) <= 0 and (
        selector.high.size == 0 or compare_slices(key, contents(&selector.high)) <= 0
    )


cdef int select_frozen(Selector* selector) except -1 nogil:
    """Replace the result by its part. A slice is put together in `out`, and is empty, not null, if nothing is in it."""
    cdef const ValueType* type = selector.info.type
    cdef const uint8_t* start
    cdef PartReader reader
    cdef Slice key, value
    cdef Step step
    cdef size_t count = 0
    if not open_parts(&reader, type, selector.result):
        selector.result = null_slice()
        return 0
    selector.result, selector.out.size = null_slice(), 0
    extend(&selector.out, 4)
    while True:
        start, step = reader.rest.data, next_part(&reader, &key)
        value = key
        if (step != PART and step != NULL_PART) or (type.kind == MAP and next_part(&reader, &value) != PART):
            break
        if type.kind == USER or type.kind == LIST:
            if reader.index > selector.index:
                selector.result = value if step == PART else null_slice()
                return 0
        elif selector.last.data and compare_values(type.parts, key, selector.last) > 0:
            break
        elif selector.first.data == NULL or compare_values(type.parts, key, selector.first) >= 0:
            if selector.part == ONE_ELEMENT:
                selector.result = value
                return 0
            append(&selector.out, slice_at(start, reader.rest.data - start))
            count += 1
    if selector.part == SOME_ELEMENTS:
        store_big(selector.out.data, count, 4)
        selector.result = contents(&selector.out)
    return 0


cdef int collect(Selector* selector, Slice key, const Atom* atom, int64_t ttl, size_t spelt_before) except -1 nogil:
    """Add an element, or its time, to a serialized collection or user type."""
    cdef int kind = selector.info.type.kind
    cdef Buffer* out = &selector.out
    cdef KeyReader reader = read_key(key)
    cdef uint64_t field = take_integer(&reader) if kind == USER else 0
    cdef size_t start
    if kind == USER and not selector.seen <= field < selector.info.type.count:
        return 0
    if out.size == 0 and has_count(selector):
        extend(out, 4)
    pad_fields(selector, field)
    selector.seen += 1
    if selector.aspect == TTL and not ttl:
        return put_null_part(out)
    if selector.aspect != ITS_VALUE:
        return put_time(out, ttl, 4) if selector.aspect == TTL else put_time(out, atom.stamp.timestamp, 8)
    if kind == SET or kind == MAP:
        extend(out, 4)
        start = out.size
        put_key(selector, key, atom, spelt_before)
        store_big(out.data + start - 4, out.size - start, 4)
    return 0 if kind == SET else put_output(out, atom.value, out.size)


cdef int pad_fields(Selector* selector, size_t count) except -1 nogil:
    while selector.seen < count:
        put_null_part(&selector.out)
        selector.seen += 1
    return 0


cdef int put_key(Selector* selector, Slice key, const Atom* atom, size_t spelt_before) except -1 nogil:
    cdef KeyReader reader = read_key(key)
    if atom.spelling.data:
        return append(&selector.out, sized_at(atom.spelling, spelt_before))
    extend(&selector.out, 0)
    return decode_value(&reader, selector.info.type.parts, &selector.out)


cdef inline Slice sized_at(Slice values, size_t index) noexcept nogil:
    """Return one of several values that each follow their size. Any bytes are safe."""
    cdef Slice value = null_slice()
    cdef size_t size
    for _ in range(index + 1):
        size = big32(take(&values, 4).data) if values.size >= 4 else 0
        value = take(&values, min(size, values.size))
    return value


cdef inline int put_time(Buffer* out, int64_t number, size_t width) except -1 nogil:
    cdef uint8_t* data = extend(out, 4 + width)
    store_big(data, width, 4)
    store_big(data + 4, number, width)
    return 0


cdef int set_time(Selector* selector, const Atom* atom, int64_t ttl) except -1 nogil:
    if selector.aspect != TTL:
        return set_number(selector, atom.stamp.timestamp, 8)
    selector.result = null_slice()
    return set_number(selector, ttl, 4) if ttl else 0


cdef int set_number(Selector* selector, int64_t number, size_t width) except -1 nogil:
    selector.out.size = 0
    store_big(extend(&selector.out, width), number, width)
    selector.result = contents(&selector.out)
    return 0


cdef bint passes(const Selector* test, const Slice* operands) noexcept nogil:
    cdef Slice value = test.result
    cdef int order
    if test.aspect >= PRESENCE:
        return value.data != NULL
    if test.operator == IN or test.operator == NE:
        return is_among(test.type, value, operands, test.operand_count) == (test.operator == IN)
    if value.data == NULL or operands[0].data == NULL:
        return False
    if test.operator >= CONTAINS:
        return contains(test.type, value, operands[0], test.operator == CONTAINS_KEY)
    order = compare_values(test.type, value, operands[0])
    if order == 0:
        return test.operator == LE or test.operator == GE
    return test.operator in (LT, LE) if order < 0 else test.operator in (GT, GE)


cdef bint is_among(const ValueType* type, Slice value, const Slice* operands, size_t count) noexcept nogil:
    """The operands are in order, with null first. With no type, values go by their bytes."""
    cdef bint has_null = count > 0 and operands[0].data == NULL
    cdef size_t low = has_null, middle
    cdef int order
    if value.data == NULL:
        return has_null
    while low < count:
        middle = (low + count) // 2
        order = compare_values(type, operands[middle], value) if type else compare_slices(operands[middle], value)
        if order == 0:
            return True
        if order < 0:
            low = middle + 1
        else:
            count = middle
    return False


cdef bint contains(const ValueType* type, Slice collection, Slice operand, bint as_key) noexcept nogil:
    cdef bint is_wanted
    cdef PartReader reader
    cdef Slice part
    if open_parts(&reader, type, collection):
        while next_part(&reader, &part) == PART:
            is_wanted = type.kind != MAP or <bint>(reader.index & 1) == as_key
            if is_wanted and compare_values(reader.type, part, operand) == 0:
                return True
    return False
