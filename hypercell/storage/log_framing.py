"""The frames of a commit log, by which a fence finds its end. Integers are little-endian, and checksums are XXH3-64.

A segment is a header, then records, and then possibly zeros that were written ahead of them:

    header   "HCLG" | u32 version | u32 segment | u32 previous segment | u64 its valid length | u64 checksum | u64 seed
    record   "HCLR" | u32 codec | u64 number | u64 synced | u64 body size | u64 body checksum | u64 checksum | body

Each `checksum` covers the fields before it. Up to there, the segment header is the same in every version: a reader
tests the checksum first, and would take any other header for a torn one.

The seed is the checksum of the segment's path, and seeds each record's `checksum`. So the bytes of another log or
segment, which a file system may show after a crash, pass neither for a header nor for a record.

Each header names the previous valid segment (0 for none) and its valid length, so the segments form a chain. A writer
that does not know whether an append worked abandons that segment, and sends the records again in a new one.

A record is one group commit, and numbers go up by one along the chain. `synced` is how much of its
segment was durable when it was written: proof that a flaw before there is damage, not a torn tail.
hypercell_rangeserver/log/format.py describes its body.

Version 1 has no seed, and no zeros after its records.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import require_version
from hypercell.storage.interface import segment_path

VERSION = 2
SEGMENT_MAGIC = b"HCLG"
RECORD_MAGIC = b"HCLR"

_SEGMENT = struct.Struct("<4sIIIQ")
_RECORD = struct.Struct("<4sIQQQQ")
_U64 = struct.Struct("<Q")
SEGMENT_HEADER_BYTES = _SEGMENT.size + 2 * _U64.size
RECORD_HEADER_BYTES = _RECORD.size + _U64.size


class Link(NamedTuple):
    segment: int
    length: int


class SegmentHeader(NamedTuple):
    version: int
    previous: Link


class RecordHeader(NamedTuple):
    codec: int
    number: int
    synced: int
    size: int
    body_checksum: int


class Framing:
    """Writes and reads the headers of one segment."""

    def __init__(self, log: str, segment: int, version: int = VERSION) -> None:
        self._path = segment_path(log, segment)
        self._segment = segment
        self._seed = checksum(self._path.encode()) if version > 1 else 0
        self.first_record = SEGMENT_HEADER_BYTES if version > 1 else SEGMENT_HEADER_BYTES - _U64.size

    def segment_header(self, previous: Link) -> bytes:
        return _sealed(_SEGMENT.pack(SEGMENT_MAGIC, VERSION, self._segment, *previous), 0) + _U64.pack(self._seed)

    def record_header(self, number: int, synced: int, codec: int, body: bytes) -> bytes:
        return _sealed(_RECORD.pack(RECORD_MAGIC, codec, number, synced, len(body), checksum(body)), self._seed)

    def read_segment_header(self, data: bytes) -> SegmentHeader | None:
        """Return None if it is not whole, or is another segment's. It may be of any version that we can read."""
        fields = _unsealed(data, 0, _SEGMENT, SEGMENT_MAGIC, 0)
        if fields is None:
            return None
        version, number, previous, length = fields
        require_version(self._path, version, VERSION)
        if version > 1 and not data.startswith(_U64.pack(self._seed), SEGMENT_HEADER_BYTES - _U64.size):
            return None
        return SegmentHeader(version, Link(previous, length)) if previous < number == self._segment else None

    def read_record_header(self, data: bytes, at: int) -> RecordHeader | None:
        fields = _unsealed(data, at, _RECORD, RECORD_MAGIC, self._seed)
        return RecordHeader(*fields) if fields else None

    def record_headers(self, data: bytes, at: int) -> Iterator[tuple[int, RecordHeader]]:
        """Yield each valid one from `at` on, with its offset, and pass over any flaws between them."""
        while (at := data.find(RECORD_MAGIC, at)) >= 0:
            if header := self.read_record_header(data, at):
                yield at, header
            at += RECORD_HEADER_BYTES + header.size if header else 1  # skip the body: a value may hold a copy of a log

    def end_of(self, data: bytes) -> int:
        """Return where a segment ends: after its last valid record.

        The header of a torn record counts, since it tells how much was synced. A segment whose own header is bad, or
        of another version, is left whole for the replay to judge.
        """
        if data[4:8] != VERSION.to_bytes(4, "little") or not self.read_segment_header(data):
            return len(data)
        for at, header in deque(self.record_headers(data, self.first_record), maxlen=1):
            return at + RECORD_HEADER_BYTES + (0 if body_of(data, at, header) is None else header.size)
        return self.first_record


def body_of(data: bytes, at: int, header: RecordHeader) -> memoryview | None:
    """Return the body of the record at `at`, or None if it is torn."""
    body = memoryview(data)[at + RECORD_HEADER_BYTES :][: header.size]
    return body if len(body) == header.size and checksum(body) == header.body_checksum else None


def _sealed(fields: bytes, seed: int) -> bytes:
    return fields + _U64.pack(checksum(fields, seed))


def _unsealed(data: bytes, at: int, layout: struct.Struct, magic: bytes, seed: int) -> tuple[int, ...] | None:
    fields = data[at : at + layout.size]
    if len(fields) < layout.size or not fields.startswith(magic) or not data.startswith(_sealed(fields, seed), at):
        return None
    return layout.unpack(fields)[1:]
