"""The algorithms that STARTUP may choose. What cannot be decompressed is a `ProtocolError`."""

from __future__ import annotations

from typing import Protocol

import cramjam
import lz4.block

from hypercell.cql.errors import ProtocolError

MAX_EXPANSION = 255  # neither algorithm shortens anything by more, so a size that claims more is not given room


class Compression(Protocol):
    """For the bodies of version 4. Each says how large it is when plain."""

    def compress(self, plain: bytes) -> bytes: ...

    def plain_size(self, body: bytes) -> int: ...

    def decompress(self, body: bytes) -> bytes: ...


class Lz4:
    """It also compresses the segments of version 5, which are bare blocks."""

    def compress(self, plain: bytes) -> bytes:
        return len(plain).to_bytes(4) + self.compress_block(plain)

    def plain_size(self, body: bytes) -> int:
        return _believable(int.from_bytes(body[:4]), body)

    def decompress(self, body: bytes) -> bytes:
        return self.decompress_block(memoryview(body)[4:], self.plain_size(body))

    def compress_block(self, plain: bytes) -> bytes:
        block: bytes = lz4.block.compress(plain, store_size=False)
        return block

    def decompress_block(self, block: bytes | memoryview, size: int) -> bytes:
        try:
            plain: bytes = lz4.block.decompress(block, uncompressed_size=size)
        except lz4.block.LZ4BlockError:
            raise ProtocolError(f"the message is not an LZ4 block of {size} bytes") from None
        if len(plain) != size:
            raise ProtocolError(f"an LZ4 block holds {len(plain)} bytes, but is said to hold {size}")
        return plain


class Snappy:
    def compress(self, plain: bytes) -> bytes:
        return bytes(cramjam.snappy.compress_raw(plain))

    def plain_size(self, body: bytes) -> int:
        try:
            return _believable(cramjam.snappy.decompress_raw_len(body), body)
        except cramjam.DecompressionError as error:
            raise ProtocolError(f"the message is not a Snappy block: {error}") from None

    def decompress(self, body: bytes) -> bytes:
        try:
            return bytes(cramjam.snappy.decompress_raw(body))
        except cramjam.DecompressionError as error:
            raise ProtocolError(f"the message is not a Snappy block: {error}") from None


def _believable(size: int, body: bytes) -> int:
    if size > MAX_EXPANSION * len(body):
        raise ProtocolError(f"a compressed message of {len(body)} bytes cannot hold {size}, as it says it does")
    return size


COMPRESSIONS: dict[int, dict[str, Compression]] = {4: {"lz4": Lz4(), "snappy": Snappy()}, 5: {"lz4": Lz4()}}
