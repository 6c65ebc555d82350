"""The bytes of a change file. Integers are little-endian, and checksums are XXH3-64.

    file      block ... | entry of each block ... | trailer
    block     packed cells (hypercell/model/kernels/cell.pxd) in revision order: as they are if the entry has
              the same size twice, and otherwise as one LZ4 block, which is smaller
    entry     i64 last revision | u64 size | u64 size of its cells | u64 checksum of the block
    trailer   "HCCF" | u32 version | u64 checksum of the entries and of the two fields before this

The entries and the trailer are the *index*. The range's record in the catalog says where it starts. The trailer has
this layout in every version. The cells of one entry of the commit log are all in one block.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import Corrupt, require_version
from hypercell.model.limits import MAX_BATCH_BYTES, MIB
from hypercell_rangeserver.changes.kernels import blocks as codec

VERSION = 1
MAGIC = b"HCCF"
BLOCK_BYTES = MIB  # of cells; a block ends with the log entry that reaches this

_ENTRY = struct.Struct("<qQQQ")
_VERSION = struct.Struct("<4sI")
_CHECKSUM = struct.Struct("<Q")
_TRAILER_BYTES = _VERSION.size + _CHECKSUM.size


class Block(NamedTuple):
    offset: int
    last_revision: int
    size: int
    cell_bytes: int
    checksum: int


class Entries(NamedTuple):
    """The cells of whole log entries, which end at or before `last_revision`."""

    cells: list[bytes]
    last_revision: int

    @property
    def size(self) -> int:
        return sum(map(len, self.cells))

    def encoded(self, room: memoryview) -> Encoded:
        """`room` has their size, and the block goes at its start."""
        data = room[: codec.encode_into(self.cells, room)]
        return Encoded(data, self.last_revision, len(room), checksum(data))


class Encoded(NamedTuple):
    """A block that has no place in a file yet."""

    data: memoryview
    last_revision: int
    cell_bytes: int
    checksum: int

    def at(self, offset: int) -> Block:
        return Block(offset, self.last_revision, len(self.data), self.cell_bytes, self.checksum)

    def decoded(self) -> bytes:
        return codec.decode(self.data, self.cell_bytes)


def decode_block(path: str, block: Block, data: bytes) -> bytes:
    if len(data) != block.size or checksum(data) != block.checksum:
        raise damage(path, f"the block at byte {block.offset} fails its checksum")
    try:
        return codec.decode(data, block.cell_bytes)
    except ValueError as error:
        raise damage(path, f"the block at byte {block.offset} is not valid: {error}") from error


def encode_index(blocks: list[Block]) -> bytes:
    fields = b"".join(_ENTRY.pack(*block[1:]) for block in blocks) + _VERSION.pack(MAGIC, VERSION)
    return fields + _CHECKSUM.pack(checksum(fields))


def decode_index(path: str, data: bytes, index_offset: int) -> list[Block]:
    fields = data[: -_CHECKSUM.size]
    if len(data) < _TRAILER_BYTES or data[len(fields) :] != _CHECKSUM.pack(checksum(fields)):
        raise damage(path, "its index fails its checksum")
    magic, version = _VERSION.unpack(fields[-_VERSION.size :])
    require_version(f"the change file {path}", version, VERSION)
    entries, blocks, offset = fields[: -_VERSION.size], [], 0
    if magic != MAGIC or len(entries) % _ENTRY.size:
        raise damage(path, "its index is not valid")
    for entry in _ENTRY.iter_unpack(entries):
        blocks.append(Block(offset, *entry))
        offset += blocks[-1].size
    if offset != index_offset or any(not 0 < block.cell_bytes <= 2 * MAX_BATCH_BYTES for block in blocks):
        raise damage(path, "its index does not describe its blocks")
    return blocks


def damage(path: str, what: str) -> Corrupt:
    return Corrupt(f"the change file {path} is damaged: {what}")
