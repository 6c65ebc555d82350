"""From the bytes of one connection to its requests. cql_wire.pxd has the layout.

Bytes pass through three stages, and any of them may end anywhere:

    input     as received
    payload   in version 5, the contents of the current segment, checked and decompressed
    envelope  a header, and then a body. One that is too long is answered at once, and skipped as it comes.

The owner bounds the memory. It says how much may be decoded, and grants room before a large body grows.
"""

from libc.stdint cimport INT32_MAX, int8_t, int16_t, uint8_t, uint64_t
from libc.string cimport memcpy, memmove

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, release, reserve, slice_at, slice_of, slice_of_view, take_bytes, view_of,
)
from hypercell_cqlbroker.kernels cimport cql_wire as wire
from hypercell_cqlbroker.kernels.cql_request cimport Request
from hypercell_cqlbroker.kernels.cql_wire cimport HEADER_BYTES, crc24, load_big, load_little

from zlib import crc32

from hypercell.cql.errors import CqlError, InvalidRequest, ProtocolError
from hypercell.model import limits
from hypercell.rpc.frame_reader import next_claim
from hypercell.runtime import budget

cdef enum:
    REQUEST_OVERHEAD_BYTES = 384
    OLD_HEADER_BYTES = 8  # before version 3, a stream's number has one byte

cdef enum State:
    IN_HEADER
    IN_BODY
    EXPANDING  # a whole body waits for room to be decompressed
    SKIPPING
    FAILED

cdef size_t MAX_FRAME_BYTES = limits.MAX_FRAME_BYTES
cdef size_t FREE_BYTES = budget.FREE_BYTES


cdef class Decoder:
    cdef readonly size_t wanted_room, final_room
    cdef readonly bint is_blocked

    cdef object compression
    cdef int version  # 0 until `start`
    cdef Buffer input
    cdef size_t input_at
    cdef bytes payload
    cdef size_t payload_at
    cdef bint is_self_contained

    cdef State state
    cdef uint8_t header[HEADER_BYTES]
    cdef size_t header_size
    cdef size_t length  # of the body; while SKIPPING, of what is left of it
    cdef Buffer body
    cdef bytes compressed

    def __cinit__(self):
        self.payload = b""

    def __dealloc__(self):
        release(&self.input)
        release(&self.body)

    def start(self, int version, compression):
        """STARTUP has been accepted."""
        self.version, self.compression = version, compression

    def close(self):
        """Drop what it holds, and ignore all later input."""
        release(&self.input)
        release(&self.body)
        self.state, self.input_at, self.payload, self.payload_at = FAILED, 0, b"", 0
        self.compressed = None

    @property
    def is_empty(self):
        """Whether every byte that it was fed has become a request."""
        between_envelopes = self.state == IN_HEADER and not self.header_size
        return between_envelopes and self.input_at == self.input.size and self.payload_at == <size_t>len(self.payload)

    def feed(self, data):
        if self.state == FAILED:
            return
        if self.input_at:
            self.input.size -= self.input_at
            memmove(self.input.data, self.input.data + self.input_at, self.input.size)
            self.input_at = 0
        view = view_of(data)
        append(&self.input, slice_of_view(view))

    def decode(self, Py_ssize_t allowance, size_t room):
        """Return the next requests. Call it again until it returns none.

        It begins no envelope once the requests weigh `allowance`, and then `is_blocked`. A body may grow to `room`;
        if it needs more, `wanted_room` says how much for now, and `final_room` how much in the end. A STARTUP and a
        fatal error are the last of their list, and a request that was given room comes alone.
        """
        cdef list requests = []
        cdef Request request
        self.wanted_room, self.is_blocked = 0, False
        while self.state != FAILED:
            if allowance <= 0 and self.state == IN_HEADER:
                self.is_blocked = not self.is_empty
                break
            request = self.next_request(max(room, FREE_BYTES))
            if request is None:
                break
            requests.append(request)
            allowance -= request.weight
            if request.is_fatal:
                self.close()
            elif room or request.opcode == wire.STARTUP:
                break
        if self.input_at == self.input.size:  # an idle connection holds nothing
            release(&self.input)
            self.input_at = 0
        if self.payload_at == <size_t>len(self.payload):
            self.payload, self.payload_at = b"", 0
        return requests

    cdef Request next_request(self, size_t room):
        cdef Slice plain
        cdef size_t size
        cdef Request request = None
        while request is None:
            if self.state == EXPANDING:
                return self.expand(room)
            if self.state == IN_BODY and self.body.size >= room:
                self.wanted_room, self.final_room = next_claim(self.length, self.body.size), self.length
                return None
            try:
                plain = self.plain_bytes()
            except ProtocolError as error:
                return self.failure(error, self.version, 0)
            size = plain.size
            if not size:
                return None
            if self.state == IN_HEADER:
                request = self.read_header(&plain)
            elif self.state == IN_BODY:
                request = self.read_body(&plain, room)
            else:
                self.length -= take_up_to(&plain, self.length).size
                self.state = SKIPPING if self.length else IN_HEADER
            if self.version >= wire.SEGMENTED_VERSION:
                self.payload_at += size - plain.size
            else:
                self.input_at += size - plain.size
        return request

    cdef Slice plain_bytes(self) except *:
        """Return some of the bytes of envelopes that are at hand."""
        if self.version < wire.SEGMENTED_VERSION:
            return slice_at(self.input.data + self.input_at if self.input.size else NULL,
                            self.input.size - self.input_at)
        while self.payload_at == <size_t>len(self.payload):
            if self.is_self_contained and (self.state != IN_HEADER or self.header_size):
                raise ProtocolError("a self-contained segment ends in the middle of a message")
            self.is_self_contained = False
            if not self.read_segment():
                break
        cdef Slice payload = slice_of(self.payload)
        return slice_at(payload.data + self.payload_at, payload.size - self.payload_at)

    cdef bint read_segment(self) except -1:
        cdef bint has_lz4 = self.compression is not None
        cdef size_t header_size = wire.LZ4_SEGMENT_HEADER_BYTES if has_lz4 else wire.PLAIN_SEGMENT_HEADER_BYTES
        cdef size_t start = header_size + wire.CRC24_BYTES, received = self.input.size - self.input_at
        if received < start:
            return False
        cdef const uint8_t* segment = self.input.data + self.input_at
        if crc24(segment, header_size) != load_little(segment + header_size, wire.CRC24_BYTES):
            raise ProtocolError("the header of a segment does not match its checksum")
        cdef uint64_t header = load_little(segment, header_size)
        cdef size_t size = header & wire.MAX_PAYLOAD_BYTES
        cdef size_t plain_size = (header >> wire.SIZE_BITS) & wire.MAX_PAYLOAD_BYTES if has_lz4 else 0
        if received < start + size + wire.CRC32_BYTES:
            return False
        payload = bytes_of(slice_at(segment + start, size))
        if crc32(payload, wire.CRC32_START) != load_little(segment + start + size, wire.CRC32_BYTES):
            raise ProtocolError("the payload of a segment does not match its checksum")
        self.input_at += start + size + wire.CRC32_BYTES
        self.is_self_contained = (header >> (1 + has_lz4) * wire.SIZE_BITS) & 1
        self.payload = self.compression.decompress_block(payload, plain_size) if plain_size else payload
        self.payload_at = 0
        return True

    cdef Request read_header(self, Slice* plain):
        cdef Slice part = take_up_to(plain, HEADER_BYTES - self.header_size)
        memcpy(self.header + self.header_size, part.data, part.size)
        self.header_size += part.size
        cdef int version = self.header[0] & ~wire.REPLY_BIT
        if 1 <= version <= 2 and self.header_size >= OLD_HEADER_BYTES:
            return self.wrong_version(version, <int8_t>self.header[2])
        if self.header_size < HEADER_BYTES:
            return None
        self.header_size, self.length = 0, load_big(self.header + 5, 4)
        if version != self.version and (self.version or not wire.OLDEST_VERSION <= version <= wire.NEWEST_VERSION):
            return self.wrong_version(version, self.stream())
        if self.header[0] & wire.REPLY_BIT:
            return self.failure(ProtocolError("the message is marked as a reply"), version, self.stream())
        if self.length > INT32_MAX:
            return self.failure(ProtocolError("the message has a negative size"), version, self.stream())
        if not self.version and self.header[4] != wire.STARTUP and self.header[4] != wire.OPTIONS:
            cause = f"a connection begins with OPTIONS or STARTUP, not with the opcode {self.header[4]}"
            return self.failure(ProtocolError(cause), version, self.stream())
        if self.length > MAX_FRAME_BYTES:
            self.state = SKIPPING
            return self.refusal(too_long(self.length))
        if self.length <= min(plain.size, FREE_BYTES):
            return self.finish(bytes_of(take_up_to(plain, self.length)))
        self.state = IN_BODY
        return None

    cdef Request read_body(self, Slice* plain, size_t room):
        cdef size_t end = min(self.length, room)
        reserve(&self.body, end + 1)  # `append` wants a byte to spare
        append(&self.body, take_up_to(plain, end - self.body.size))
        return self.finish(take_bytes(&self.body)) if self.body.size == self.length else None

    cdef Request finish(self, bytes body):
        self.state = IN_HEADER
        if not (self.header[1] & wire.COMPRESSED and body) or self.version >= wire.SEGMENTED_VERSION:
            return self.request(body)
        if self.compression is None:
            return self.refusal(ProtocolError("the message is compressed, but STARTUP chose no compression"))
        self.state, self.compressed = EXPANDING, body
        return None

    cdef Request expand(self, size_t room):
        cdef size_t size
        try:
            size = self.compression.plain_size(self.compressed)
            if size > MAX_FRAME_BYTES:
                raise too_long(size)
            if size > room:
                self.wanted_room = self.final_room = size
                return None
            request = self.request(self.compression.decompress(self.compressed))
        except CqlError as error:
            request = self.refusal(error)
        self.state, self.compressed = IN_HEADER, None
        return request

    cdef inline int stream(self) noexcept:
        return <int16_t>load_big(self.header + 2, 2)

    cdef Request blank(self):
        cdef Request request = Request.__new__(Request)
        request.version, request.stream, request.opcode = self.header[0], self.stream(), self.header[4]
        request.is_traced = self.header[1] & wire.TRACING != 0
        request.weight = REQUEST_OVERHEAD_BYTES
        return request

    cdef Request request(self, bytes body):
        cdef Request request = self.blank()
        try:
            request.parse(body, self.header[1])
        except CqlError as error:
            return self.refusal(error)
        request.weight += len(body) if <size_t>len(body) <= FREE_BYTES else 0  # a larger one has room of its own
        return request

    cdef Request refusal(self, error):
        cdef Request request = self.blank()
        request.error = error.with_traceback(None)
        return request

    cdef Request failure(self, error, int version, int stream):
        cdef Request request = self.refusal(error)
        request.version, request.stream, request.is_fatal = version, stream, True
        return request

    cdef Request wrong_version(self, int version, int stream):
        """Drivers look for these words before they try another version. An older one is answered in its own."""
        if self.version:
            cause = f"the message has the protocol version {version}, but the connection has {self.version}"
            return self.failure(ProtocolError(cause), self.version, stream)
        cause = (f"Invalid or unsupported protocol version ({version});"
                 f" the lowest supported version is {wire.OLDEST_VERSION} and the greatest is {wire.NEWEST_VERSION}")
        is_older = 1 <= version < wire.OLDEST_VERSION
        return self.failure(ProtocolError(cause), version if is_older else wire.NEWEST_VERSION, stream)


cdef inline Slice take_up_to(Slice* rest, size_t size) noexcept:
    cdef Slice part = slice_at(rest.data, min(size, rest.size))
    rest.data += part.size
    rest.size -= part.size
    return part


cdef object too_long(size_t size):
    return InvalidRequest(f"the message has {size} bytes, and the limit is {MAX_FRAME_BYTES}")
