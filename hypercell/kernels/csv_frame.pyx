"""Finds the records of CSV text, for pyarrow to parse.

pyarrow does not say on which line a record starts, reads a quote that is never closed as a value, and needs each
record to fit in its block. So it is given only whole records that are known to be good.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from hypercell.kernels.buffer cimport Buffer, Slice, append, bytes_of, contents, extend, release, slice_at, slice_of


cdef enum State:
    FIELD_START
    BARE
    QUOTED
    AFTER_QUOTE


cdef struct Record:
    size_t size  # in the text, with its line end
    size_t fields
    size_t lines
    bint blank  # nothing but separators and spaces
    bint stray_quote


@cython.final
cdef class Framer:
    """With `spaced`, the spaces that start a field are dropped. One thread at a time may use a framer."""

    cdef readonly int64_t line  # on which the next record starts
    cdef uint8_t separator
    cdef size_t width
    cdef bint spaced
    cdef Buffer records, lines

    def __cinit__(self, bytes separator not None, size_t width, bint spaced, int64_t line):
        self.separator, self.width, self.spaced, self.line = ord(separator), width, spaced, line

    def __dealloc__(self):
        release(&self.records)
        release(&self.lines)

    def frame(self, bytes text):
        """Return the good records, their line numbers (int64), the bytes used, and each bad record's line and fault.

        The text must not end between a CR and its LF. A record that lacks its end is not used.
        """
        cdef Slice whole = slice_of(text)
        cdef size_t used = 0, good
        cdef Record record
        bad = []
        self.records.size = self.lines.size = 0
        with nogil:
            append(&self.records, slice_at(b"\n", 1))  # or pyarrow would take a first key's BOM for the file's
            while True:
                good = self.records.size
                if not self.copy_record(slice_at(whole.data + used, whole.size - used), &record):
                    break
                if record.fields == self.width and not (record.blank or record.stray_quote):
                    append(&self.lines, slice_at(&self.line, sizeof(self.line)))
                else:
                    self.records.size = good
                    if not record.blank:
                        with gil:
                            bad.append((self.line, self.fault_of(&record)))
                used += record.size
                self.line += record.lines
        return bytes_of(slice_at(self.records.data, good)), bytes_of(contents(&self.lines)), used, bad

    cdef int copy_record(self, Slice text, Record* record) except -1 nogil:
        """Copy the first record, with a newline for its line end, and return whether it is whole."""
        cdef uint8_t* out = extend(&self.records, text.size)
        cdef State state = FIELD_START
        cdef uint8_t byte
        cdef size_t i
        record[0] = Record(0, 1, 1, True, False)
        for i in range(text.size):
            byte = text.data[i]
            if state == QUOTED:
                state = AFTER_QUOTE if byte == c'"' else QUOTED
                record.lines += byte == c"\n"
            elif byte == c"\n" or byte == c"\r":
                record.size = i + 1 + (byte == c"\r" and i + 1 < text.size and text.data[i + 1] == c"\n")
                out[0] = c"\n"
                self.records.size = out + 1 - self.records.data
                return True
            elif byte == self.separator:
                state, record.fields = FIELD_START, record.fields + 1
            elif byte == c" " and state == FIELD_START and self.spaced:
                continue
            else:
                record.blank &= byte == c" "
                record.stray_quote |= state == AFTER_QUOTE and byte != c'"'
                state = QUOTED if byte == c'"' and state != BARE else BARE
            out[0] = byte
            out += 1
        return False

    cdef str fault_of(self, Record* record):
        extent = f" (quotes carry it on to line {self.line + record.lines - 1})" if record.lines > 1 else ""
        if record.stray_quote:
            return f"text follows a closing quote{extent}; within quotes, write a quote twice"
        return f"it has {record.fields} fields, and {self.width} are expected{extent}"
