"""Turns the lines of a load file, or its records in Arrow arrays, into packed cells.

A line is packed whole or not at all.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memset, strlen

from hypercell.bulk.kernels.arrow_read cimport Records
from hypercell.bulk.kernels.tsv_time cimport FULL_DIGITS, Zone, open_zone, parse_integer, parse_time
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at, slice_of, starts_with,
)
from hypercell.model.kernels.cell cimport AUTO_TIMESTAMP, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, PUT
from hypercell.model.kernels.packing cimport Families, Packer

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_FAMILIES
from hypercell.model.timestamps import COARSE_COUNTS, NANOSECONDS_IN

cdef int64_t SURELY_NANOSECONDS = COARSE_COUNTS.stop  # a count from here up is always nanoseconds


cdef class LineReader:
    """The base of the readers for both layouts. Not thread-safe.

    `spec` is a `LoadSpec`. `parse_other_time` is called with the bytes of any timestamp that the fast path rejects.
    """

    cdef public Py_ssize_t lines  # how many lines or records were taken, good or bad
    cdef readonly Py_ssize_t data_lines  # those that were not blank
    cdef readonly Py_ssize_t first_kept_cr  # the first line whose trailing CR was kept, or 0
    cdef readonly bint has_deletes
    cdef Packer packer
    cdef bytes text  # keeps `rest` alive
    cdef Slice rest
    cdef bint has_escapes  # anywhere in `text`
    cdef Records records  # None when reading text
    cdef Slice line  # the current line, when reading text
    cdef Buffer field_room, end_room
    cdef Slice* fields
    cdef size_t kept_fields, field_count  # a line may have more than are kept
    cdef uint8_t separator
    cdef bint unescape, strip_cr, ignore_unknown_families, adds_families
    cdef int64_t time_unit  # in nanoseconds; 0 if none was given
    cdef object parse_other_time
    cdef size_t random_chars
    cdef uint64_t random_state
    cdef Buffer row, qualifier, value
    cdef Zone zone

    def __init__(self, Packer packer not None, spec, parse_other_time, uint64_t seed, size_t kept_fields):
        self.packer, self.separator, self.unescape = packer, ord(spec.separator), spec.unescape
        self.ignore_unknown_families, self.adds_families = spec.ignore_unknown_families, spec.adds_families
        self.strip_cr = spec.strip_cr
        self.time_unit, self.parse_other_time = NANOSECONDS_IN.get(spec.timestamp_unit, 0), parse_other_time
        self.random_chars, self.random_state = spec.random_chars, seed
        self.kept_fields, self.fields = kept_fields, <Slice*>extend(&self.field_room, kept_fields * sizeof(Slice))
        memset(self.fields, 0, self.field_room.size)
        extend(&self.end_room, (kept_fields + 1) * sizeof(size_t))
        open_zone(&self.zone)

    def __dealloc__(self):
        release(&self.field_room)
        release(&self.end_room)
        release(&self.row)
        release(&self.qualifier)
        release(&self.value)

    def feed(self, source not None):
        """Replace the remaining input with `Records`, or with whole lines (the last may lack its newline)."""
        if isinstance(source, Records) and not 0 < (<Records>source).width <= self.kept_fields:
            raise ValueError("the records do not fit the layout")
        self.records, self.text = (source, b"") if isinstance(source, Records) else (None, source)
        self.rest = slice_of(self.text)
        self.has_escapes = self.unescape and b"\\" in self.text

    def pack(self, size_t until):
        """Pack lines until the packer holds `until` bytes, and return whether any are left.

        A bad line raises its error and is skipped, so the caller may record it and call again.
        """
        cdef size_t size = self.packer.packed.size
        cdef Py_ssize_t count = self.packer.count
        try:
            with nogil:
                while self.has_lines() and size < until:
                    self.take_line()
                    if not self.is_blank():
                        self.data_lines += 1
                        self.pack_line()
                        size, count = self.packer.packed.size, self.packer.count
        finally:
            self.packer.packed.size, self.packer.count = size, count
        return self.has_lines()

    cdef int pack_line(self) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef inline bint has_lines(self) noexcept nogil:
        return self.rest.size > 0 if self.records is None else self.records.taken < self.records.count

    cdef inline int take_line(self) except -1 nogil:
        cdef Slice line
        self.lines += 1
        if self.records is not None:
            self.field_count = self.records.width
            return self.records.take(self.fields)
        line = cut(&self.rest, c"\n")
        if line.size and line.data[line.size - 1] == c"\r":
            if self.strip_cr:
                line.size -= 1
            elif line.size > 1 and not self.first_kept_cr:
                self.first_kept_cr = self.lines
        self.line = line
        self.split(line)
        return 0

    cdef void split(self, Slice line) noexcept nogil:
        cdef size_t* ends = <size_t*>self.end_room.data
        cdef size_t start = 0, count = 0, kept = self.kept_fields, i
        cdef uint8_t separator = self.separator
        for i in range(line.size):  # branchless, since short fields would defeat branch prediction
            ends[min(count, kept)] = i
            count += line.data[i] == separator
        ends[min(count, kept)] = line.size
        self.field_count = count + 1
        for i in range(min(self.field_count, kept)):
            self.fields[i], start = slice_at(line.data + start, ends[i] - start), ends[i] + 1

    cdef inline bint is_blank(self) noexcept nogil:
        """Whether the line is only white space. A row key of white space does not count as blank."""
        cdef size_t i, j
        if self.fields[0].size and self.field_count > 1:
            return False
        if self.records is None:
            for j in range(self.line.size):
                if self.line.data[j] != self.separator and self.line.data[j] not in b" \r\t":
                    return False
            return True
        for i in range(self.field_count):
            if self.fields[i].data != NULL and not self.records.is_text:
                return False
            for j in range(self.fields[i].size):
                if self.fields[i].data[j] != c" ":
                    return False
        return True

    cdef inline bint is_null(self, Slice field) noexcept nogil:
        if self.records is not None:
            return field.data == NULL
        return field.size == 0 or spells(field, "NULL") or spells(field, "\\N")

    cdef int add_family(self, Slice family) except -1 with gil:
        cdef Families families = self.packer.families
        cdef bytes name = bytes_of(family)
        if families.last_id == MAX_FAMILIES:
            raise HypercellError(Code.TOO_MANY_COLUMNS, f"a table may have at most {MAX_FAMILIES} column families")
        families.last_id += 1
        families.ids[name] = families.last_id
        families.names[families.last_id], families.live[families.last_id] = slice_of(name), True
        return True

    cdef inline int wants(self, Slice family) except -1 nogil:
        if not (self.adds_families or self.ignore_unknown_families) or self.packer.families.find(family):
            return True
        return self.add_family(family) if self.adds_families else 0

    cdef int read_time(self, Slice text, int64_t* timestamp) except -1 nogil:
        cdef int64_t count = 0
        if not parse_integer(text, &count):
            if parse_time(&self.zone, text, timestamp):
                return 0
        elif self.time_unit:
            if INT64_MIN // self.time_unit <= count <= INT64_MAX // self.time_unit:
                timestamp[0] = count * self.time_unit
                return 0
        elif count <= 0 or count >= SURELY_NANOSECONDS or text.size >= FULL_DIGITS:
            timestamp[0] = count
            return 0
        with gil:
            timestamp[0] = self.parse_other_time(bytes_of(text))
        return 0

    cdef int undo_escapes(self, Slice* text, Buffer* scratch) except -1 nogil:
        cdef uint8_t* out
        cdef size_t i = 0
        cdef int meant
        scratch.size = 0
        out = extend(scratch, text.size)
        while i < text.size:
            meant = self.meaning(text.data[i + 1]) if text.data[i] == c"\\" and i + 1 < text.size else -1
            out[0] = text.data[i] if meant < 0 else meant
            out += 1
            i += 1 if meant < 0 else 2
        text[0] = slice_at(scratch.data, out - scratch.data)
        return 0

    cdef inline int decode(self, Slice* text, Buffer* scratch) except -1 nogil:
        """Undo the escapes of `text`. If it has any, it ends up in `scratch`."""
        if self.has_escapes and text.size and memchr(text.data, c"\\", text.size):
            self.undo_escapes(text, scratch)
        return 0

    cdef int meaning(self, uint8_t letter) noexcept nogil:
        """Return the byte that a letter stands for after a backslash, or -1."""
        if letter == c"t":
            return c"\t" if self.separator == c"\t" else -1
        return c"\n" if letter == c"n" else 0 if letter == c"0" else c"\\" if letter == c"\\" else -1

    cdef int uniquify_row(self) except -1 nogil:
        cdef const char* alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
        cdef uint8_t* out
        cdef size_t i
        if self.random_chars:
            out = extend(&self.row, 1 + self.random_chars)
            out[0] = c" "
            for i in range(self.random_chars):
                # The top bits of Knuth's 64-bit linear congruential generator.
                self.random_state = self.random_state * 6364136223846793005ULL + 1442695040888963407ULL
                out[1 + i] = alphabet[self.random_state >> 58]
        return 0


cdef class CellReader(LineReader):
    """Reads `[timestamp] row column value [marker]`."""

    cdef bint timestamps

    def __init__(self, packer, spec, parse_other_time, seed, bint timestamps):
        super().__init__(packer, spec, parse_other_time, seed, 5)
        self.timestamps = timestamps

    cdef int pack_line(self) except -1 nogil:
        cdef int64_t timestamp = AUTO_TIMESTAMP
        cdef size_t needed = 3 + self.timestamps
        cdef Slice* fields = &self.fields[self.timestamps]
        cdef Slice row = fields[0], qualifier = fields[1], value = fields[2], family
        cdef int flag = PUT
        if self.field_count < needed or (self.field_count > needed and self.records is not None):
            with gil:
                raise bad_line(f"it has {self.field_count} of {needed} fields")
        if self.timestamps:
            self.read_time(self.fields[0], &timestamp)
        if self.field_count > needed:
            flag = self.flag_of(fields[3], fields[1])
            if flag == PUT:
                self.check_nothing_follows(value)
        family = cut(&qualifier, c":")
        if row.size == 0 or (family.size == 0 and flag != DELETE_ROW):
            with gil:
                raise bad_line("the column is empty" if row.size else "the row key is empty")
        if value.data == NULL or (flag != DELETE_ROW and not self.wants(family)):
            return 0
        self.decode(&row, &self.value)
        self.row.size = 0
        append(&self.row, row)
        self.uniquify_row()
        self.decode(&qualifier, &self.qualifier)
        self.decode(&value, &self.value)
        self.packer.pack(contents(&self.row), family, qualifier, value, timestamp, flag)
        self.has_deletes |= flag != PUT
        return 0

    cdef int check_nothing_follows(self, Slice value) except -1 nogil:
        """Raise if anything but empty fields follows the value."""
        cdef const uint8_t* start = value.data + value.size + 1
        cdef Slice rest = slice_at(start, self.line.data + self.line.size - start)
        cdef size_t i
        for i in range(rest.size):
            if rest.data[i] != self.separator:
                with gil:
                    raise bad_line(f"{quote(bytes_of(rest))} follows the value, and is no marker such as DELETE_CELL")
        return 0

    cdef int flag_of(self, Slice marker, Slice column) noexcept nogil:
        if spells(marker, "DELETE"):
            return DELETE_ROW if column.size == 0 else DELETE_CELL if self.timestamps else DELETE_FAMILY
        if spells(marker, "DELETE_ROW"):
            return DELETE_ROW
        if spells(marker, "DELETE_COLUMN_FAMILY"):
            return DELETE_FAMILY
        if spells(marker, "DELETE_CELL"):
            return DELETE_CELL
        return DELETE_VERSION if spells(marker, "DELETE_CELL_VERSION") else PUT


@cython.final
cdef class StreamingReader(CellReader):
    """Reads the lines of Hadoop streaming. Each has a timestamp if it has a fourth field, which runs to its end."""

    def __init__(self, packer, spec, parse_other_time):
        super().__init__(packer, spec, parse_other_time, 0, False)

    cdef int pack_line(self) except -1 nogil:
        self.timestamps = self.field_count > 3
        if self.field_count == 5 and not self.fields[3].size and starts_with(self.fields[4], slice_at(b"DELETE", 6)):
            with gil:
                raise bad_line("it is a delete, and import only inserts; LOAD DATA takes deletes")
        if self.timestamps:
            self.fields[3].size, self.field_count = self.line.data + self.line.size - self.fields[3].data, 4
        return CellReader.pack_line(self)

    cdef int meaning(self, uint8_t letter) noexcept nogil:
        """Hadoop ends a line at a CR too, so that needs an escape."""
        return c"\r" if letter == c"r" else CellReader.meaning(self, letter)


cdef struct KeyPart:
    size_t field
    size_t width
    uint8_t padding
    bint pad_right


cdef struct StoredField:
    size_t field
    Slice family
    Slice qualifier


@cython.final
cdef class RowReader(LineReader):
    """Reads one row from each line, as a `RowLayout` says."""

    cdef object layout  # keeps the names of `stored` alive
    cdef size_t width, key_count, stored_count
    cdef Py_ssize_t timestamp_field  # or -1
    cdef Buffer key, stored  # of KeyPart and of StoredField

    def __init__(self, packer, spec, parse_other_time, seed, layout):
        cdef KeyPart part
        cdef StoredField stored
        timestamp = [] if layout.timestamp is None else [layout.timestamp]
        used = [field for field, *_ in (*layout.key, *layout.stored)] + timestamp
        if not (used and set(used) <= set(range(layout.width))):
            raise ValueError("the layout names a field that it lacks")
        super().__init__(packer, spec, parse_other_time, seed, layout.width)
        self.layout, self.timestamp_field = layout, timestamp[0] if timestamp else -1
        for field, key in layout.key:
            part = KeyPart(field, key.width, ord(key.padding), key.pad_right)
            append(&self.key, slice_at(&part, sizeof(part)))
        for field, family, qualifier in layout.stored:
            stored = StoredField(field, slice_of(family), slice_of(qualifier))
            append(&self.stored, slice_at(&stored, sizeof(stored)))
        self.width, self.key_count, self.stored_count = layout.width, len(layout.key), len(layout.stored)

    def __dealloc__(self):
        release(&self.key)
        release(&self.stored)

    cdef int pack_line(self) except -1 nogil:
        cdef int64_t timestamp = AUTO_TIMESTAMP
        cdef StoredField* stored
        cdef Slice value
        cdef size_t i
        if self.field_count != self.width:
            with gil:
                raise bad_line(f"it has {self.field_count} fields, and the header has {self.width}")
        if self.timestamp_field >= 0:
            self.read_time(self.fields[self.timestamp_field], &timestamp)
        self.build_row()
        for i in range(self.stored_count):
            stored = <StoredField*>self.stored.data + i
            value = self.fields[stored.field]
            if self.is_null(value) or not (stored.family.size or value.size):
                continue
            if not (stored.family.size or self.ignore_unknown_families):
                with gil:
                    advice = "name it, or give IGNORE_UNKNOWN_COLUMNS"
                    raise bad_line(f"field {stored.field + 1} has a value and no name in the header; {advice}")
            if not (stored.family.size and self.wants(stored.family)):
                continue
            self.decode(&value, &self.value)
            self.packer.pack(contents(&self.row), stored.family, stored.qualifier, value, timestamp, PUT)
        return 0

    cdef int build_row(self) except -1 nogil:
        cdef KeyPart* part
        cdef Slice text
        cdef size_t i, padding
        self.row.size = 0
        for i in range(self.key_count):
            part = <KeyPart*>self.key.data + i
            text = self.fields[part.field]
            if self.is_null(text):
                with gil:
                    raise bad_line(f"the row key needs the field {self.layout.key[i][1].name!r}, which is null")
            self.decode(&text, &self.value)
            padding = part.width - min(part.width, text.size)
            repeat(&self.row, c" ", i > 0)
            repeat(&self.row, part.padding, 0 if part.pad_right else padding)
            append(&self.row, text)
            repeat(&self.row, part.padding, padding if part.pad_right else 0)
        return self.uniquify_row()


cdef inline Slice cut(Slice* text, uint8_t delimiter) noexcept nogil:
    """Return the text before the first delimiter (or all of it), and leave what follows that."""
    cdef const uint8_t* found = <const uint8_t*>memchr(text.data, delimiter, text.size) if text.size else NULL
    cdef Slice head = slice_at(text.data, <size_t>(found - text.data) if found else text.size)
    cdef size_t taken = head.size + (found != NULL)
    text[0] = slice_at(text.data + taken, text.size - taken)
    return head


cdef inline int repeat(Buffer* buffer, uint8_t character, size_t count) except -1 nogil:
    memset(extend(buffer, count), character, count)
    return 0


cdef inline bint spells(Slice text, const char* word) noexcept nogil:
    return same(text, slice_at(word, strlen(word)))


cdef object bad_line(str cause):
    return HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
