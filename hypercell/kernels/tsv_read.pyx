"""Turns the lines of a load file, or its records in Arrow arrays, into packed cells.

A line is packed whole or not at all.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memset, strlen

from hypercell.kernels.arrow_read cimport MAX_FIELDS, Records
from hypercell.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at, slice_of,
)
from hypercell.kernels.cell cimport AUTO_TIMESTAMP, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, PUT
from hypercell.kernels.packing cimport Families, Packer
from hypercell.kernels.tsv_dates cimport (
    DAY_FIRST, EITHER_FIRST, MONTH_FIRST, ONE_DATE, TWO_DATES, DateOrder, Reading, parse_date,
)
from hypercell.kernels.tsv_time cimport Zone, is_digit, open_zone, parse_integer, parse_time

from hypercell.errors import Code, HypercellError, quote


cdef int64_t APRIL_1970 = 10_000_000_000_000_000  # a count of seconds or microseconds, or 20240131, is less


cdef enum Remark:  # about a line that was loaded; `remarks` names them
    CUT_VALUE
    FINAL_CR
    TIME_SUFFIX
    SMALL_TIME
    DELETE
    REMARKS


cdef class LineReader:
    """What both layouts share. One thread at a time may use a reader."""

    cdef public Py_ssize_t lines  # the number of the last one taken, good or bad
    cdef Py_ssize_t remark_counts[<int>REMARKS]
    cdef Py_ssize_t first_remarks[<int>REMARKS]
    cdef Packer packer
    cdef bytes text  # keeps `rest` alive
    cdef Slice rest
    cdef bint has_escapes  # anywhere in `text`
    cdef bint typed  # as its records are
    cdef Records records  # or None, while it reads text
    cdef Slice line  # if it is text
    cdef Slice fields[MAX_FIELDS]
    cdef size_t field_count  # may be more than were kept
    cdef uint8_t separator
    cdef bint unescape, strip_cr, ignore_unknown_families, any_family
    cdef DateOrder date_order
    cdef size_t random_chars
    cdef uint64_t random_state
    cdef Buffer row, qualifier, value
    cdef Zone zone

    def __init__(self, Packer packer not None, options, uint64_t seed):
        self.packer, self.separator, self.unescape = packer, ord(options.separator), options.unescape
        self.ignore_unknown_families, self.any_family = options.ignore_unknown_families, options.into_file
        self.strip_cr = options.strip_cr
        self.date_order = {None: EITHER_FIRST, "DMY": DAY_FIRST, "MDY": MONTH_FIRST}[options.date_order]
        self.random_chars, self.random_state = options.random_chars, seed
        open_zone(&self.zone)

    def __dealloc__(self):
        release(&self.row)
        release(&self.qualifier)
        release(&self.value)

    def feed(self, source not None):
        """Take whole lines, of which the last may lack its newline, or `Records`, in place of any that are left."""
        self.records, self.text = (source, b"") if isinstance(source, Records) else (None, source)
        self.rest, self.typed = slice_of(self.text), self.records is not None and self.records.typed
        self.has_escapes = self.unescape and b"\\" in self.text

    def remarks(self):
        """Return, for each kind of remark, on how many lines it was made and on which first."""
        kinds = "cut value", "final CR", "time suffix", "small time", "delete"
        made = {kind: (self.remark_counts[i], self.first_remarks[i]) for i, kind in enumerate(kinds)}
        return {kind: lines for kind, lines in made.items() if lines[0]}

    def pack(self, size_t until):
        """Pack lines until the packer holds `until` bytes, and return whether any are left.

        A bad line raises its error and is passed over, so the caller may note it and call again.
        """
        cdef size_t size = self.packer.packed.size
        cdef Py_ssize_t count = self.packer.count
        try:
            with nogil:
                while self.has_lines() and size < until:
                    self.take_line()
                    if not self.is_blank():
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
        if self.records is not None:
            self.field_count = self.records.width
            return self.records.take(self.fields, &self.lines)
        line = cut(&self.rest, c"\n")
        self.lines += 1
        if line.size and line.data[line.size - 1] == c"\r":
            if self.strip_cr:
                line.size -= 1
            elif line.size > 1:
                self.remark(FINAL_CR)
        self.line = line
        self.split(line)
        return 0

    cdef void split(self, Slice line) noexcept nogil:
        cdef size_t ends[MAX_FIELDS + 1]
        cdef size_t start = 0, count = 0, i
        cdef uint8_t separator = self.separator
        for i in range(line.size):  # without a branch, which short fields would make unpredictable
            ends[min(count, <size_t>MAX_FIELDS)] = i
            count += line.data[i] == separator
        ends[min(count, <size_t>MAX_FIELDS)] = line.size
        self.field_count = count + 1
        for i in range(min(self.field_count, <size_t>MAX_FIELDS)):
            self.fields[i], start = slice_at(line.data + start, ends[i] - start), ends[i] + 1

    cdef inline bint is_blank(self) noexcept nogil:
        """Whether the line is only white space, and has no row key made of that. Typed, only nulls are blank."""
        cdef size_t i, j
        if self.fields[0].size and self.field_count > 1:
            return False
        for i in range(min(self.field_count, <size_t>MAX_FIELDS)):
            if self.typed and self.fields[i].data != NULL:
                return False
            for j in range(self.fields[i].size):
                if self.fields[i].data[j] not in b" \r":
                    return False
        return True

    cdef inline bint is_null(self, Slice field) noexcept nogil:
        if self.typed:
            return field.data == NULL
        return field.size == 0 or spells(field, "NULL") or spells(field, "\\N")

    cdef int add_family(self, Slice family) except -1 with gil:
        cdef Families families = self.packer.families
        cdef bytes name = bytes_of(family)
        if not name:
            raise bad_line("a field that the header does not name has a value")
        if families.last_id == MAX_FIELDS:
            raise HypercellError(Code.TOO_MANY_COLUMNS, f"a table may have at most {MAX_FIELDS} column families")
        families.last_id += 1
        families.ids[name] = families.last_id
        families.names[families.last_id], families.live[families.last_id] = slice_of(name), True
        return True

    cdef inline int wants(self, Slice family) except -1 nogil:
        if not (self.any_family or self.ignore_unknown_families) or self.packer.families.find(family):
            return True
        return self.add_family(family) if self.any_family else 0

    cdef void remark(self, Remark kind) noexcept nogil:
        if not self.remark_counts[<int>kind]:
            self.first_remarks[<int>kind] = self.lines
        self.remark_counts[<int>kind] += 1

    cdef int read_time(self, Slice text, int64_t* timestamp) except -1 nogil:
        """Return whether it is an integer. In Hypertable's own format, its reading of a date comes first."""
        cdef int64_t meant = 0
        cdef Reading reading
        if parse_integer(text, timestamp):
            return True
        if self.records is None and parse_time(&self.zone, text, timestamp):
            if has_suffix(text):
                if parse_date(&self.zone, text, EITHER_FIRST, &meant) != ONE_DATE or meant != timestamp[0]:
                    self.remark(TIME_SUFFIX)
            return False
        reading = parse_date(&self.zone, text, self.date_order, timestamp)
        if reading != ONE_DATE:
            with gil:
                raise bad_time(bytes_of(text), reading)
        return False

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

    def __init__(self, packer, options, seed, bint timestamps):
        super().__init__(packer, options, seed)
        self.timestamps = timestamps

    cdef int pack_line(self) except -1 nogil:
        cdef int64_t timestamp = AUTO_TIMESTAMP
        cdef size_t needed = 3 + self.timestamps
        cdef Slice* fields = &self.fields[self.timestamps]
        cdef Slice row = fields[0], qualifier = fields[1], value = fields[2], family
        cdef int flag = PUT
        if self.field_count < needed:
            with gil:
                raise bad_line(f"it has {self.field_count} of {needed} fields")
        if self.timestamps:
            self.read_time(self.fields[0], &timestamp)
        if self.field_count > needed:
            flag = self.flag_of(fields[3], fields[1])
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
        if self.field_count > needed:
            self.remark(CUT_VALUE if flag == PUT else DELETE)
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

    def __init__(self, packer, options):
        super().__init__(packer, options, 0, False)

    cdef int pack_line(self) except -1 nogil:
        self.timestamps = self.field_count > 3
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

    cdef object names  # keeps those of `stored` alive
    cdef size_t width, key_count, stored_count
    cdef Py_ssize_t timestamp_field  # or -1
    cdef KeyPart key[MAX_FIELDS]
    cdef StoredField stored[MAX_FIELDS]

    def __init__(self, packer, options, seed, layout):
        super().__init__(packer, options, seed)
        self.names = stored = [(field, family, qualifier) for field, family, qualifier in layout.stored]
        timestamp = [] if layout.timestamp is None else [layout.timestamp]
        used = [field for field, *_ in (*layout.key, *stored)] + timestamp
        if max(layout.width, len(layout.key), len(stored)) > MAX_FIELDS or not set(used) <= set(range(layout.width)):
            raise ValueError("the layout has too many fields, or names one that it lacks")
        self.width, self.key_count, self.stored_count = layout.width, len(layout.key), len(stored)
        self.timestamp_field = timestamp[0] if timestamp else -1
        for i, (field, part) in enumerate(layout.key):
            self.key[i].field, self.key[i].width = field, part.width
            self.key[i].padding, self.key[i].pad_right = ord(part.padding), part.pad_right
        for i, (field, family, qualifier) in enumerate(stored):
            self.stored[i].field = field
            self.stored[i].family = slice_of(family)
            self.stored[i].qualifier = slice_of(qualifier)

    cdef int pack_line(self) except -1 nogil:
        cdef int64_t timestamp = AUTO_TIMESTAMP
        cdef StoredField* stored
        cdef Slice value
        cdef size_t i
        if self.field_count != self.width:
            with gil:
                raise bad_line(f"it has {self.field_count} fields, and the header has {self.width}")
        if self.timestamp_field >= 0:
            if self.read_time(self.fields[self.timestamp_field], &timestamp) and 0 < timestamp < APRIL_1970:
                self.remark(SMALL_TIME)
        self.build_row()
        for i in range(self.stored_count):
            stored = &self.stored[i]
            value = self.fields[stored.field]
            if self.is_null(value) or not self.wants(stored.family):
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
            part = &self.key[i]
            text = self.fields[part.field]
            if self.is_null(text):
                with gil:
                    raise bad_line(f"field {part.field + 1}, which the row key needs, is null")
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


cdef inline bint has_suffix(Slice time) noexcept nogil:
    """Whether text follows the seconds and their fraction."""
    cdef size_t i
    for i in range(19, time.size):
        if not (time.data[i] in b".:" if i == 19 else is_digit(time.data[i])):
            return True
    return False


cdef object bad_time(bytes text, Reading reading):
    if reading == TWO_DATES:
        return bad_line(f"the date {quote(text)} can be read in two ways; give DATE_ORDER = DMY or MDY")
    return bad_line(f"bad timestamp {quote(text)}; write YYYY-MM-DD HH:MM:SS, or nanoseconds")


cdef object bad_line(str cause):
    return HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
