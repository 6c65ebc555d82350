"""Turns Arrow columns into mutations (`row_calls.pxd`) that insert their rows, one for each partition.

The range server stamps each mutation later than the one before it in the call. So a row that is to replace another
starts a new mutation, and no two values of one cell ever have the same timestamp.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from hypercell.bulk.kernels.arrow_values cimport Values, is_null
from hypercell.bulk.kernels.seen_keys cimport (
    Digest, SeenKeys, digest_after, forget_all, home_of, make_room, set_mark, slot_for,
)
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, contents, extend, release, reserve, same, slice_at, slice_of,
    take_bytes,
)
from hypercell.model.kernels.cell cimport Cell, Header, take_cell
from hypercell.typed.kernels.clustering_key cimport ROW
from hypercell.typed.kernels.fragment cimport (
    NEVER, ROW_FRAGMENT, ROWS_SECTION, TOMBSTONE, VALUE, Atom, FragmentWriter, new_atom, put_atom, write_fragment,
)
from hypercell.typed.kernels.key_bytes cimport put_byte
from hypercell.typed.kernels.partition_key cimport append_partition_key, append_row_key, token_of_row
from hypercell.typed.kernels.row_calls cimport MUTATION, SERVER_TIMESTAMP, STARTS_STATEMENT
from hypercell.typed.kernels.row_layout cimport RowLayout
from hypercell.typed.kernels.value_key cimport decodes_exactly
from hypercell.typed.kernels.value_type cimport store_big
from hypercell.typed.kernels.varint cimport not_null, null_slice

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.model.typed_schema import ColumnKind
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Marker, Write

cdef size_t MAX_ROW_BYTES = MAX_FRAME_BYTES // 2  # which leaves room in its call for the rows before it


cdef extern from *:
    void __builtin_prefetch(const void*)


cdef enum:
    ROW_MARK = 1  # in `SeenKeys`. That of a static value is even, and is made from its digest.
    NULL_SIZE = -1
    UNSET_SIZE = -2
    RADIX_BITS = 11


cdef struct Field:  # of the current row
    Slice value
    bint is_unset
    uint32_t column
    const uint8_t* absent  # a byte for each row, or NULL
    Digest key  # these two are for a static column
    uint32_t mark


cdef struct Run:  # of rows in one partition
    uint64_t order  # the token, unsigned
    uint32_t start  # in `runs_data`, where its row key is followed by its items
    uint32_t key_size
    uint32_t size
    uint8_t flags
    uint8_t starts_mutation


class Repeated(HypercellError):
    """An earlier row had the same primary key, or gave the partition another static value."""


@cython.final
cdef class RowPacker:
    """For one load. Rows of simple columns are packed here, and any others by a `WriteTemplate`."""

    cdef readonly size_t position  # of the next row, among those that were fed
    cdef RowLayout layout
    cdef bint keeps_last, skips_blank, is_simple, has_repeats
    cdef int64_t expires
    cdef SeenKeys seen

    cdef list columns, values, held
    cdef size_t count, width, keys_end, statics_end  # the columns are in the order of `feed`
    cdef Py_ssize_t blamed_place
    cdef object row_template, static_template
    cdef Buffer fields, key_values, scratch

    cdef Buffer partition_key, row_key, qualifier  # of the current row
    cdef Digest partition_digest
    cdef Buffer runs, runs_data
    cdef size_t rows

    def __cinit__(self, table, bint keeps_last):
        self.layout, self.keeps_last = RowLayout(table), keeps_last
        self.expires = table.options.default_time_to_live or NEVER

    def __dealloc__(self):
        forget_all(&self.seen)
        release(&self.fields)
        release(&self.key_values)
        release(&self.scratch)
        release(&self.partition_key)
        release(&self.row_key)
        release(&self.qualifier)
        release(&self.runs)
        release(&self.runs_data)

    @property
    def blamed(self):
        """The column that caused the last error, if any did."""
        return self.columns[self.blamed_place] if self.blamed_place >= 0 else None

    @property
    def known_keys(self):
        return self.seen.count

    @property
    def size(self):
        return self.runs_data.size

    def feed(self, fields, size_t count, bint skips_blank):
        """Each field is a column, its values, and perhaps a byte for each row that says to leave the column as it is.

        The whole primary key must be there. A row is blank if it has only nulls.
        """
        table = self.layout.table
        by_id = {field[0].id: field for field in fields}
        keys = [*table.partition_key, *table.clustering_key]
        statics = [by_id[id][0] for id in sorted(by_id) if by_id[id][0].kind is ColumnKind.STATIC]
        regulars = [by_id[id][0] for id in sorted(by_id) if by_id[id][0].kind is ColumnKind.REGULAR]
        self.count, self.position, self.columns = 0, 0, keys + statics + regulars
        self.width, self.keys_end, self.statics_end = len(self.columns), len(keys), len(keys) + len(statics)
        self.values, self.held = [by_id[c.id][1] for c in self.columns], [by_id[c.id][2] for c in self.columns]
        self.fields.size = self.key_values.size = 0
        extend(&self.key_values, self.keys_end * sizeof(Slice))
        cdef Field* own = <Field*>extend(&self.fields, self.width * sizeof(Field))
        for at, absent in enumerate(self.held):
            if (<Values?>self.values[at]).length != count or (absent is not None and <size_t>len(absent) != count):
                raise ValueError(f"a column does not have {count} values")
            own[<size_t>at].column = self.columns[at].id
            own[<size_t>at].absent = slice_of(absent).data if absent is not None else <const uint8_t*>NULL
        self.is_simple = not (statics or table.has_counters or any([c.type.is_multi_cell for c in regulars]))
        self.row_template = template_for(self.layout, keys, statics + regulars)
        self.static_template = template_for(self.layout, table.partition_key, statics) if statics else None
        make_room(&self.seen, count * (1 + len(statics)))
        self.count, self.skips_blank = count, skips_blank

    def pack(self, size_t until):
        """Pack rows until they take `until` bytes, and return whether any are left. After an error, it can go on."""
        while self.position < self.count and self.runs_data.size < until:
            self.position += 1
            self.pack_row(self.position - 1)
        return self.position < self.count

    def take(self):
        """Return the mutations, the number of their rows, and whether they must follow all earlier mutations."""
        cdef size_t count = self.runs.size // sizeof(Run), at, header_at = 0
        cdef Buffer out = Buffer(NULL, 0, 0, NULL)
        cdef Slice row_key = null_slice(), own_key
        cdef Header* header
        extend(&self.runs, self.runs.size)
        cdef Run* runs = sorted_by_token(<Run*>self.runs.data, count)
        try:
            reserve(&out, self.runs_data.size + count * sizeof(Header) + 1)
            for at in range(count):
                own_key = slice_at(self.runs_data.data + runs[at].start, runs[at].key_size)
                if runs[at].starts_mutation or not same(own_key, row_key):
                    row_key, header_at = own_key, out.size
                    (<Header*>extend(&out, sizeof(Header)))[0] = Header(MUTATION, 0, 0, 0, row_key.size, 0, 0, 0, 0)
                    append(&out, row_key)
                append(&out, slice_at(own_key.data + own_key.size, runs[at].size))
                header = <Header*>(out.data + header_at)
                header.value_size += runs[at].size
                header.family |= runs[at].flags
            return take_bytes(&out), self.rows, self.has_repeats
        finally:
            release(&out)
            self.runs.size = self.runs_data.size = self.rows = self.has_repeats = 0

    def forget_keys(self):
        """Call it just after `take`, and before `feed`."""
        forget_all(&self.seen)
        self.count, self.has_repeats = 0, True

    def least_digests(self, size_t count):
        """Return a sample of the rows' keys. Two loads that share many keys share some of these."""
        cdef list found = []
        cdef size_t at
        for at in range(<size_t>1 << self.seen.bits if self.seen.slots else 0):
            if self.seen.slots[at].mark == ROW_MARK:
                found.append(self.seen.slots[at].high)
            elif self.seen.slots[at].mark == 0 and <size_t>len(found) >= count:
                break
        return sorted(found)[:count]

    cdef int pack_row(self, size_t index) except -1:
        cdef Field* fields = <Field*>self.fields.data
        cdef size_t at
        if self.skips_blank and self.are_null(index, 0, self.width):
            return 0
        self.read_fields(index, 0, self.keys_end)
        cdef bint is_static = self.is_only_static(index)
        cdef bint is_exact = self.encode_keys(is_static)
        cdef Digest digest = digest_after(self.partition_digest, contents(&self.qualifier))
        __builtin_prefetch(home_of(&self.seen, digest))
        self.read_fields(index, self.keys_end, self.width)
        cdef bint replaces = slot_for(&self.seen, digest).mark != 0
        if replaces and not self.keeps_last:
            raise Repeated(Code.BAD_KEY, "an earlier row has the same primary key")
        replaces |= self.compare_statics()
        if self.is_simple and is_exact:
            self.put_fragment(self.run_for(replaces))
        else:
            self.put_bound(is_static, replaces)
        set_mark(&self.seen, digest, ROW_MARK)
        for at in range(self.keys_end, self.statics_end):
            if not fields[at].is_unset:
                set_mark(&self.seen, fields[at].key, fields[at].mark)
        self.rows, self.has_repeats = self.rows + 1, self.has_repeats or replaces
        return 0

    cdef int read_fields(self, size_t index, size_t start, size_t end) except -1:
        cdef Field* fields = <Field*>self.fields.data
        cdef size_t at, size = 0
        for at in range(start, end):
            self.blamed_place = at
            (<Values>PyList_GET_ITEM(self.values, at)).get(index, &fields[at].value)
            fields[at].is_unset = fields[at].absent != NULL and fields[at].absent[index]
            size += fields[at].value.size
        self.blamed_place = -1
        if size > MAX_ROW_BYTES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"its values take over {MAX_ROW_BYTES} bytes")
        return 0

    cdef bint are_null(self, size_t index, size_t start, size_t end) noexcept:
        cdef size_t at
        for at in range(start, end):
            if not is_null(<Values>PyList_GET_ITEM(self.values, at), index):
                return False
        return True

    cdef bint is_only_static(self, size_t index) noexcept:
        """Whether it stands for a partition with static values and no rows, as a SELECT gives one."""
        return (
            not self.are_null(index, self.keys_end, self.statics_end)
            and self.are_null(index, self.layout.partition_count, self.keys_end)
            and self.are_null(index, self.statics_end, self.width)
        )

    cdef int encode_keys(self, bint is_static) except -1:
        """Return whether the clustering key gives its values back exactly."""
        cdef Slice* values = <Slice*>self.key_values.data
        cdef size_t parts = self.layout.partition_count, at
        for at in range(parts if is_static else self.keys_end):
            values[at] = (<Field*>self.fields.data)[at].value
            if values[at].data == NULL:
                self.blamed_place = at
                raise HypercellError(Code.BAD_KEY, "which is in the primary key, the value is null")
        self.blamed_place, self.scratch.size = 0 if parts == 1 else -1, 0
        append_partition_key(&self.scratch, values, parts)
        if not (self.partition_key.size and same(contents(&self.scratch), contents(&self.partition_key))):
            self.partition_key.size = self.row_key.size = 0
            append_row_key(&self.row_key, contents(&self.scratch))
            assign(&self.partition_key, contents(&self.scratch))
            self.partition_digest = digest_after(Digest(0, 0), contents(&self.scratch))
        self.blamed_place, self.qualifier.size = -1, 0
        if is_static:
            return False
        put_byte(&self.qualifier, ROWS_SECTION)
        self.layout.clustering.encode_into(&self.qualifier, values + parts, self.keys_end - parts, ROW)
        for at in range(self.keys_end - parts if self.layout.has_spellings else 0):
            if not decodes_exactly(self.layout.clustering.columns[at].type, values[parts + at]):
                return False
        return True

    cdef int compare_statics(self) except -1:
        """Unset those that the partition has been given already. Return whether any replaces an earlier value."""
        cdef bint replaces = False
        cdef uint32_t earlier
        cdef Field* field
        cdef size_t at
        for at in range(self.keys_end, self.statics_end):
            field = <Field*>self.fields.data + at
            field.key = digest_after(digest_after(self.partition_digest, null_slice()), slice_at(&field.column, 4))
            field.mark = <uint32_t>digest_after(Digest(field.value.data == NULL, 0), field.value).high << 2 | 2
            earlier = slot_for(&self.seen, field.key).mark
            field.is_unset |= earlier == field.mark
            if earlier and not field.is_unset:
                if not self.keeps_last:
                    self.blamed_place = at
                    raise Repeated(Code.BAD_VALUE, "which is static, an earlier row of the partition differs")
                replaces = True
        return replaces

    cdef Run* run_for(self, bint replaces) except NULL:
        """Counters go by the order of their items, and would lose it if they were in several mutations."""
        cdef Run* run = <Run*>(self.runs.data + self.runs.size) - 1 if self.runs.size else NULL
        cdef Slice row_key = contents(&self.row_key)
        if run == NULL or replaces or not same(row_key, slice_at(self.runs_data.data + run.start, run.key_size)):
            run = <Run*>extend(&self.runs, sizeof(Run))
            run[0] = Run(
                <uint64_t>token_of_row(row_key) ^ 1ULL << 63, self.runs_data.size, row_key.size, 0, 0,
                replaces and not self.layout.has_counters,
            )
            append(&self.runs_data, row_key)
        return run

    cdef int put_fragment(self, Run* run) except -1:
        cdef size_t start = self.runs_data.size, at
        cdef const Field* fields = <Field*>self.fields.data
        extend(&self.runs_data, sizeof(Header))
        append(&self.runs_data, contents(&self.qualifier))
        cdef size_t atoms_at = self.runs_data.size
        cdef FragmentWriter writer = write_fragment(&self.runs_data, 0, 0)
        cdef Atom atom = new_atom(0, VALUE, 0, 0), tombstone = new_atom(0, TOMBSTONE, 0, 0)
        atom.stamp.expires, atom.value = self.expires, not_null(null_slice())
        put_atom(&writer, &atom)
        for at in range(self.keys_end, self.width):
            if not fields[at].is_unset:
                atom.column, atom.value, tombstone.column = fields[at].column, fields[at].value, fields[at].column
                put_atom(&writer, &atom if atom.value.data else &tombstone)
        (<Header*>(self.runs_data.data + start))[0] = Header(
            ROW_FRAGMENT, STARTS_STATEMENT, 0, 0, 0, self.qualifier.size, self.runs_data.size - atoms_at,
            SERVER_TIMESTAMP, 0,
        )
        run.size += self.runs_data.size - start
        return 0

    cdef int put_bound(self, bint is_static, bint replaces) except -1:
        cdef const Field* fields = <Field*>self.fields.data
        cdef size_t count = 0, at
        cdef bint is_counter
        cdef Cell mutation
        self.scratch.size = 0
        extend(&self.scratch, 2)
        for at in range(self.statics_end if is_static else self.width):
            if is_static and self.layout.partition_count <= at < self.keys_end:
                continue
            is_counter = self.layout.has_counters and at >= self.keys_end
            if is_counter:
                put_size(&self.scratch, UNSET_SIZE if fields[at].is_unset else NULL_SIZE)
            if fields[at].is_unset or fields[at].value.data == NULL:
                put_size(&self.scratch, UNSET_SIZE if fields[at].is_unset or is_counter else NULL_SIZE)
            else:
                put_size(&self.scratch, fields[at].value.size)
                append(&self.scratch, fields[at].value)
            count += 1 + is_counter
        store_big(self.scratch.data, count, 2)
        bound = (self.static_template if is_static else self.row_template).bind(bytes_of(contents(&self.scratch)))
        cdef Slice rest = slice_of(bound)
        if not take_cell(&rest, &mutation):
            raise ValueError("there is no mutation")
        cdef Run* run = self.run_for(replaces)
        append(&self.runs_data, mutation.value)
        run.size += mutation.value.size
        run.flags |= mutation.family
        return 0


cdef inline int put_size(Buffer* out, int64_t size) except -1:
    store_big(extend(out, 4), <uint64_t>size, 4)
    return 0


cdef object template_for(RowLayout layout, keys, others):
    """It takes the keys and then the others. A counter takes two values: null to delete it, and then its total."""
    actions = [Action.SET, Action.ADD] if layout.has_counters else [Action.SET]
    steps = [(column.id, action) for column in others for action in actions]
    assignments = tuple([Assignment(*step, Marker(at)) for at, step in enumerate(steps, len(keys))])
    markers = tuple(map(Marker, range(len(keys))))
    partition, clustering = markers[:layout.partition_count], markers[layout.partition_count:] or None
    change = Change.UPDATE if layout.has_counters else Change.INSERT
    return WriteTemplate(layout, Write(change, partition, clustering, assignments))


cdef Run* sorted_by_token(Run* runs, size_t count) noexcept:
    """A radix sort, which keeps each partition's runs in order. There must be room for as many runs again."""
    cdef uint32_t[1 << RADIX_BITS] starts
    cdef Run* spare = runs + count
    cdef size_t mask = (1 << RADIX_BITS) - 1, shift, at, total, digit
    for shift in range(0, 64, RADIX_BITS):
        memset(starts, 0, sizeof(starts))
        for at in range(count):
            starts[runs[at].order >> shift & mask] += 1
        total = 0
        for digit in range(mask + 1):
            starts[digit], total = total, total + starts[digit]
        for at in range(count):
            digit = runs[at].order >> shift & mask
            spare[starts[digit]] = runs[at]
            starts[digit] += 1
        runs, spare = spare, runs
    return runs
