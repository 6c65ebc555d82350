"""Parquet files, and Arrow IPC files and streams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import IOBase
from typing import Any, BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hypercell.bulk.formats import Format
from hypercell.bulk.load_report import Stop, bad_input
from hypercell.bulk.readers.batches import Input, decoded_size, records_in_slice
from hypercell.bulk.readers.frames import with_index
from hypercell.bulk.source import Source
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB, MIB

COLUMN_BUFFER_BYTES = 256 * KIB
BUFFER_BYTES = 32 * MIB  # for all columns together
PROBED_RECORDS = 16

_INSTANT = pa.timestamp("us", "UTC")
_VARIANT_METADATA = pa.field("metadata", pa.binary(), nullable=False)
_VARIANT_FIELDS = {"metadata", "value", "typed_value"}
_OPAQUE_TYPES = {"INTERVAL", "BSON", "GEOMETRY", "GEOGRAPHY"}  # pyarrow returns these as Parquet's raw bytes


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
    """INT96 timestamps are read in microseconds, since they often lie outside the range of nanosecond ones."""
    raw = source.seekable()
    metadata = pq.read_metadata(raw)
    file = _parquet_file(raw, metadata, "us")
    leaves = (metadata.schema.column(place) for place in range(metadata.num_columns))
    schema = pa.schema([_marked(field, leaves) for field in file.schema_arrow], cast(Any, file.schema_arrow.metadata))
    finer = _parquet_file(raw, metadata, "ns")
    int96 = [own.name for own, other in zip(file.schema_arrow, finer.schema_arrow, strict=True) if own != other]

    def batches() -> Iterator[pa.RecordBatch]:
        taken = 0
        for number in range(file.num_row_groups):
            step = _step(file, number)
            fine = finer.iter_batches(step, [number], int96, use_threads=False)
            for records in file.iter_batches(step, [number], use_threads=False):
                taken += records.num_rows
                source.share_read = taken / max(metadata.num_rows, taken, 1)
                wrapped: Any = next(fine) if int96 else None
                for name in int96:
                    records = records.set_column(
                        schema.names.index(name), name, _instants(records[name], wrapped[name])
                    )
                yield records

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
    """Return the records per batch. A row group's stated size ignores repeats, so measure its first records too."""
    group = file.metadata.row_group(number)
    step = records_in_slice(group.num_rows, group.total_byte_size)
    if step > PROBED_RECORDS and (first := next(file.iter_batches(PROBED_RECORDS, [number], use_threads=False), None)):
        return min(step, records_in_slice(first.num_rows, decoded_size(first)))
    return step


def _marked(field: pa.Field[Any], leaves: Iterator[Any]) -> pa.Field[Any]:
    """Mark a field of an opaque type as an unknown extension type, so that it is refused if it is used."""
    names = _opaque_types(field.type, leaves)
    return field.with_metadata({b"ARROW:extension:name": f"Parquet {names[0]}".encode()}) if names else field


def _opaque_types(kind: Any, leaves: Iterator[Any]) -> list[str]:
    """Return the opaque types in `kind`. This consumes its columns from `leaves`, the Parquet schema's columns."""
    kind = getattr(kind, "storage_type", kind)
    if not pa.types.is_nested(kind):
        leaf = next(leaves)
        return [*_OPAQUE_TYPES & {leaf.logical_type.type, leaf.converted_type}]
    children = [kind.field(place) for place in range(kind.num_fields)]
    is_variant = _VARIANT_METADATA in children and {child.name for child in children} <= _VARIANT_FIELDS
    return ["VARIANT"] * is_variant + [name for child in children for name in _opaque_types(child.type, leaves)]


def _instants(coarse: Any, wrapped: Any) -> Any:
    """Combine two reads of INT96 values: in microseconds, and in nanoseconds modulo 2**64.

    No Arrow type has both the range and the precision, so times with nanoseconds are returned as text.
    """
    if coarse.type == wrapped.type:
        return coarse
    if pa.types.is_struct(coarse.type):
        fields = [_instants(coarse.field(place), wrapped.field(place)) for place in range(coarse.type.num_fields)]
        return pa.StructArray.from_arrays(fields, coarse.type.names, mask=coarse.is_null())
    if pa.types.is_map(coarse.type):
        keys, items = _instants(coarse.values, wrapped.values).flatten()
        return cast(Any, pa.MapArray).from_arrays(coarse.offsets, keys, items, mask=coarse.is_null())
    if pa.types.is_nested(coarse.type):
        coarse, wrapped = (each.cast(pa.large_list(each.type.value_type)) for each in (coarse, wrapped))
        values = _instants(coarse.values, wrapped.values)
        return pa.LargeListArray.from_arrays(coarse.offsets, values, mask=coarse.is_null())
    rest = pc.subtract(wrapped.view(pa.int64()), coarse.cast(wrapped.type, safe=False).view(pa.int64()))
    if not pc.max(rest).as_py():
        return coarse.cast(_INSTANT)
    digits = pc.replace_substring(pc.utf8_lpad(rest.cast(pa.string()), 3, "0"), "000", "")
    join: Any = pc.binary_join_element_wise
    return join(coarse.view(pa.timestamp("us")).cast(pa.string()), digits, "Z", "")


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
