"""Verifies every checksum of a cell store, bypassing the block cache and using little memory."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as checksum
from xxhash import xxh3_128

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.storage.interface import FileReader, Storage
from hypercell_idl.backup import VerifyStore
from hypercell_rangeserver.engine.store import arrow, format

READ_BYTES = 4 * MIB  # at a time, or one block if that is larger


class _Span(NamedTuple):
    offset: int
    end: int
    checksum: int
    kind: str


async def verify_store(storage: Storage, file: VerifyStore) -> str:
    """Return the digest of an intact file, or raise `Corrupt`."""
    try:
        with closing(await storage.open(file.path)) as reader:
            return await _verify(reader, file)
    except HypercellError as error:
        if error.code is Code.FILE_NOT_FOUND:
            raise format.damage(file.path, "it is missing") from None
        raise


async def _verify(reader: FileReader, file: VerifyStore) -> str:
    tail_size = file.size - file.index_offset
    tail = await reader.read(file.index_offset, tail_size + 1)
    if len(tail) != tail_size:
        raise format.damage(file.path, f"it is {'longer' if len(tail) > tail_size else 'shorter'} than it was written")
    index = format.decode_tail(file.path, tail)
    format.block_index(file.path, index, file.index_offset)
    digest, at = xxh3_128(), 0

    def test(data: bytes, start: int, spans: list[_Span]) -> None:
        for span in spans:
            if checksum(memoryview(data)[span.offset - start : span.end - start]) != span.checksum:
                raise format.damage(file.path, f"the {span.kind} at byte {span.offset} fails its checksum")
        if not start and not arrow.is_file_start(data[: spans[0].offset]):
            raise format.damage(file.path, "its Arrow header is bad; its cells are not in that, so COMPACT mends it")
        digest.update(data)

    for spans in _in_reads(sorted(_spans(index))):
        await asyncio.to_thread(test, await reader.read(at, spans[-1].end - at), at, spans)
        at = spans[-1].end
    digest.update(await reader.read(at, file.index_offset - at))
    digest.update(tail)
    return digest.hexdigest()


def _spans(index: format.Index) -> Iterator[_Span]:
    end = 0
    for offset, size, expected, _ in format.EXTENT.iter_unpack(index.extents):
        yield _Span(offset, end := offset + size, expected, "block")
    if end:
        yield _Span(end, end + len(arrow.END_OF_STREAM), checksum(arrow.END_OF_STREAM), "end of the blocks")
    for page in index.term_pages:
        offset = index.terms_offset + page.offset
        yield _Span(offset, offset + page.size, page.checksum, "page of a secondary index")


def _in_reads(spans: list[_Span]) -> Iterator[list[_Span]]:
    first = 0
    for count, span in enumerate(spans, 1):
        if count == len(spans) or span.end - spans[first].offset >= READ_BYTES:
            yield spans[first:count]
            first = count
