"""Arrow values as the bytes that cells hold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hypercell.limits import MIB

SLICE_BYTES = 2 * MIB  # about this much is turned into text at a time
MAX_SLICE_RECORDS = 8192


def records_in_slice(records: int, size: int) -> int:
    return max(1, min(MAX_SLICE_RECORDS, records * SLICE_BYTES // max(size, 1)))


def slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = records_in_slice(batch.num_rows, batch.nbytes)
    return (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def has_text(kind: Any) -> bool:
    try:
        as_text(pa.nulls(1, kind), is_timestamp=False)
    except pa.ArrowException:
        return False
    return True


def whole_numbers_in_full(floats: Any) -> Any:
    """pandas turns integers into floats once one is missing, and Arrow would print 1700000000000 as 1.7e+12."""
    whole = pc.and_(pc.equal(pc.trunc(floats), floats), pc.less_equal(pc.abs(floats), pa.scalar(2.0**53)))
    return pc.if_else(whole, floats.cast(pa.int64(), safe=False).cast(pa.string()), floats.cast(pa.string()))


def as_text(array: Any, is_timestamp: bool) -> Any:
    """Return bytes as they are, and other values as Arrow prints them. A time with a zone is an exact instant."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        if pa.types.is_string_view(array.type.value_type):  # as Polars has them; Arrow cannot decode those
            array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(pa.large_string()))
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_timestamp(kind) and kind.tz and is_timestamp:
        array = array.cast(pa.timestamp("ns", "UTC")).cast(pa.int64())
    is_bytes = "binary" in str(kind) and not pa.types.is_nested(kind)
    return (array if is_bytes else array.cast(pa.large_string())).cast(pa.large_binary())
