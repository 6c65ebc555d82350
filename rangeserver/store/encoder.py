"""Turns blocks into the bytes of a cell store. It never touches storage, so it can run on any thread."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

import pyarrow as pa
from xxhash import xxh3_64_intdigest as checksum

from hypercell.errors import Code, HypercellError
from hypercell.group_format import BloomMode, GroupFormat
from hypercell.kernels.blockbuilder import BlockBuilder
from hypercell.kernels.terms import Terms
from hypercell.limits import KIB, MIB
from rangeserver.store.format import (
    END_OF_STREAM_BYTES,
    EXTENT,
    FIRST_BLOCK_OFFSET,
    SCHEMA,
    Index,
    TermPage,
    encode_tail,
)

SINK_BUFFER_BYTES = 256 * KIB  # Arrow writes each buffer apart, and each call into Python takes the GIL
TERM_RUN_BYTES = 24 * MIB  # of terms in memory; then they are sorted into pages, and a new run begins
SPOOL_BYTES = 8 * MIB  # term pages come after the last block; past this, they wait in a temporary file
_TYPES = SCHEMA.types


class StoreEncoder:
    """Cells go into `builder`. Call `end_block` whenever it is full, and `take` the bytes as they come."""

    def __init__(self, format: GroupFormat, indexes: Collection[tuple[int, int]]) -> None:
        self._terms = Terms(indexes)
        self._term_pages: list[TermPage] = []
        self._spool = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 - until `close`
        self._probes = 0 if format.bloom is BloomMode.NONE else format.bloom_hashes
        self._by_family = format.bloom is BloomMode.ROWS_AND_FAMILIES
        self.builder = BlockBuilder(
            format.block_size, format.bloom_bits_per_item, self._probes, self._by_family, self._terms
        )
        self.cells = self.cell_bytes = self.key_bytes = self.value_bytes = 0
        self.size = self.index_offset = 0
        self.ready_bytes = 0
        self._ready: list[bytes] = []
        self._extents, self._keys = bytearray(), bytearray()
        self._written = io.BytesIO()
        self._sink = pa.BufferedOutputStream(pa.PythonFile(self._written, mode="w"), SINK_BUFFER_BYTES)
        codec: Any = pa.Codec(format.codec, format.level) if format.codec else None  # type: ignore[arg-type]
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        self._writer = pa.ipc.new_file(self._sink, SCHEMA, options=options)

    def end_block(self) -> None:
        count, cell_bytes = self.builder.count, self.builder.size
        columns, key = self.builder.take()
        arrays = [
            pa.Array.from_buffers(kind, count, [None, *map(pa.py_buffer, buffers)], 0)
            for kind, buffers in zip(_TYPES, columns, strict=True)
        ]
        self._writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=SCHEMA))
        data = self._drain()
        block = memoryview(data)[0 if self.size else FIRST_BLOCK_OFFSET :]
        self._add(data)
        self._extents += EXTENT.pack(self.size - len(block), len(block), checksum(block), cell_bytes)
        self._keys += key
        self.cells += count
        self.cell_bytes += cell_bytes
        rows, _, qualifiers, _, values, *_ = (len(buffers[-1]) for buffers in columns)
        self.key_bytes += rows + qualifiers
        self.value_bytes += values
        if self._terms.memory > TERM_RUN_BYTES:
            self._end_run_of_terms()

    def finish(self) -> Iterator[bytes]:
        """Give the rest of the file, in pieces."""
        self._end_run_of_terms()
        self._writer.close()
        ending = self._drain()
        self._add(ending[:END_OF_STREAM_BYTES])
        terms_offset = self.size if self._term_pages else 0
        self._spool.seek(0)
        while pages := self._spool.read(SPOOL_BYTES):
            self._add(pages)
            yield self.take()
        self.index_offset = self.size
        bloom, times = (self._probes, self._by_family), (self.builder.least_timestamp, self.builder.greatest_timestamp)
        terms = terms_offset, tuple(self._term_pages)
        index = Index(bytes(self._extents), bytes(self._keys), *bloom, self.cells, *times, *terms)
        self._add(encode_tail(index, ending[END_OF_STREAM_BYTES:]))
        yield self.take()

    def close(self) -> None:
        self._spool.close()

    def _end_run_of_terms(self) -> None:
        try:
            for first, last, page in self._terms.take_pages():
                self._term_pages.append(TermPage(first, last, self._spool.tell(), len(page), checksum(page)))
                self._spool.write(page)
        except OSError as error:
            raise HypercellError(Code.STORAGE_FAILED, f"no temporary file for an index: {error}") from error

    def take(self) -> bytes:
        data, self._ready, self.ready_bytes = b"".join(self._ready), [], 0
        return data

    def _drain(self) -> bytes:
        self._sink.flush()
        data = self._written.getvalue()
        self._written.seek(0)
        self._written.truncate()
        return data

    def _add(self, data: bytes) -> None:
        self._ready.append(data)
        self.ready_bytes += len(data)
        self.size += len(data)
