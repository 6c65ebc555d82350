"""The bytes of a cell store. It is an Arrow IPC file: `pyarrow.ipc.open_file` reads it as it is.

    "ARROW1" | schema | block | block | ... | end of stream | term pages | index | Arrow's footer | "ARROW1"

A block is a record batch with the columns of `arrow.SCHEMA`, in the order of kernels/cell.pxd. Arrow
finds blocks through its footer, and so never looks at what is ours. Term pages are the secondary
indexes (see kernels/terms.pyx): one sorted run of pages for each stretch of blocks. The index is

    "HCSTORE\\0" | u32 version | u64 size | u64 checksum | `Index`, in MessagePack, of that size

Integers are little-endian, and checksums are XXH3-64. Each block and each term page has its own,
which is tested before anything reads it. The index's covers all that follows it in the file, and is
seeded with the checksum of the 20 bytes before it, so it covers the version too. Every later version
must keep this header and its checksum, which is how a newer file is told from a damaged one.

The index also has the file's range tombstones (see engine/range_tombstones.py). A file with those may have no blocks.

Version 1 is the same, but it has no range tombstones, and its index's checksum has no seed.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import lt
from typing import NamedTuple

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import Corrupt, require_version
from hypercell.model.group_format import MAX_BLOOM_HASHES
from hypercell_rangeserver.engine.kernels.blockreader import Block, BlockIndex, block_sizes, decode_blocks, is_zstd
from hypercell_rangeserver.engine.kernels.hits import Hits
from hypercell_rangeserver.engine.kernels.terms import find_between, find_in_page
from hypercell_rangeserver.engine.store import arrow

VERSION = 2
MAGIC = b"HCSTORE\0"

_INDEX_HEADER = struct.Struct("<8sIQQ")
_SEEDING_FIELDS = struct.Struct("<8sIQ")  # those before the checksum
EXTENT = struct.Struct("<QQQQ")


class Extent(NamedTuple):
    """Where a block lies."""

    offset: int
    size: int
    checksum: int
    cell_bytes: int  # what its cells take when packed


class TermPage(Struct, array_like=True, frozen=True, gc=False):
    first: bytes
    last: bytes
    offset: int  # from `Index.terms_offset`
    size: int
    checksum: int


class Index(Struct, omit_defaults=True):
    extents: bytes  # one `EXTENT` for each block
    keys: bytes  # the last key and the Bloom filter of each block (see BlockIndex)
    bloom_probes: int
    bloom_by_family: bool
    cells: int
    least_timestamp: int
    greatest_timestamp: int
    terms_offset: int = 0
    term_pages: tuple[TermPage, ...] = ()
    term_counts: tuple[int, ...] = ()  # in a typed table's store: the postings of each term page
    deleted_rows: tuple[bytes, ...] = ()  # the first row and the stop row of each range tombstone, in order


def encode_tail(index: Index, arrow_footer: bytes) -> bytes:
    body = msgpack.encode(index)
    rest = body + arrow_footer
    return _INDEX_HEADER.pack(MAGIC, VERSION, len(body), _index_checksum(VERSION, len(body), rest)) + rest


def decode_tail(path: str, tail: bytes) -> Index:
    if len(tail) < _INDEX_HEADER.size or not tail.startswith(MAGIC):
        raise damage(path, "its index is missing")
    _, version, size, expected = _INDEX_HEADER.unpack_from(tail)
    rest = memoryview(tail)[_INDEX_HEADER.size :]
    if _index_checksum(version, size, rest) == expected:
        require_version(path, version, VERSION)
        with suppress(ValueError):
            return msgpack.decode(rest[:size], type=Index)
    raise damage(path, "its index fails its checksum")


def _index_checksum(version: int, size: int, rest: bytes | memoryview) -> int:
    return checksum(rest, seed=0 if version == 1 else checksum(_SEEDING_FIELDS.pack(MAGIC, version, size)))


def block_index(path: str, index: Index, index_offset: int) -> BlockIndex:
    """Parse the block index, and check that it cannot lead to a read outside the file."""
    try:
        blocks = BlockIndex(index.keys, index.bloom_probes, index.bloom_by_family)
    except (ValueError, OverflowError) as error:
        raise damage(path, f"its index is not valid: {error}") from error
    if len(index.extents) != blocks.count * EXTENT.size or index.bloom_probes > MAX_BLOOM_HASHES:
        raise damage(path, "its index contradicts itself")
    if len(index.term_counts) not in (0, len(index.term_pages)):
        raise damage(path, "its index contradicts itself")
    if len(edges := index.deleted_rows) % 2 or not all(map(lt, edges, edges[1:])):
        raise damage(path, "its range tombstones are out of order")
    pages = ((index.terms_offset + page.offset, page.size) for page in index.term_pages)
    if any(offset + size > index_offset for offset, size, _, _ in EXTENT.iter_unpack(index.extents)) or any(
        not 0 <= offset <= offset + size <= index_offset for offset, size in pages
    ):
        raise damage(path, "its index points outside it")
    return blocks


def decode_run(path: str, data: bytes | memoryview, extents: list[Extent]) -> list[Block]:
    """Decode neighbouring blocks, holding the GIL only for their checksums.

    Only the first is sure to be needed, so damage to a later one just ends the run before it.
    """
    view, sizes, at = memoryview(data), [], 0
    for _, size, expected, _ in extents:
        if at + size > len(view) or checksum(view[at : at + size]) != expected:
            break
        sizes.append(size)
        at += size
    if not sizes:
        raise damage(path, f"the block at byte {extents[0].offset} fails its checksum")
    blocks = decode_blocks(view, sizes)
    if not blocks and is_zstd(view):
        with suppress(ValueError):
            plain = arrow.recoded(view[:at], None)
            blocks = decode_blocks(plain, block_sizes(plain)[: len(sizes)])
    if not blocks:
        raise damage(path, f"the block at byte {extents[0].offset} is not valid")
    return blocks


def add_hits(path: str, data: bytes, page: TermPage, term: bytes, exact: bool, hits: Hits) -> None:
    with _term_page(path, data, page):
        find_in_page(data, term, exact, hits)


def add_hits_between(path: str, data: bytes, page: TermPage, low: bytes, high: bytes, hits: Hits) -> None:
    with _term_page(path, data, page):
        find_between(data, low, high, hits)


@contextmanager
def _term_page(path: str, data: bytes, page: TermPage) -> Iterator[None]:
    if checksum(data) != page.checksum:
        raise damage(path, "a page of a secondary index fails its checksum")
    try:
        yield
    except ValueError as error:
        raise damage(path, str(error)) from error


def damage(path: str, what: str) -> Corrupt:
    return Corrupt(f"the cell store {path} is damaged: {what}")
