"""Writes cells as Parquet or as an Arrow IPC file, one record for each cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from hypercell.cells import Cells
from hypercell.hql.formats import Format
from hypercell.kernels.arrow_write import ColumnWriter
from hypercell.limits import MIB

GROUP_BYTES = 16 * MIB  # of packed cells; the page that passes this ends a row group or record batch

_TIME = pa.timestamp("ns", "UTC")
_TYPES: dict[str, Any] = {
    "revision": _TIME,
    "timestamp": _TIME,
    "row": pa.binary(),
    "column": pa.binary(),
    "value": pa.binary(),
}


@contextmanager
def column_writer(file: BinaryIO, format: Format, fields: list[str]) -> Iterator[Callable[[Cells], None]]:
    schema = pa.schema([pa.field(name, _TYPES[name], nullable=False) for name in fields])
    columns = ColumnWriter()

    def write(page: Cells) -> None:
        columns.add(*page)
        if columns.size >= GROUP_BYTES:
            writer.write_batch(_take(columns, schema))

    with _open(file, format, schema) as writer:
        yield write
        if columns.size:
            writer.write_batch(_take(columns, schema))


def _open(file: Any, format: Format, schema: pa.Schema) -> Any:
    if format is Format.PARQUET:
        return pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True)
    return pa.ipc.new_file(file, schema)


def _take(columns: ColumnWriter, schema: pa.Schema) -> pa.RecordBatch:
    count, buffers = columns.take()
    wrapped: dict[str, Any] = {name: [None, *map(pa.py_buffer, parts)] for name, parts in buffers.items()}
    arrays = [pa.Array.from_buffers(_TYPES[name], count, wrapped[name]) for name in schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
