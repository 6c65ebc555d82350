"""From replies to the bytes of one connection. cql_wire.pxd has the layout of envelopes and segments.

    rows = i32 2 | i32 flags | i32 columns | value paging state, with HAS_MORE_PAGES | id, with METADATA_CHANGED
           | the columns' names and types, unless NO_METADATA | i32 count | value*
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, contents, extend, release, slice_at, slice_of,
)
from hypercell_cqlbroker.kernels cimport cql_wire as wire
from hypercell_cqlbroker.kernels.cql_request cimport Request
from hypercell_cqlbroker.kernels.cql_wire cimport HEADER_BYTES, crc24, put_big, put_little

from zlib import crc32

from hypercell.runtime import budget

cdef size_t FREE_BYTES = budget.FREE_BYTES

cdef enum:
    VOID = 1
    ROWS = 2
    # Text that LZ4 cannot shorten still fits a segment then, so each is sent compressed. The Python driver miscounts
    # the length of a plain segment on a compressed connection.
    SEGMENT_BYTES = 127 * 1024
    UNCOPIED_BYTES = 16 * 1024  # a body's last part of this size is sent from where it is

cdef enum RowsFlag:
    ONE_TABLE = 0x01
    HAS_MORE_PAGES = 0x02
    NO_METADATA = 0x04
    METADATA_CHANGED = 0x08


cdef class Metadata:
    """The columns of a result. `specs` has the keyspace and the table, and then each column's name and type.

    The `id` is None for the result of a conditional write. Its columns vary, so it always carries them.
    """

    cdef readonly bytes id, specs
    cdef readonly int width

    def __cinit__(self, bytes id, int width, bytes specs not None):
        self.id, self.width, self.specs = id, width, specs


@cython.final
cdef class Encoder:
    """Gathers replies until they are taken. `size` is the bytes of those, before any compression."""

    cdef readonly size_t size
    cdef public bytes trace_id  # for the next reply only

    cdef object compression
    cdef bint is_segmented
    cdef Buffer head  # the first part of the body that is being made
    cdef Buffer envelopes  # whole ones, which follow the `pieces`
    cdef list pieces

    def __cinit__(self):
        self.pieces = []

    def __dealloc__(self):
        release(&self.head)
        release(&self.envelopes)

    def start(self, int version, compression):
        """Call this after the reply to STARTUP, which is sent as it is."""
        self.seal()
        self.is_segmented, self.compression = version >= wire.SEGMENTED_VERSION, compression

    def take(self):
        self.seal()
        release(&self.envelopes)
        pieces, self.pieces, self.size = self.pieces, [], 0
        return pieces

    def message(self, int version, int stream, int opcode, bytes body not None, bytes warnings=None):
        """`warnings` is a list of strings, encoded."""
        self.begin(warnings)
        self.finish(version, stream, opcode, warnings is not None, body)

    def all_done(self, list requests not None):
        for request in requests:
            self.done(request)

    def pages(self, list requests not None, list pages not None, Py_ssize_t at, Metadata metadata not None, int enough,
              Py_ssize_t most_bytes):
        """Answer requests from `at` on with their pages, and return where it stopped.

        It stops at a page of over `most_bytes`, at one that is not the last and has fewer than `enough` rows, and
        once it has gathered enough to send.
        """
        cdef bytes data
        cdef int count
        while at < len(requests) and self.size <= FREE_BYTES:
            page = pages[at]
            data, count = page.rows, page.count
            if len(data) + len(metadata.specs) > most_bytes or (count < enough and page.resume is not None):
                break
            self.rows(requests[at], metadata, count, data)
            at += 1
        return at

    cpdef done(self, Request request):
        self.begin(None)
        self.put(VOID, 4)
        self.finish(request.version, request.stream, wire.RESULT, False, b"")

    cpdef rows(self, Request request, Metadata metadata, int count, bytes data, bytes paging_state=None,
               bytes warnings=None):
        cdef int flags = ONE_TABLE
        if metadata.id is not None:
            if request.metadata_id is not None and request.metadata_id != metadata.id:
                flags |= METADATA_CHANGED
            elif request.skips_metadata:
                flags |= NO_METADATA
        self.begin(warnings)
        self.put(ROWS, 4)
        self.put(flags if paging_state is None else flags | HAS_MORE_PAGES, 4)
        self.put(metadata.width, 4)
        if paging_state is not None:
            self.put(len(paging_state), 4)
            append(&self.head, slice_of(paging_state))
        if flags & METADATA_CHANGED:
            self.put(len(metadata.id), 2)
            append(&self.head, slice_of(metadata.id))
        if not flags & NO_METADATA:
            append(&self.head, slice_of(metadata.specs))
        self.put(count, 4)
        self.finish(request.version, request.stream, wire.RESULT, warnings is not None, data)

    cdef inline int put(self, uint64_t number, size_t size) except -1:
        put_big(extend(&self.head, size), number, size)
        return 0

    cdef int begin(self, bytes warnings) except -1:
        self.head.size = 0
        if self.trace_id is not None:
            append(&self.head, slice_of(self.trace_id))
        return 0 if warnings is None else append(&self.head, slice_of(warnings))

    cdef int finish(self, int version, int stream, int opcode, bint has_warnings, bytes tail) except -1:
        """The body is `head`, and then the tail."""
        cdef int flags = wire.WARNING if has_warnings else 0
        cdef size_t length = self.head.size + len(tail)
        if self.trace_id is not None:
            flags, self.trace_id = flags | wire.TRACING, None
        self.size += HEADER_BYTES + length
        if self.compression is not None and not self.is_segmented and length:
            tail = self.compression.compress(bytes_of(contents(&self.head)) + tail)
            flags, length, self.head.size = flags | wire.COMPRESSED, len(tail), 0
        if self.is_segmented and self.envelopes.size + HEADER_BYTES + length > SEGMENT_BYTES:
            self.seal()
        self.put_header(version, flags, stream, opcode, length)
        append(&self.envelopes, contents(&self.head))
        if self.is_segmented and HEADER_BYTES + length > SEGMENT_BYTES:
            self.split(tail)
        elif not self.is_segmented and len(tail) >= UNCOPIED_BYTES:
            self.seal()
            self.pieces.append(tail)
        else:
            append(&self.envelopes, slice_of(tail))
        if self.head.capacity > UNCOPIED_BYTES:
            release(&self.head)
        return 0

    cdef int put_header(self, int version, int flags, int stream, int opcode, size_t length) except -1:
        cdef size_t stream_bytes = 2 if version >= 3 else 1
        cdef uint8_t* out = extend(&self.envelopes, HEADER_BYTES - 2 + stream_bytes)
        out[0], out[1] = version | wire.REPLY_BIT, flags
        put_big(put_big(put_big(out + 2, stream, stream_bytes), opcode, 1), length, 4)
        return 0

    cdef int seal(self) except -1:
        """Move the `envelopes` to the `pieces`."""
        if self.envelopes.size and self.is_segmented:
            self.add_segment(contents(&self.envelopes), True)
        elif self.envelopes.size:
            self.pieces.append(bytes_of(contents(&self.envelopes)))
        self.envelopes.size = 0
        return 0

    cdef int split(self, bytes tail) except -1:
        """Send one envelope in several segments. `envelopes` holds all of it but the tail."""
        cdef Slice rest = slice_of(tail)
        cdef size_t topping = min(rest.size, <size_t>SEGMENT_BYTES - self.envelopes.size % SEGMENT_BYTES)
        append(&self.envelopes, slice_at(rest.data, topping))
        self.add_segments(contents(&self.envelopes))
        self.add_segments(slice_at(rest.data + topping, rest.size - topping))
        self.envelopes.size = 0
        return 0

    cdef int add_segments(self, Slice part) except -1:
        cdef size_t at
        for at in range(0, part.size, SEGMENT_BYTES):
            self.add_segment(slice_at(part.data + at, min(part.size - at, <size_t>SEGMENT_BYTES)), False)
        return 0

    cdef int add_segment(self, Slice plain, bint is_self_contained) except -1:
        cdef uint8_t framing[wire.LZ4_SEGMENT_HEADER_BYTES + wire.CRC24_BYTES]
        cdef size_t header_size = wire.PLAIN_SEGMENT_HEADER_BYTES
        cdef uint64_t header = is_self_contained
        cdef bytes payload = bytes_of(plain)
        if self.compression is not None:
            payload = self.compression.compress_block(payload)
            header_size, header = wire.LZ4_SEGMENT_HEADER_BYTES, header << wire.SIZE_BITS | plain.size
        put_little(framing, header << wire.SIZE_BITS | <size_t>len(payload), header_size)
        put_little(framing + header_size, crc24(framing, header_size), wire.CRC24_BYTES)
        self.pieces.append(bytes_of(slice_at(framing, header_size + wire.CRC24_BYTES)))
        self.pieces.append(payload)
        put_little(framing, crc32(payload, wire.CRC32_START), wire.CRC32_BYTES)
        self.pieces.append(bytes_of(slice_at(framing, wire.CRC32_BYTES)))
        return 0
