"""Data frames, and the index that pandas records in a schema's metadata."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from hypercell.bulk.formats import UNNAMED_INDEX
from hypercell.bulk.load_report import bad_input
from hypercell.bulk.readers.batches import Input, numbered


def read_frame(data: Any) -> Input:
    """Take a dict of lists, or anything that offers an Arrow stream."""
    if isinstance(data, Mapping):
        data = pa.table(dict(data))
    elif (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        data = pa.Table.from_pandas(data, preserve_index=any(data.index.names) or None)
    elif isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return with_index(data.schema, data.to_reader(), lambda: data.num_rows)
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected an Arrow table or reader, a data frame or a dict, not {type(data).__name__}")
    reader = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    return with_index(reader.schema, reader)


def with_index(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], count: Callable[[], int | None] = lambda: None
) -> Input:
    """Turn a named range index into a field, and drop an unnamed integer index. `count` counts the records."""
    levels = _index_levels(schema)
    if len(levels) == 1 and isinstance(span := levels[0], dict) and span.get("name") is not None:
        name, numbers = str(span["name"]), _range_of(span)
        if name not in schema.names and len(numbers) == count():  # else the records were filtered or split since
            return Input(schema.append(pa.field(name, pa.int64())), numbered(_indexed(batches, name, numbers)), [name])
    index = [name for name in levels if isinstance(name, str) and schema.names.count(name) == 1]
    if index and all(name.startswith(UNNAMED_INDEX) and pa.types.is_integer(schema.field(name).type) for name in index):
        kept = [place for place, name in enumerate(schema.names) if name not in index]
        fields = pa.schema([schema.field(place) for place in kept])
        return Input(fields, numbered(records.select(kept) for records in batches))
    return Input(schema, numbered(batches), index)


def _index_levels(schema: pa.Schema) -> list[Any]:
    try:
        return list((schema.pandas_metadata or {}).get("index_columns", ()))
    except (ValueError, TypeError, AttributeError) as error:
        raise bad_input(f"the pandas metadata is damaged: {error}") from None


def _range_of(span: dict[str, Any]) -> range:
    try:
        pa.array([span["start"], span["stop"]], pa.int64())
        return range(span["start"], span["stop"], span["step"])
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise bad_input(f"the pandas metadata is damaged: {error}") from None


def _indexed(batches: Iterable[pa.RecordBatch], name: str, numbers: range) -> Iterator[pa.RecordBatch]:
    for records in batches:
        yield records.append_column(name, pa.array(numbers[: records.num_rows], pa.int64()))
        numbers = numbers[records.num_rows :]
