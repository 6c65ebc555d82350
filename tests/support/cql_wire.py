"""A client's side of Cassandra's protocol, in plain Python, for what no driver would send or show."""

import asyncio
import contextlib
import io
import struct
from typing import NamedTuple

import lz4.block
import snappy
from cassandra import protocol
from cassandra.segment import SegmentCodec

from hypercell.cql.values import UNSET
from hypercell.rpc.address import split_address
from tests.cql.oracle import ERRORS

ERROR, STARTUP, READY, OPTIONS, SUPPORTED, QUERY, RESULT, PREPARE, EXECUTE, REGISTER = 0, 1, 2, 5, 6, 7, 8, 9, 10, 11
EVENT, BATCH, AUTH_RESPONSE = 12, 13, 15
COMPRESSED, TRACING, CUSTOM_PAYLOAD, WARNING = 1, 2, 4, 8
LOGGED, UNLOGGED, COUNTER = range(3)
DIALECTS = [(4, ""), (4, "lz4"), (4, "snappy"), (5, ""), (5, "lz4")]
HEADER = struct.Struct(">BBhBi")
MAX_PAYLOAD_BYTES = 2**17 - 1


def short(number):
    return number.to_bytes(2)


def string(text):
    data = text.encode() if isinstance(text, str) else text
    return short(len(data)) + data


def value(data):
    if data is None or data is UNSET:
        return (-1 if data is None else -2).to_bytes(4, signed=True)
    data = data.encode() if isinstance(data, str) else data
    return len(data).to_bytes(4) + data


def value_list(values):
    items = [string(name) + value(each) for name, each in values.items()] if isinstance(values, dict) else None
    return short(len(values)) + b"".join(items or map(value, values))


def lz4_compress(data):
    return len(data).to_bytes(4) + lz4.block.compress(data, store_size=False)


def lz4_decompress(data):
    return lz4.block.decompress(data[4:], uncompressed_size=int.from_bytes(data[:4]))


CODECS = {"": (None, None), "lz4": (lz4_compress, lz4_decompress), "snappy": (snappy.compress, snappy.decompress)}


class Prepared(NamedTuple):
    id: bytes
    metadata_id: bytes = b""


class Reply(NamedTuple):
    version: int
    flags: int
    stream: int
    opcode: int
    body: bytes
    warnings: list

    @property
    def error(self):
        """Our class for it, or None."""
        return ERRORS[int.from_bytes(self.body[:4])] if self.opcode == ERROR else None

    @property
    def cause(self):
        return self.body[6 : 6 + int.from_bytes(self.body[4:6])].decode() if self.error else ""

    @property
    def rows_flags(self):
        assert self.body[:4] == (2).to_bytes(4), self
        return int.from_bytes(self.body[4:8])

    def decoded(self, columns=None):
        """As the Python driver reads it. `columns` stands in for metadata that was skipped."""
        kinds = (protocol.ErrorMessage, protocol.SupportedMessage, protocol.ResultMessage, protocol.EventMessage)
        [kind] = (kind for kind in kinds if kind.opcode == self.opcode)
        return kind.recv_body(io.BytesIO(self.body), self.version, {}, columns, None)

    @property
    def rows(self):
        assert not self.error, self.cause
        return self.decoded().parsed_rows


class Dialect:
    """Makes and reads the bytes of one connection. Each method for a request returns its opcode and its body."""

    def __init__(self, version=4, compression=""):
        self.version, self.compression = version, compression
        self._compress, self._decompress = CODECS[compression]
        self._segments = SegmentCodec(self._compress, self._decompress)
        self._received, self._plain = bytearray(), bytearray()
        self._has_started = False

    def startup(self, **options):
        options = {"CQL_VERSION": "3.0.0", "COMPRESSION": self.compression, **options}
        pairs = [string(name) + string(given) for name, given in options.items() if given]
        return STARTUP, short(len(pairs)) + b"".join(pairs)

    def register(self, *events):
        return REGISTER, short(len(events)) + b"".join(map(string, events))

    def query(self, text, values=(), **options):
        return QUERY, value(text) + self.options(values, **options)

    def prepare(self, text, keyspace=None):
        options = (1).to_bytes(4) + string(keyspace) if keyspace else bytes(4)
        return PREPARE, value(text) + (options if self.version >= 5 else b"")

    def execute(self, prepared, values=(), **options):
        metadata_id = string(prepared.metadata_id) if self.version >= 5 else b""
        return EXECUTE, string(prepared.id) + metadata_id + self.options(values, **options)

    def batch(self, statements, kind=LOGGED, **options):
        parts = [
            (b"\1" + string(each.id) if isinstance(each, Prepared) else b"\0" + value(each)) + value_list(values)
            for each, values in statements
        ]
        return BATCH, bytes([kind]) + short(len(parts)) + b"".join(parts) + self.options(**options)

    def options(self, values=(), consistency=1, skip_metadata=False, **given):
        fields = [
            (0x04, "page_size", struct.Struct(">i").pack),
            (0x08, "paging_state", value),
            (0x10, "serial_consistency", short),
            (0x20, "timestamp", struct.Struct(">q").pack),
            (0x80, "keyspace", string),
            (0x100, "now", struct.Struct(">I").pack),
        ]
        assert given.keys() <= {name for _, name, _ in fields}
        present = {flag: pack(given[name]) for flag, name, pack in fields if given.get(name) is not None}
        flags = sum(present) | bool(values) | 0x02 * skip_metadata | 0x40 * isinstance(values, dict)
        head = short(consistency) + flags.to_bytes(4 if self.version >= 5 else 1)
        return head + (value_list(values) if values else b"") + b"".join(present.values())

    def envelope(self, request, stream=0, flags=0):
        opcode, body = request
        if self.version < 5 and self.compression and opcode != STARTUP and body:
            body, flags = self._compress(body), flags | COMPRESSED
        return HEADER.pack(self.version, flags, stream, opcode, len(body)) + body

    def framed(self, envelopes):
        """Return what to send for envelopes that follow STARTUP."""
        if self.version < 5:
            return b"".join(envelopes)
        out, gathered = io.BytesIO(), b""
        for envelope in [*envelopes, None]:
            if gathered and (envelope is None or len(gathered + envelope) > MAX_PAYLOAD_BYTES):
                self._segments.encode(out, gathered)
                gathered = b""
            gathered += envelope or b""
        return out.getvalue()

    def replies(self, data):
        """Return those that these bytes complete."""
        self._received += data
        replies = []
        while True:
            while reply := self._next_reply():
                replies.append(reply)
            if not self._unwrap():
                return replies

    def _unwrap(self):
        received = self._received
        if not self._has_started:  # one envelope at a time, since segments may follow it
            size = HEADER.size + int.from_bytes(received[5:9])
        elif self.version < 5:
            size = len(received)
        elif len(received) >= (start := self._segments.header_length_with_crc):
            header = self._segments.decode_header(io.BytesIO(received[:start]))
            size = start + header.payload_length + 4
        else:
            return False
        if not 0 < size <= len(received):
            return False
        if self._has_started and self.version >= 5:
            self._plain += self._segments.decode(io.BytesIO(received[start:size]), header).payload
        else:
            self._plain += received[:size]
        del received[:size]
        return True

    def _next_reply(self):
        if len(self._plain) < HEADER.size:
            return None
        version, flags, stream, opcode, size = HEADER.unpack_from(self._plain)
        if len(self._plain) < HEADER.size + size:
            return None
        body = bytes(self._plain[HEADER.size : HEADER.size + size])
        del self._plain[: HEADER.size + size]
        assert version & 0x80
        self._has_started |= opcode == READY
        rest = io.BytesIO(self._decompress(body) if flags & COMPRESSED else body)
        warnings = protocol.read_stringlist(rest) if flags & WARNING else []
        return Reply(version & 0x7F, flags, stream, opcode, rest.read(), warnings)


class WireClient(Dialect):
    """`call` sends requests together, and returns their replies in the same order."""

    def __init__(self, reader, writer, *dialect):
        super().__init__(*dialect)
        self.reader, self.writer = reader, writer
        self.events = []

    async def receive(self):
        """Return at least one reply or event, or none if the server has closed the connection."""
        while data := await self.reader.read(2**20):
            if replies := self.replies(data):
                self.events += (reply.decoded().event_args for reply in replies if reply.opcode == EVENT)
                return replies
        return []

    def send(self, requests, flags=0):
        envelopes = [self.envelope(request, stream, flags) for stream, request in enumerate(requests)]
        self.writer.write(self.framed(envelopes) if self._has_started else b"".join(envelopes))

    async def collect(self, count):
        by_stream = {}
        while len(by_stream) < count:
            if not (replies := await self.receive()):
                raise ConnectionError("the server closed the connection")
            by_stream |= {reply.stream: reply for reply in replies if reply.opcode != EVENT}
        return [by_stream[stream] for stream in range(count)]

    async def call(self, requests, flags=0):
        self.send(requests, flags)
        return await self.collect(len(requests))

    async def ask(self, request, flags=0):
        return (await self.call([request], flags))[0]

    async def run(self, text, values=(), **options):
        """It must succeed."""
        reply = await self.ask(self.query(text, values, **options))
        assert not reply.error, f"{text[:200]}: {reply.cause}"
        return reply

    async def select(self, text, values=(), **options):
        return (await self.run(text, values, **options)).rows

    async def prepared(self, text, keyspace=None):
        reply = await self.ask(self.prepare(text, keyspace))
        assert not reply.error, f"{text[:200]}: {reply.cause}"
        result = reply.decoded()
        return Prepared(result.query_id, result.result_metadata_id or b"")

    async def next_events(self, count):
        while len(self.events) < count:
            assert await self.receive(), "the server closed the connection"
        taken, self.events = self.events[:count], self.events[count:]
        return taken


@contextlib.asynccontextmanager
async def connected(address, version=4, compression="", *, start=True, **tls):
    client = WireClient(*await asyncio.open_connection(*split_address(address), **tls), version, compression)
    try:
        if start:
            assert (await client.ask(client.startup())).opcode == READY
        yield client
    finally:
        client.writer.transport.abort()
