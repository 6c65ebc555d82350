"""Turns the lines of a load file into packed cells. A line is packed whole or not at all."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memset, strlen

from hypercell.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, same, slice_at, slice_of,
)
from hypercell.kernels.cell cimport AUTO_TIMESTAMP, DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, PUT
from hypercell.kernels.packing cimport Packer
from hypercell.kernels.tsv_time cimport Zone, open_zone, parse_time

from hypercell.errors import Code, HypercellError, quote


cdef enum:
    MAX_FIELDS = 255


cdef class LineReader:
    """What both layouts share. One thread at a time may use a reader."""

    cdef readonly Py_ssize_t lines  # taken so far, good or bad
    cdef readonly Py_ssize_t cut_lines  # whose value ended at a separator that no delete marker followed
    cdef readonly Py_ssize_t first_cut_line
    cdef Packer packer
    cdef bytes text  # keeps `rest` alive
    cdef Slice rest
    cdef Slice fields[MAX_FIELDS]
    cdef size_t field_count  # may be more than were kept
    cdef uint8_t separator
    cdef bint unescape, ignore_unknown_families
    cdef size_t random_chars
    cdef uint64_t random_state
    cdef Buffer row, qualifier, value
    cdef Zone zone

    def __init__(self, Packer packer not None, options, uint64_t seed):
        self.packer, self.separator, self.unescape = packer, ord(options.separator), options.unescape
        self.ignore_unknown_families = options.ignore_unknown_families
        self.random_chars, self.random_state = options.random_chars, seed
        open_zone(&self.zone)

    def __dealloc__(self):
        release(&self.row)
        release(&self.qualifier)
        release(&self.value)

    def feed(self, bytes text):
        """Take whole lines, in place of any that are left. The last one may lack its newline."""
        self.rest, self.text = slice_of(text), text

    def pack(self, size_t until):
        """Pack lines until the packer holds `until` bytes, and return whether any are left.

        A bad line raises its error and is passed over, so the caller may note it and call again.
        """
        cdef size_t size = self.packer.packed.size
        cdef Py_ssize_t count = self.packer.count
        cdef Slice line
        try:
            with nogil:
                while self.rest.size and size < until:
                    line = cut(&self.rest, c"\n")
                    self.lines += 1
                    if line.size:
                        self.split(line)
                        self.pack_line()
                        size, count = self.packer.packed.size, self.packer.count
        finally:
            self.packer.packed.size, self.packer.count = size, count
        return self.rest.size > 0

    cdef int pack_line(self) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef void split(self, Slice line) noexcept nogil:
        cdef size_t start = 0, i
        self.field_count = 0
        for i in range(line.size + 1):
            if i == line.size or line.data[i] == self.separator:
                if self.field_count < MAX_FIELDS:
                    self.fields[self.field_count] = slice_at(line.data + start, i - start)
                self.field_count += 1
                start = i + 1

    cdef int read_time(self, Slice text, int64_t* timestamp) except -1 nogil:
        if not parse_time(&self.zone, text, timestamp):
            with gil:
                raise bad_line(f"bad timestamp {quote(bytes_of(text))}")
        return 0

    cdef int decode(self, Slice* text, Buffer* scratch) except -1 nogil:
        """Undo the escapes of `text`. If it has any, it ends up in `scratch`."""
        cdef uint8_t* out
        cdef size_t i = 0
        cdef int meant
        if not (self.unescape and text.size and memchr(text.data, c"\\", text.size)):
            return 0
        scratch.size = 0
        out = extend(scratch, text.size)
        while i < text.size:
            meant = self.meaning(text.data[i + 1]) if text.data[i] == c"\\" and i + 1 < text.size else -1
            out[0] = text.data[i] if meant < 0 else meant
            out += 1
            i += 1 if meant < 0 else 2
        text[0] = slice_at(scratch.data, out - scratch.data)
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


@cython.final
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
        if self.ignore_unknown_families and flag != DELETE_ROW and not self.packer.families.find(family):
            return 0
        self.decode(&row, &self.value)
        self.row.size = 0
        append(&self.row, row)
        self.uniquify_row()
        self.decode(&qualifier, &self.qualifier)
        self.decode(&value, &self.value)
        self.packer.pack(contents(&self.row), family, qualifier, value, timestamp, flag)
        if flag == PUT and self.field_count > needed:
            self.first_cut_line = self.first_cut_line if self.cut_lines else self.lines
            self.cut_lines += 1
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
            self.read_time(self.fields[self.timestamp_field], &timestamp)
        self.build_row()
        for i in range(self.stored_count):
            stored = &self.stored[i]
            value = self.fields[stored.field]
            if is_null(value) or (self.ignore_unknown_families and not self.packer.families.find(stored.family)):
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
            if is_null(text):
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


cdef inline bint is_null(Slice field) noexcept nogil:
    return field.size == 0 or spells(field, "NULL") or spells(field, "\\N")


cdef object bad_line(str cause):
    return HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
