"""The object that one log append puts. Integers are little-endian.

    "HCLP" | u32 version | u32 count | count * (u64 offset | u64 end) | u64 XXH3-64 of all before | bytes

The index lists the *pieces* that make up the whole segment so far, in order. A piece runs from the
end of the one before it to its own `end`, and lies in the object of the append that began at
`offset`. The last piece is this object's. The bytes need no checksum here: log records carry theirs.

Listing and fetching each small append would make a replay take minutes. The index avoids the listing. To reduce the
fetches, some objects repeat the bytes of earlier ones and replace their pieces: every 16th append repeats 15, every
256th repeats 255, and so on, until a piece is large.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import Corrupt, require_version
from hypercell.model.limits import KIB

VERSION = 1
MAGIC = b"HCLP"
FAN_IN = 16
LARGE_PIECE_BYTES = 512 * KIB  # also the most that an append repeats, and that a writer keeps

_START = struct.Struct("<4sII")
_PIECE = struct.Struct("<QQ")
_CHECKSUM = struct.Struct("<Q")


class Piece(NamedTuple):
    offset: int
    end: int


def header_size(count: int) -> int:
    """The object that holds a segment's nth piece has n index entries, since earlier pieces are replaced last."""
    return _START.size + count * _PIECE.size + _CHECKSUM.size


def length_of(pieces: list[Piece]) -> int:
    return pieces[-1].end if pieces else 0


def read_count(key: str, start: bytes) -> int:
    if len(start) < _START.size or not start.startswith(MAGIC):
        raise Corrupt(f"{key} is not a piece of a commit log")
    _, version, count = _START.unpack_from(start)
    require_version(key, version, VERSION)
    return int(count)


def read_index(key: str, header: bytes) -> list[Piece]:
    end = header_size(read_count(key, header)) - _CHECKSUM.size
    if header[end : end + _CHECKSUM.size] != _CHECKSUM.pack(checksum(header[:end])):
        raise Corrupt(f"{key} is damaged: its index fails its checksum")
    return [Piece(*fields) for fields in _PIECE.iter_unpack(header[_START.size : end])]


class PieceWriter:
    """Makes the objects of one segment. It must be dropped if one of them may not have been stored."""

    def __init__(self, segment: int, pieces: list[Piece]) -> None:
        self.segment = segment
        self.appends = 0
        self._pieces = pieces
        self._settled = len(pieces)  # the pieces that will never be replaced
        self._small = bytearray()  # the bytes of the others
        self._small_appends = 0

    @property
    def length(self) -> int:
        return length_of(self._pieces)

    def add(self, data: memoryview) -> bytes:
        piece = Piece(self.length, self.length + len(data))
        self.appends += 1
        self._small_appends += 1
        is_large = len(self._small) + len(data) >= LARGE_PIECE_BYTES
        del self._pieces[self._settled if is_large else len(self._pieces) - _replaced_by(self._small_appends) :]
        repeated = self._small[len(self._small) - (piece.offset - self.length) :]
        self._pieces.append(piece)
        if is_large:
            self._settled, self._small, self._small_appends = len(self._pieces), bytearray(), 0
        else:
            self._small += data
        index = _START.pack(MAGIC, VERSION, len(self._pieces)) + b"".join(_PIECE.pack(*each) for each in self._pieces)
        return b"".join((index, _CHECKSUM.pack(checksum(index)), repeated, data))


def _replaced_by(number: int) -> int:
    """Return how many pieces the append with this number replaces. It works like the carry of a counter."""
    return 0 if number % FAN_IN else FAN_IN - 1 + _replaced_by(number // FAN_IN)
