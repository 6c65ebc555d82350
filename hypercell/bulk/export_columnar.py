"""Writes cells as Parquet or as an Arrow IPC file, one record for each cell."""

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

GROUP_BYTES = 16 * MIB  # of packed cells; a row group or record batch ends once it exceeds this


@contextmanager
def column_writer(file: BinaryIO, format: Format, fields: list[str]) -> Iterator[Callable[[Cells], None]]:
    schema = cell_schema(fields)
    group: list[pa.RecordBatch] = []
    size = 0

    def write(page: Cells) -> None:
        nonlocal size
        group.append(cell_batch(page, schema))
        size += len(page.packed)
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
