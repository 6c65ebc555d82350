cimport cython
from libc.stdint cimport int64_t, uint32_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.typed.kernels.fragment cimport Atom
from hypercell.typed.kernels.row_calls cimport Function, Operator, PartKind
from hypercell.typed.kernels.row_layout cimport ColumnInfo, RowLayout
from hypercell.typed.kernels.value_type cimport ValueType
from hypercell.typed.kernels.varint cimport Unpacker


cdef enum:  # aspects that follow those of `row_calls.pxd`, for the range server's own use
    PRESENCE = 5  # empty or null
    MATCH = 6  # empty if a value of the collection equals the operand, and otherwise null
    ELEMENT_KEYS = 7  # of a list's element at an index, or of those that are among the operands; each is sized
    NOTHING = 8  # but all its elements are read


cdef enum Level:  # when a selector gets its value
    BY_PARTITION_KEY
    BY_STATIC_ROW
    BY_CLUSTERING_KEY
    BY_ROW
    LEVELS


cdef struct Selector:
    Slice result  # or null
    uint32_t column
    const ColumnInfo* info
    Level level
    int aspect
    PartKind part
    Slice first, last
    size_t index  # of a field, or in a list
    const ValueType* type  # of `result`; NULL for a list of times
    Function function

    bint is_test
    Operator operator
    bint tests_elements  # with CONTAINS or CONTAINS_KEY, of a whole collection that is not frozen
    int analysis  # of each text that it tests; its operand has had it
    size_t first_operand, operand_count  # in `RowSelectors.operands`

    Buffer low, high  # the keys of the first and last elements that it wants; empty for no limit
    Buffer out  # `result` may lie here
    size_t seen  # elements or fields so far
    int64_t greatest
    bint is_done  # it wants no more elements of this row


@cython.final
cdef class RowSelectors:
    cdef RowLayout layout
    cdef Selector* all  # the outputs come first
    cdef size_t count, output_count
    cdef Buffer room, operands, pointers, scratch
    cdef list analysed_operands
    cdef Selector** starts[<int>LEVELS + 1]  # of each level in `pointers`, where they are sorted by level and column
    cdef bint has_tests
    cdef size_t collected_bytes  # of the current row's collections

    cdef void clear(self) noexcept
    cdef Selector* add(self, uint32_t column, int aspect) except NULL
    cdef Selector* add_packed(self, Unpacker* packed) except NULL
    cdef int add_test(self, Unpacker* packed) except -1
    cdef int analyse_operand(self, Selector* test) except -1
    cdef int take_operands(self, Selector* selector, Unpacker* packed) except -1
    cdef int seal(self) except -1
    cdef void reset(self, Level level) noexcept nogil
    cdef Selector** find(self, Level level, uint32_t column) noexcept nogil
    cdef int take_keys(self, Level level, Slice values) except -1 nogil
    cdef int take_token(self, int64_t token) except -1 nogil
    cdef int take_value(self, Selector* selector, const Atom* atom, int64_t ttl, bint must_copy) except -1 nogil
    cdef int take_element(self, Selector* selector, Slice key, const Atom* atom, int64_t ttl) except -1 nogil
    cdef int match_analysed(self, Selector* test, Slice key, Slice value) except -1 nogil
    cdef int finish(self, Level level) except -1 nogil
    cdef bint pass_tests(self, Level first, Level last) noexcept nogil
    cdef int put_outputs(self, Buffer* out) except -1 nogil


cdef bint contains(const ValueType* type, Slice collection, Slice operand, bint as_key) noexcept nogil
cdef int put_output(Buffer* out, Slice value, size_t row_start) except -1 nogil
cdef bint wants_element(const Selector* selector, Slice key) noexcept nogil
