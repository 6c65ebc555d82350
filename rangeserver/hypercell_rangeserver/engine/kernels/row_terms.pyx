"""The terms that the indexes of a typed table have for a cell, and those to look up for a query's filters.

    term  u16 column id | u8 kind (`index_lookups.py`) | the key (`value_key.pxd`) of the value

For a map's entry, the last is the key of its key and then that of its value. So terms sort as their values do. A term
of over 128 bytes is cut to 120, and followed by a hash of the whole.

Every value in a cache or a store has its term there, also one that another hides. A column of the primary key has its
term at the first cell of the partition or the row. So an index finds each row that passes a filter, and maybe others.
"""

cimport cython
from libc.stdint cimport uint64_t

from hypercell.model.kernels.buffer cimport (
    append, assign, bytes_of, contents, extend, release, same, starts_with,
)
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, ROW_FRAGMENT, ROWS_SECTION, VALUE, Atom, Fragment, FragmentReader, fragment_of, next_atom, read_fragment,
    section_of, without_section,
)
from hypercell.typed.kernels.key_bytes cimport KeyReader, read_key
from hypercell.typed.kernels.partition_key cimport decode_row_key
from hypercell.typed.kernels.row_calls cimport CONTAINS, CONTAINS_KEY, GE, GT, IN, ITS_VALUE, LE, LT, ONE_ELEMENT, WHOLE
from hypercell.typed.kernels.row_layout cimport (
    IN_CLUSTERING_KEY, IN_PARTITION_KEY, REGULAR, STATIC, ElementKey, column_info,
)
from hypercell.typed.kernels.value_key cimport decode_value, encode_value
from hypercell.typed.kernels.value_type cimport MAP, SET, big32, store_big, take
from hypercell.typed.kernels.varint cimport Unpacker, null_slice, put_sized, take_sized, unpack
from hypercell_rangeserver.engine.kernels.analysis cimport analyse_into
from hypercell_rangeserver.engine.kernels.bloom cimport hash_key
from hypercell_rangeserver.engine.kernels.row_selectors cimport Selector
from hypercell_rangeserver.engine.kernels.terms cimport Terms

from hypercell_rangeserver.engine.index_lookups import TARGET_BITS, Lookup


cdef enum:
    MAX_TERM_BYTES = 128
    KEPT_BYTES = 120  # of a longer one
    MAX_OPERANDS = 64  # of an IN that is looked up


@cython.final
cdef class RowTerms:
    """`indexes` has a column id and a kind for each. It remembers the last key, so it serves one cache or one store."""

    def __cinit__(self, RowLayout layout not None, tuple indexes not None):
        cdef Indexed* index
        self.layout, self.indexes, self.count = layout, indexes, len(indexes)
        for column, kind in indexes:
            index = <Indexed*>extend(&self.room, sizeof(Indexed))
            index.column, index.kind = layout.column(column).id, kind & 0xff
            index.analysis, index.target = divmod(index.kind, 1 << TARGET_BITS)
            index.info = column_info(layout, index.column)
            index.type = index.info.type
            if index.info.has_elements == (index.target == COLUMN) or (index.target >= KEYS and index.type.kind != MAP):
                raise ValueError("an index does not fit its column")
            if index.target != COLUMN:
                index.type = index.type.parts + (index.type.kind == MAP and index.target != KEYS)
            self.on_partition_key |= index.info.role == IN_PARTITION_KEY
            self.on_clustering_key |= index.info.role == IN_CLUSTERING_KEY
            self.on_columns |= index.target == COLUMN and index.info.role in (STATIC, REGULAR)
            self.on_elements |= index.target != COLUMN
        self.all = <const Indexed*>self.room.data

    def __dealloc__(self):
        release(&self.found)
        release(&self.room)
        release(&self.last_row)
        release(&self.last_key)
        release(&self.term)
        release(&self.decoded)
        release(&self.analysed)

    cdef int extract(self, const Cell* cell, bint is_new_partition, bint is_new_key) except -1 nogil:
        """Fill in `found`. The flags are false if the owner is known to have an earlier cell with that key."""
        self.found.size = 0
        if self.on_partition_key or self.on_clustering_key:
            self.take_keys(cell, is_new_partition, is_new_key)
        if self.on_columns if cell.op == ROW_FRAGMENT else self.on_elements and cell.op == ELEMENT:
            self.take_atoms(cell)
        return 0

    cdef int take_keys(self, const Cell* cell, bint is_new_partition, bint is_new_key) except -1 nogil:
        cdef Slice key = cell.qualifier
        cdef ElementKey element
        if not same(cell.row, contents(&self.last_row)):
            assign(&self.last_row, cell.row)
            self.last_key.size = self.decoded.size = 0
            if self.on_partition_key and is_new_partition:
                decode_row_key(cell.row, self.layout.partition_count, &self.decoded)
                self.take_key_values(IN_PARTITION_KEY)
        if not (self.on_clustering_key and is_new_key and section_of(key) == ROWS_SECTION):
            return 0
        if self.last_key.size and starts_with(key, contents(&self.last_key)):
            return 0
        if cell.op == ELEMENT:
            self.layout.split_element(key, &element, &self.decoded)
            key = element.row
        assign(&self.last_key, key)
        self.decoded.size = 0
        self.layout.clustering.decode_into(without_section(key), &self.decoded)
        return self.take_key_values(IN_CLUSTERING_KEY)

    cdef int take_key_values(self, Role role) except -1 nogil:
        cdef Slice rest = contents(&self.decoded), value
        cdef size_t position = 0, size, at
        while rest.size:
            size = big32(take(&rest, 4).data)
            value = take(&rest, size)
            for at in range(self.count):
                if self.all[at].info.role == role and self.all[at].info.position == position:
                    self.add(&self.all[at], null_slice(), value)
            position += 1
        return 0

    cdef int take_atoms(self, const Cell* cell) except -1 nogil:
        cdef Fragment fragment = fragment_of(cell)
        cdef FragmentReader reader = read_fragment(&fragment)
        cdef const Indexed* index
        cdef Atom atom
        cdef size_t at
        while next_atom(&reader, &atom):
            for at in range(self.count if atom.kind == VALUE else 0):
                index = &self.all[at]
                if index.column != atom.column or (index.target == COLUMN) != (cell.op == ROW_FRAGMENT):
                    continue
                if index.target == COLUMN or (index.target == VALUES and index.info.type.kind != SET):
                    self.add(index, null_slice(), atom.value)
                else:
                    self.take_element(index, cell.qualifier, atom.value)
        return 0

    cdef int take_element(self, const Indexed* index, Slice qualifier, Slice value) except -1 nogil:
        """For an index of a set's elements, or of a map's keys or entries."""
        cdef ElementKey key
        cdef KeyReader reader
        self.layout.split_element(qualifier, &key, &self.decoded)
        if not index.analysis:
            return self.add(index, key.element, value if index.target == ENTRIES else null_slice())
        reader, self.decoded.size = read_key(key.element), 0
        extend(&self.decoded, 0)
        decode_value(&reader, index.type, &self.decoded)
        return self.add(index, null_slice(), contents(&self.decoded))

    cdef int add(self, const Indexed* index, Slice key, Slice value) except -1 nogil:
        if index.analysis:
            analyse_into(&self.analysed, value, index.analysis)
            value = contents(&self.analysed)
        make_term(&self.term, index, key, value)
        return put_sized(&self.found, contents(&self.term))

    cdef list lookups(self, RowSelectors selectors):
        """Return a `Lookup` for each filter that an index can serve. The two bounds on a column make one."""
        cdef const Indexed* index
        cdef const Selector* test
        cdef const Slice* operands
        cdef size_t number, at
        found = []
        for number in range(self.count):
            index = &self.all[number]
            start = term_for(index, null_slice(), null_slice())
            low, high = everything = start, start + b"\xff"
            choices = []
            for at in range(selectors.output_count, selectors.count):
                test = &selectors.all[at]
                operands = <const Slice*>selectors.operands.data + test.first_operand
                if not serves(index, test) or (test.operand_count and operands[0].data == NULL):
                    continue
                if test.operator in (GT, GE):
                    low = max(low, bound_for(index, operands[0], test.operator == GT, False))
                elif test.operator in (LT, LE):
                    high = min(high, bound_for(index, operands[0], test.operator == LE, True))
                else:
                    choices.append(equal_terms(index, test, operands))
            if (low, high) != everything:
                choices.append([(low, high)])
            finds_rows = index.info.role in (IN_CLUSTERING_KEY, REGULAR)
            found += [Lookup(self.indexes[number], intervals, finds_rows) for intervals in choices]
        return found


@cython.final
cdef class StoreTerms(Terms):
    """The indexes of a cell store that is being written."""

    cdef RowTerms row_terms

    def __init__(self, RowTerms terms not None):
        self.row_terms = terms

    cdef int add(self, const Cell* cell, uint64_t place) except -1 nogil:
        self.row_terms.extract(cell, True, True)
        cdef Unpacker found = unpack(contents(&self.row_terms.found))
        while found.at < found.end:
            self.post(take_sized(&found), place)
        return 0


cdef int make_term(Buffer* out, const Indexed* index, Slice key, Slice value) except -1 nogil:
    """`key` is encoded already, and `value` is not. Either may be null."""
    cdef uint64_t whole
    out.size = 0
    store_big(extend(out, 3), index.column << 8 | index.kind, 3)
    append(out, key)
    if value.data:
        encode_value(out, index.type, value)
    if out.size > MAX_TERM_BYTES:
        whole, out.size = hash_key(contents(out), 0), KEPT_BYTES
        store_big(extend(out, sizeof(whole)), whole, sizeof(whole))
    return 0


cdef bytes term_for(const Indexed* index, Slice key, Slice value):
    cdef Buffer out = Buffer(NULL, 0, 0, NULL)
    try:
        make_term(&out, index, key, value)
        return bytes_of(contents(&out))
    finally:
        release(&out)


cdef bytes bound_for(const Indexed* index, Slice value, bint is_after, bint is_upper):
    """Terms that were cut have lost their order among themselves, so a bound takes in all that start as it does."""
    cdef bytes term = term_for(index, null_slice(), value)
    if len(term) > KEPT_BYTES:
        return term[:KEPT_BYTES] + b"\xff" * MAX_TERM_BYTES if is_upper else term[:KEPT_BYTES]
    return term + b"\0" if is_after else term


cdef list equal_terms(const Indexed* index, const Selector* test, const Slice* operands):
    cdef Slice key = contents(&test.low) if index.target == ENTRIES else null_slice()
    cdef size_t at
    terms = set()
    for at in range(test.operand_count):
        terms.add(term_for(index, key, operands[at]))
    return [(term, term + b"\0") for term in sorted(terms)]


cdef bint serves(const Indexed* index, const Selector* test) noexcept:
    if test.column != index.column or test.analysis != index.analysis or test.operand_count > MAX_OPERANDS:
        return False
    if index.target == VALUES or index.target == KEYS:
        return test.tests_elements and test.operator == (CONTAINS if index.target == VALUES else CONTAINS_KEY)
    if test.aspect != ITS_VALUE or test.part != (WHOLE if index.target == COLUMN else ONE_ELEMENT):
        return False
    return test.operator == IN or (index.target == COLUMN and LT <= test.operator <= GE)
