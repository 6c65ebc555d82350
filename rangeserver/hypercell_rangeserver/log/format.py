"""The body of a commit log's record. hypercell/storage/log_framing.py has the frames around it, and the version.

A body is a MessagePack array of entries, as it is (codec 0) or in a Zstandard frame (codec 1).
In version 1, no entry is a range delete (hypercell/model/range_deletes.py).
"""

from __future__ import annotations

from typing import NamedTuple

import zstandard
from msgspec import Struct, msgpack

PLAIN, ZSTD = 0, 1
MAX_ZSTD_RATIO = 2**15  # a block holds at most 128 KiB, and takes at least 4 bytes


class Entry(Struct, array_like=True, gc=False):
    """One batch for one range."""

    range: str
    writer: int
    number: int
    first_sent: int
    last_revision: int
    cells: bytes  # packed and stamped
    answer: int | None = None  # of a check-and-put or an increment


class Body(NamedTuple):
    codec: int
    data: bytes


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Entry]).decode


def plain_body(entries: list[Entry]) -> Body:
    return Body(PLAIN, _encode(entries))


def compressed(body: Body) -> Body:
    return Body(ZSTD, zstandard.compress(body.data, 1))


def read_body(codec: int, body: memoryview) -> list[Entry]:
    """Raise ValueError if it cannot be decoded."""
    return _decode(_decompressed(body) if codec == ZSTD else body)


def _decompressed(frame: memoryview) -> bytes:
    try:
        if zstandard.frame_content_size(frame) > len(frame) * MAX_ZSTD_RATIO:  # which would be allocated at once
            raise ValueError("its frame claims more than it could hold")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
