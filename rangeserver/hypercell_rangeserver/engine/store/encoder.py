"""Turns blocks into the bytes of a cell store. It never touches storage, so it can run on any thread."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from tempfile import SpooledTemporaryFile

from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import Code, HypercellError
from hypercell.model.group_format import BloomMode, GroupFormat
from hypercell.model.limits import MIB
from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import block_sizes
from hypercell_rangeserver.engine.kernels.row_terms import RowTerms, StoreTerms
from hypercell_rangeserver.engine.kernels.terms import Terms
from hypercell_rangeserver.engine.store import arrow
from hypercell_rangeserver.engine.store.format import EXTENT, Index, TermPage, encode_tail

TERM_RUN_BYTES = 24 * MIB  # of terms in memory; then they are sorted into pages, and a new run begins
PIECE_BYTES = 4 * MIB
SPOOL_BYTES = 8 * MIB  # term pages come after the last block; past this, they wait in a temporary file


class StoreEncoder:
    """Cells go into `builder`. Call `collect` now and then and at the end, and `take` the bytes as they come."""

    def __init__(self, format: GroupFormat, indexes: Collection[tuple[int, int]] | RowTerms) -> None:
        self._terms = StoreTerms(indexes) if isinstance(indexes, RowTerms) else Terms(indexes)
        self._term_counts: list[int] = []
        self._term_pages: list[TermPage] = []
        self._spool = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 - until `close`
        self._probes = 0 if format.bloom is BloomMode.NONE else format.bloom_hashes
        self._by_family = format.bloom is BloomMode.ROWS_AND_FAMILIES
        self._zstd, self._level = format.codec == "zstd", format.level
        model = arrow.model_block(None if self._zstd else format.codec)
        self.builder = BlockBuilder(
            model, format.block_size, format.bloom_bits_per_item, self._probes, self._by_family, self._terms
        )
        self.size = self.index_offset = 0
        self.ready_bytes = 0
        self._ready: list[bytes | memoryview] = []
        self._extents, self._keys, self._footer_entries = bytearray(), bytearray(), bytearray()

    def collect(self) -> None:
        """Add the builder's finished blocks to the file."""
        built, keys, cell_bytes = self.builder.take()
        if not built:
            return
        if not self.size:
            self._add(arrow.FILE_START)
        data, at = arrow.recoded(built, "zstd", self._level) if self._zstd else memoryview(built), 0
        for size, packed_size in zip(block_sizes(data), cell_bytes, strict=True):
            block = data[at : at + size]
            self._extents += EXTENT.pack(self.size + at, size, checksum(block), packed_size)
            self._footer_entries += arrow.footer_entry(self.size + at, block)
            at += size
        self._keys += keys
        self._add(data if self._zstd else built)
        if self._terms.memory > TERM_RUN_BYTES:
            self._end_run_of_terms()

    def finish(self, deleted_rows: Sequence[bytes] = ()) -> Iterator[bytes]:
        """Yield the rest of the file, in pieces."""
        self._end_run_of_terms()
        self._add(arrow.END_OF_STREAM if self.size else arrow.FILE_START + arrow.END_OF_STREAM)
        terms_offset = self.size if self._term_pages else 0
        self._spool.seek(0)
        while pages := self._spool.read(SPOOL_BYTES):
            self._add(pages)
            yield from self.take()
        self.index_offset = self.size
        bloom, times = (self._probes, self._by_family), (self.builder.least_timestamp, self.builder.greatest_timestamp)
        terms = terms_offset, tuple(self._term_pages)
        index = Index(bytes(self._extents), bytes(self._keys), *bloom, self.builder.cells, *times, *terms)
        if isinstance(self._terms, StoreTerms):
            index.term_counts = tuple(self._term_counts)
        index.deleted_rows = tuple(deleted_rows)
        self._add(encode_tail(index, arrow.file_end(bytes(self._footer_entries))))
        yield from self.take()

    def close(self) -> None:
        self._spool.close()

    def _end_run_of_terms(self) -> None:
        try:
            for first, last, page, count in self._terms.take_pages():
                self._term_pages.append(TermPage(first, last, self._spool.tell(), len(page), checksum(page)))
                self._term_counts.append(count)
                self._spool.write(page)
        except OSError as error:
            raise HypercellError(Code.STORAGE_FAILED, f"no temporary file for an index: {error}") from error

    def take(self) -> Iterator[bytes]:
        """Yield the bytes that are ready, in pieces, so that a huge block is never copied whole."""
        ready, size, self._ready, self.ready_bytes = self._ready, self.ready_bytes, [], 0
        if size <= PIECE_BYTES:
            yield b"".join(ready)
            return
        for data in ready:
            for at in range(0, len(data), PIECE_BYTES):
                yield bytes(data[at : at + PIECE_BYTES])

    def _add(self, data: bytes | memoryview) -> None:
        self._ready.append(data)
        self.ready_bytes += len(data)
        self.size += len(data)
