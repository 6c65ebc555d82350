"""The types that all readers return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from hypercell.model.errors import HypercellError
from hypercell.model.limits import MIB

SLICE_BYTES = 2 * MIB  # the approximate size of the slices that a batch is processed in
MAX_SLICE_RECORDS = 8192

BadLine = Callable[[int, HypercellError], None]  # called for each line that a reader skips


class Batch(NamedTuple):
    records: pa.RecordBatch
    number: Callable[[int], int]  # maps a record's index to its line, or to its number from 1
    absent: Callable[[str], bytes] | None = None  # in JSON Lines: for a field, a 1 for each record that lacks it


@dataclass(frozen=True)
class Input:
    """Every batch has `schema`, except in JSON Lines, where each has the fields that its own lines have."""

    schema: pa.Schema
    batches: Iterator[Batch]
    index: Sequence[str] = ()  # the fields that the input marks as its key


def numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    first = 1
    for records in batches:
        yield Batch(records, first.__add__)
        first += records.num_rows


def renamed(data: Input, names: Sequence[str]) -> Input:
    schema = pa.schema([field.with_name(name) for field, name in zip(data.schema, names, strict=True)])
    return Input(schema, (each._replace(records=each.records.rename_columns([*names])) for each in data.batches))


def records_in_slice(records: int, size: int) -> int:
    return max(1, min(MAX_SLICE_RECORDS, records * SLICE_BYTES // max(size, 1)))


def decoded_size(records: pa.RecordBatch) -> int:
    return sum(map(_decoded_size, records.columns))


def _decoded_size(array: Any) -> int:
    if pa.types.is_dictionary(array.type):
        return len(array) * (8 + _decoded_size(array.dictionary) // max(len(array.dictionary), 1))
    if pa.types.is_run_end_encoded(array.type):
        return len(array) * (8 + _decoded_size(array.values) // max(len(array.values), 1))
    try:
        return int(array.nbytes)
    except pa.ArrowException:  # `nbytes` fails for view types
        return int(array.get_total_buffer_size())
