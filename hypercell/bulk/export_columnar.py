"""Writes Parquet and Arrow IPC files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from hypercell.bulk.formats import Format
from hypercell.bulk.shapes import cell_batch, cell_schema
from hypercell.model.cells import Cells
from hypercell.model.limits import MIB

GROUP_BYTES = 16 * MIB  # of Arrow data; a row group or record batch ends once it exceeds this


@contextmanager
def column_writer(file: BinaryIO, format: Format, fields: list[str]) -> Iterator[Callable[[Cells], None]]:
    """One record for each cell."""
    with batch_writer(file, format, schema := cell_schema(fields)) as write:
        yield lambda page: write(cell_batch(page, schema))


@contextmanager
def batch_writer(file: BinaryIO, format: Format, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
    group: list[pa.RecordBatch] = []
    size = 0

    def write(batch: pa.RecordBatch) -> None:
        nonlocal size
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= GROUP_BYTES:
            end_group()

    def end_group() -> None:
        nonlocal size
        writer.write_table(pa.Table.from_batches(group).combine_chunks())
        group.clear()
        size = 0

    with _open(file, format, schema) as writer:
        yield write
        if size:
            end_group()


def _open(file: Any, format: Format, schema: pa.Schema) -> Any:
    if format is Format.PARQUET:
        return pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True)
    return pa.ipc.new_file(file, schema)
