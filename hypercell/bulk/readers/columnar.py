"""Parquet files, and Arrow IPC files and streams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import IOBase
from typing import Any, BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hypercell.bulk.findings import Stop, bad_input
from hypercell.bulk.formats import Format
from hypercell.bulk.readers.batches import Input, decoded_size, records_in_slice
from hypercell.bulk.readers.frames import with_index
from hypercell.bulk.source import Source
from hypercell.errors import HypercellError
from hypercell.limits import KIB, MIB

COLUMN_BUFFER_BYTES = 256 * KIB
BUFFER_BYTES = 32 * MIB  # for all columns together
PROBED_RECORDS = 16

_INSTANT = pa.timestamp("us", "UTC")
_VARIANT_METADATA = pa.field("metadata", pa.binary(), nullable=False)
_OPAQUE_TYPES = {"INTERVAL", "BSON", "GEOMETRY", "GEOGRAPHY"}  # pyarrow gives the bytes in which Parquet keeps these


def read_columnar(source: Source, format: Format) -> Input:
    with _reading(source, format):
        schema, batches, count = _open_parquet(source) if format is Format.PARQUET else _open_arrow(source)
        return with_index(schema, _checked(batches, source, format), count)


_Opened = tuple[pa.Schema, Iterable[pa.RecordBatch], Callable[[], int | None]]


def _open_arrow(source: Source) -> _Opened:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if not source.head.startswith(b"ARROW1"):
        stream = pa.ipc.open_stream(cast(IOBase, source.stream), options=options)
        return stream.schema, stream, lambda: None
    file = pa.ipc.open_file(cast(IOBase, source.seekable()), options=options)

    def batches() -> Iterator[pa.RecordBatch]:
        for number in range(file.num_record_batches):
            source.share_read = (number + 1) / file.num_record_batches
            yield file.get_batch(number)

    return file.schema, batches(), lambda: sum(records.num_rows for records in batches())


def _open_parquet(source: Source) -> _Opened:
    """INT96 is an instant, and often beyond the years that nanoseconds can hold. So it is read in microseconds."""
    raw = source.seekable()
    metadata = pq.read_metadata(raw)
    file = _parquet_file(raw, metadata, "us")
    leaves = (metadata.schema.column(place) for place in range(metadata.num_columns))
    schema = pa.schema([_as_meant(field, leaves) for field in file.schema_arrow], cast(Any, file.schema_arrow.metadata))
    retyped = [place for place, field in enumerate(file.schema_arrow) if field.type != schema.field(place).type]
    int96 = [schema.names[place] for place in retyped if schema.field(place).type == _INSTANT]

    def batches() -> Iterator[pa.RecordBatch]:
        taken = 0
        for number in range(file.num_row_groups):
            step = _step(file, number)
            finer = _parquet_file(raw, metadata, "ns").iter_batches(step, [number], int96, False) if int96 else iter(())
            for records in file.iter_batches(step, [number], use_threads=False):
                wrapped = next(finer, None)
                taken += records.num_rows
                source.share_read = taken / max(metadata.num_rows, taken, 1)
                columns = records.columns
                for place in retyped:
                    columns[place] = columns[place].cast(schema.field(place).type)
                    if wrapped and schema.names[place] in int96:
                        columns[place] = _with_nanoseconds(columns[place], wrapped.column(schema.names[place]))
                fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
                yield pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    return schema, batches(), lambda: metadata.num_rows


def _parquet_file(raw: BinaryIO, metadata: pq.FileMetaData, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        raw,
        metadata=metadata,
        buffer_size=min(COLUMN_BUFFER_BYTES, max(BUFFER_BYTES // max(metadata.num_columns, 1), KIB)),
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def _step(file: pq.ParquetFile, number: int) -> int:
    """A row group's stated size counts a repeated value once, so its first records are measured too."""
    group = file.metadata.row_group(number)
    step = records_in_slice(group.num_rows, group.total_byte_size)
    if step > PROBED_RECORDS and (first := next(file.iter_batches(PROBED_RECORDS, [number], use_threads=False), None)):
        return min(step, records_in_slice(first.num_rows, decoded_size(first)))
    return step


def _as_meant(field: pa.Field[Any], leaves: Iterator[Any]) -> pa.Field[Any]:
    """Return a field with what only Parquet's own schema says. `leaves` are that schema's columns, in order."""
    kind = field.type
    if pa.types.is_struct(kind):
        field = field.with_type(pa.struct([_as_meant(child, leaves) for child in kind]))
        is_variant = _VARIANT_METADATA in kind and {child.name for child in kind} <= {
            "metadata",
            "value",
            "typed_value",
        }
        return _unsupported(field, "VARIANT") if is_variant else field
    if pa.types.is_map(kind):
        key, item = _as_meant(kind.key_field, leaves), _as_meant(kind.item_field, leaves)
        return field if (key, item) == (kind.key_field, kind.item_field) else field.with_type(pa.map_(key, item))
    if pa.types.is_nested(kind):
        child = _as_meant(kind.field(0), leaves)
        return field if child.equals(kind.field(0), check_metadata=True) else field.with_type(pa.large_list(child))
    if isinstance(kind, pa.BaseExtensionType):
        _as_meant(pa.field("", kind.storage_type), leaves)
        return field
    leaf = next(leaves)
    if opaque := _OPAQUE_TYPES & {leaf.logical_type.type, leaf.converted_type}:
        return _unsupported(field, opaque.pop())
    return field.with_type(_INSTANT) if leaf.physical_type == "INT96" else field


def _unsupported(field: pa.Field[Any], name: str) -> pa.Field[Any]:
    """Mark a field as of an unknown extension type, which is refused if it is used."""
    return field.with_metadata({b"ARROW:extension:name": f"Parquet {name}".encode()})


def _with_nanoseconds(microseconds: Any, wrapped: Any) -> Any:
    """`wrapped` are the same instants in nanoseconds, modulo 2**64. No type holds both, so finer times become text."""
    rest = pc.subtract(wrapped.view(pa.int64()), microseconds.cast(pa.timestamp("ns"), safe=False).view(pa.int64()))
    if not pc.max(rest).as_py():
        return microseconds
    digits = pc.replace_substring(pc.utf8_lpad(rest.cast(pa.string()), 3, "0"), "000", "")
    join: Any = pc.binary_join_element_wise
    return join(microseconds.view(pa.timestamp("us")).cast(pa.string()), digits, "Z", "")


def _checked(batches: Iterable[pa.RecordBatch], source: Source, format: Format) -> Iterator[pa.RecordBatch]:
    taken = 0
    try:
        with _reading(source, format):
            for records in batches:
                records.validate(full=True)  # pyarrow trusts what it reads, and so would its casts
                taken += records.num_rows
                yield records
    except HypercellError as error:
        raise Stop(error.code, error.cause, taken + 1) from error


@contextmanager
def _reading(source: Source, format: Format) -> Iterator[None]:
    try:
        with source.reading():
            yield
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise bad_input(f"'{source.name}' cannot be read as {format.value}: {error}") from error
