"""Pages of cells as record batches: a record for each cell, or in the wide form a record for each row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions import UnsupportedType, check_field, first_failure, from_bytes
from hypercell.bulk.kernels.arrow_write import RowWriter, cell_columns
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, quote

MAX_WIDE_COLUMNS = 2000  # a null takes 4 bytes, so this bounds what a page of sparse rows can grow to

TIME = pa.timestamp("ns", "UTC")
CELL_FIELDS = ("row", "column", "value", "timestamp")
# Metadata on a scan's `value` field, which tells a load the order of the versions.
NEWEST_FIRST: dict[Any, Any] = {b"hypercell.versions": b"newest first"}


def cell_schema(names: Iterable[str] = CELL_FIELDS) -> pa.Schema:
    times = ("revision", "timestamp")
    return pa.schema([pa.field(name, TIME if name in times else pa.binary(), nullable=False) for name in names])


def cell_batch(page: Cells, schema: pa.Schema) -> pa.RecordBatch:
    """`schema` is from `cell_schema`."""
    count, buffers = cell_columns(*page, _allocate)
    arrays = [pa.Array.from_buffers(field.type, count, [None, *buffers[field.name]]) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


class WideShape:
    """Takes the pages of one scan. Each batch has the field `row`, and only the columns that its rows have."""

    def __init__(self) -> None:
        self._writer = RowWriter(_allocate, MAX_WIDE_COLUMNS)

    def add(self, page: Cells) -> pa.RecordBatch | None:
        rows = self._writer.add(*page)
        return _row_batch(*rows) if rows else None

    def finish(self) -> pa.RecordBatch | None:
        rows = self._writer.take()
        return _row_batch(*rows) if rows else None


def field_name(family: bytes, qualifier: bytes) -> str:
    """Name a field of the wide form. A family named like one of CELL_FIELDS keeps its colon, to avoid a clash."""
    name = family + b":" + qualifier if qualifier or family.decode() in CELL_FIELDS else family
    try:
        return name.decode()
    except UnicodeDecodeError:
        cause = f"the column {quote(name)} is not UTF-8, so it cannot name an Arrow field; read a record for each cell"
        raise HypercellError(Code.BAD_KEY, cause) from None


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Cast a batch to `schema`. A field that the batch lacks is null."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    fitted = [
        _converted(arrays[field.name], field, arrays["row"])
        if field.name in arrays
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(fitted, schema=schema)


def check_type(name: str, source: Any, wanted: pa.DataType) -> None:
    try:
        check_field(pa.field(name, wanted))
        _cast(pa.nulls(1, source), wanted)
    except (pa.ArrowException, UnsupportedType):
        raise TypeError(f"'{name}' cannot be read as {wanted}") from None


def _allocate(size: int) -> pa.Buffer:
    """Avoid Arrow's default pool: it uses huge pages, and in a VM their first use can cost more than the scan."""
    return pa.allocate_buffer(size, pa.system_memory_pool())


def _row_batch(count: int, keys: list[Any], columns: Mapping[tuple[bytes, bytes], list[Any]]) -> pa.RecordBatch:
    arrays = [pa.Array.from_buffers(pa.binary(), count, buffers) for buffers in (keys, *columns.values())]
    return pa.RecordBatch.from_arrays(arrays, ["row", *(field_name(*column) for column in columns)])


def _converted(array: Any, field: pa.Field[Any], rows: Any) -> Any:
    try:
        return _cast(array, field.type)
    except ValueError:
        at = first_failure(array, partial(_cast, wanted=field.type))
        value = quote(array[at].as_py()) if array.type == pa.binary() else array[at].value
        cause = f"in the row {quote(rows[at].as_py())}, '{field.name}' is {value}, which is no {field.type}"
        raise HypercellError(Code.BAD_VALUE, cause) from None


def _cast(array: Any, wanted: pa.DataType) -> Any:
    """A cell's timestamp is truncated if the wanted unit is coarser."""
    if array.type == wanted:
        return array
    if array.type == TIME:
        return array.cast(wanted, safe=not pa.types.is_timestamp(wanted))
    return from_bytes(array, wanted)
