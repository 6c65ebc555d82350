"""The bytes of a commit log. Integers are little-endian, and checksums are XXH3-64.

A segment is a header, then records:

    header   "HCLG" | u32 version | u32 segment | u32 previous segment | u64 its valid length | u64 checksum
    record   "HCLR" | u32 codec | u64 number | u64 synced | u64 body size | u64 body checksum | u64 checksum | body

Each last checksum covers the fields before it. The segment header has this layout and checksum in every
version: a reader tests the checksum first, and would take any other header for a torn one.

Each header names the previous valid segment (0 for none) and its valid length, so the segments form a chain. A writer
that does not know whether an append worked abandons that segment, and sends the records again in a new one.

A record is one group commit, and numbers go up by one along the chain. `synced` is how much of its
segment was durable when it was written: proof that a flaw before there is damage, not a torn tail.
The body is a MessagePack array of entries, as it is (codec 0) or in a Zstandard frame (codec 1).

Version 1 is the same, but no entry of it is a range delete (hypercell/model/range_deletes.py).
"""

from __future__ import annotations

import struct
from typing import NamedTuple

import zstandard
from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import require_version
from hypercell.storage.interface import MAX_FINAL_ZEROS

VERSION = 2
SEGMENT_MAGIC = b"HCLG"
RECORD_MAGIC = b"HCLR"
PLAIN, ZSTD = 0, 1
MAX_ZSTD_RATIO = 2**15  # a block holds at most 128 KiB, and takes at least 4 bytes

_SEGMENT = struct.Struct("<4sIIIQ")
_RECORD = struct.Struct("<4sIQQQQ")
_CHECKSUM = struct.Struct("<Q")
_LIKE_PADDING = bytes(MAX_FINAL_ZEROS + 1)
_LONG_ZERO = b"\xcc\x00"  # MessagePack's 0 as a uint8
SEGMENT_HEADER_BYTES = _SEGMENT.size + _CHECKSUM.size
RECORD_HEADER_BYTES = _RECORD.size + _CHECKSUM.size


class Entry(Struct, array_like=True, gc=False):
    """One batch for one range."""

    range: str
    writer: int
    number: int
    first_sent: int
    last_revision: int
    cells: bytes  # packed and stamped
    answer: int | None = None  # of a check-and-put or an increment. It must stay last: see `plain_body`.


class Link(NamedTuple):
    segment: int
    length: int


class Body(NamedTuple):
    codec: int
    data: bytes


class RecordHeader(NamedTuple):
    codec: int
    number: int
    synced: int
    size: int
    body_checksum: int


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Entry]).decode


def segment_header(segment: int, previous: Link) -> bytes:
    return _sealed(_SEGMENT.pack(SEGMENT_MAGIC, VERSION, segment, *previous))


def read_segment_header(path: str, segment: int, data: bytes) -> Link | None:
    """Return the link to the previous segment, or None if the header is not whole."""
    fields = _unsealed(data, 0, _SEGMENT, SEGMENT_MAGIC)
    if fields is None:
        return None
    version, number, previous, length = fields
    require_version(path, version, VERSION)
    return Link(previous, length) if previous < number == segment else None


def plain_body(entries: list[Entry]) -> Body:
    """Storage would take many final zeros for padding. Only an answer of 0 can give those, after cells that end so."""
    data = _encode(entries)
    return Body(PLAIN, data[:-1] + _LONG_ZERO if data.endswith(_LIKE_PADDING) else data)


def compressed(body: Body) -> Body:
    return Body(ZSTD, zstandard.compress(body.data, 1))


def record_header(number: int, synced: int, body: Body) -> bytes:
    return _sealed(_RECORD.pack(RECORD_MAGIC, body.codec, number, synced, len(body.data), checksum(body.data)))


def read_record_header(data: bytes, at: int) -> RecordHeader | None:
    fields = _unsealed(data, at, _RECORD, RECORD_MAGIC)
    return RecordHeader(*fields) if fields else None


def read_body(data: bytes, at: int, header: RecordHeader) -> list[Entry] | None:
    """Return the entries of the body at `at`, or None if it is torn. Raise ValueError if it cannot be decoded."""
    body = memoryview(data)[at : at + header.size]
    if len(body) < header.size or checksum(body) != header.body_checksum:
        return None
    return _decode(_decompressed(body) if header.codec == ZSTD else body)


def _decompressed(frame: memoryview) -> bytes:
    try:
        if zstandard.frame_content_size(frame) > len(frame) * MAX_ZSTD_RATIO:  # which would be allocated at once
            raise ValueError("its frame claims more than it could hold")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error


def _sealed(fields: bytes) -> bytes:
    return fields + _CHECKSUM.pack(checksum(fields))


def _unsealed(data: bytes, at: int, layout: struct.Struct, magic: bytes) -> tuple[int, ...] | None:
    fields = data[at : at + layout.size]
    if not fields.startswith(magic) or data[at : at + layout.size + _CHECKSUM.size] != _sealed(fields):
        return None
    return layout.unpack(fields)[1:] if len(fields) == layout.size else None
