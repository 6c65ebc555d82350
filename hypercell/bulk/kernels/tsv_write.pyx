"""Writes packed cells as the lines that SELECT prints, or as CSV."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, strlen

from hypercell.bulk.kernels.tsv_time cimport (
    FULL_DIGITS, MAX_TIME_TEXT, Zone, open_zone, write_digits, write_integer, write_time,
)
from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, assign, bytes_of, contents, copy_to, extend, release, slice_at, slice_of,
)
from hypercell.model.kernels.cell cimport DELETE_CELL, DELETE_FAMILY, DELETE_ROW, DELETE_VERSION, Cell, take_cell
from hypercell.model.kernels.packing cimport Families

from hypercell.model import errors
from hypercell.model.timestamps import RECENT_COUNTS

cdef int64_t[3] RECENT_STARTS = [counts.start for counts in RECENT_COUNTS.values()]
cdef int64_t[3] RECENT_STOPS = [counts.stop for counts in RECENT_COUNTS.values()]


cdef enum:
    LINE_OVERHEAD = 2 * MAX_TIME_TEXT + 32  # the most that times, separators, quotes and a label add to a line


@cython.final
cdef class LineWriter:
    """Not thread-safe.

    With `exact_times`, the output loads as the same instants in any time zone: local times get their offset, and a
    nanosecond count that could be mistaken for a coarser unit gets leading zeros.
    """

    cdef bint timestamps, revisions, keys_only, escape, nanoseconds, markers, quote, exact_times
    cdef uint8_t separator
    cdef uint8_t escapes[256]  # the letter that stands for a byte after a backslash, or 0
    cdef Zone zone
    cdef Buffer text, column

    def __cinit__(self, display, bint nanoseconds, bint quote=False, bint exact_times=False):
        self.timestamps, self.revisions, self.keys_only = display.timestamps, display.revisions, display.keys_only
        self.escape, self.markers, self.separator = display.escape, display.markers, ord(display.separator)
        self.nanoseconds, self.quote, self.exact_times = nanoseconds or display.nanoseconds, quote, exact_times
        self.escapes[c"\n"], self.escapes[0], self.escapes[c"\\"] = c"n", c"0", c"\\"
        self.escapes[c"\t"] = c"t" if self.separator == c"\t" else 0
        open_zone(&self.zone)

    def __dealloc__(self):
        release(&self.text)
        release(&self.column)

    def lines(self, bytes packed, Families families not None):
        cdef Slice rest = slice_of(packed), family
        cdef Cell cell
        cdef size_t most
        cdef uint8_t* end
        self.text.size = 0
        with nogil:
            while take_cell(&rest, &cell):
                family = families.names[cell.family]
                most = 2 * (cell.row.size + cell.qualifier.size + cell.value.size + family.size) + LINE_OVERHEAD
                end = self.write_line(extend(&self.text, most), &cell, family)
                self.text.size = end - self.text.data
        return bytes_of(contents(&self.text))

    cdef uint8_t* write_line(self, uint8_t* out, const Cell* cell, Slice family) except NULL nogil:
        if self.escape and self.separator != c"\t" and not self.quote:
            self.check_fields(cell, family)
        if self.revisions:
            out = put(self.write_stamp(out, cell.revision), self.separator)
        if self.timestamps:
            out = put(self.write_stamp(out, cell.timestamp), self.separator)
        out = self.write_text(out, cell.row)
        if self.keys_only:
            return put(out, c"\n")
        out = put(out, self.separator)
        if cell.op != DELETE_ROW or self.markers:
            out = put(self.write_column(out, family, cell.qualifier), self.separator)
        if cell.op <= DELETE_VERSION:
            return put(self.write_label(put(out, self.separator), cell.op), c"\n")
        return put(self.write_text(out, cell.value), c"\n")

    cdef int check_fields(self, const Cell* cell, Slice family) except -1 nogil:
        """Only a tab has an escape. Another separator in a key would shift the fields after it."""
        cdef bint in_column = self.is_split(family) or self.is_split(cell.qualifier)
        if not self.keys_only and (self.is_split(cell.row) or in_column):
            with gil:
                cause = f"the key or a column of row {errors.quote(bytes_of(cell.row))} holds the separator"
                advice = "use CSV or another FS, or give NO_ESCAPE"
                raise errors.HypercellError(errors.Code.INVALID_ARGUMENT, f"{cause}; {advice}")
        return 0

    cdef inline bint is_split(self, Slice text) noexcept nogil:
        return text.size and memchr(text.data, self.separator, text.size) != NULL

    cdef uint8_t* write_column(self, uint8_t* out, Slice family, Slice qualifier) except NULL nogil:
        if self.quote:
            assign(&self.column, family)
            append(&self.column, slice_at(b":", qualifier.size > 0))
            append(&self.column, qualifier)
            return self.write_text(out, contents(&self.column))
        out = copy_to(out, family)
        return self.write_text(put(out, c":"), qualifier) if qualifier.size else out

    cdef uint8_t* write_label(self, uint8_t* out, uint8_t op) noexcept nogil:
        cdef Slice label = label_of(op)
        cdef size_t i
        for i in range(label.size):
            out = put(out, c"_" if self.markers and label.data[i] == c" " else label.data[i])
        return out

    cdef uint8_t* write_stamp(self, uint8_t* out, int64_t time) noexcept nogil:
        cdef int unit
        if not self.nanoseconds:
            return write_time(&self.zone, out, time, self.exact_times)
        for unit in range(3 if self.exact_times else 0):
            if RECENT_STARTS[unit] <= time < RECENT_STOPS[unit]:
                return write_digits(out, time, FULL_DIGITS)
        return write_integer(out, time)

    cdef uint8_t* write_text(self, uint8_t* out, Slice text) noexcept nogil:
        cdef size_t i
        cdef uint8_t letter
        if self.quote:
            return write_quoted(out, text) if self.needs_quotes(text) else copy_to(out, text)
        if not self.escape:
            return copy_to(out, text)
        for i in range(text.size):
            letter = self.escapes[text.data[i]]
            out = put(put(out, c"\\"), letter) if letter else put(out, text.data[i])
        return out

    cdef bint needs_quotes(self, Slice text) noexcept nogil:
        cdef size_t i
        for i in range(text.size):
            if text.data[i] == self.separator or text.data[i] in b'"\r\n':
                return True
        return False


cdef uint8_t* write_quoted(uint8_t* out, Slice text) noexcept nogil:
    cdef size_t i
    out = put(out, c'"')
    for i in range(text.size):
        out = put(put(out, c'"') if text.data[i] == c'"' else out, text.data[i])
    return put(out, c'"')


cdef inline uint8_t* put(uint8_t* out, uint8_t character) noexcept nogil:
    out[0] = character
    return out + 1


cdef Slice label_of(uint8_t op) noexcept nogil:
    cdef const char* label = "DELETE CELL VERSION"
    if op == DELETE_ROW:
        label = "DELETE ROW"
    elif op == DELETE_FAMILY:
        label = "DELETE COLUMN FAMILY"
    elif op == DELETE_CELL:
        label = "DELETE CELL"
    return slice_at(label, strlen(label))


def measure(bytes packed):
    """Return the number of cells, the bytes of their rows and qualifiers, and the bytes of their values."""
    cdef Slice rest = slice_of(packed)
    cdef Cell cell
    cdef size_t cells = 0, key_bytes = 0, value_bytes = 0
    with nogil:
        while take_cell(&rest, &cell):
            cells += 1
            key_bytes += cell.row.size + cell.qualifier.size
            value_bytes += cell.value.size
    return cells, key_bytes, value_bytes
