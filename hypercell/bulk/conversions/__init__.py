"""Arrow values as the bytes of cells, and back. `scalars` has the table of types, and `nested` writes the rest as JSON.

A value's text depends on the value alone: not on its type's unit, zone, width or encoding. So a data frame, its Parquet
file and its Spark frame give the same cells, and they can be read as any type that holds them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions import nested
from hypercell.bulk.conversions.scalars import conversion_of
from hypercell.model.errors import Code, HypercellError


class UnsupportedType(HypercellError, TypeError):
    pass


def check_field(field: pa.Field[Any]) -> None:
    """Raise for a type that cannot be converted to text, naming the field and the type."""
    if name := _unsupported(field):
        cause = f"the field {field.name!r} has the type {name}, which a cell cannot hold; convert it first"
        raise UnsupportedType(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)


def to_bytes(array: Any) -> Any:
    """Convert to large_binary. Raise ValueError for a value that has no text form."""
    array = nested.decoded(array)
    conversion = conversion_of(array.type)
    return (conversion.to_text(array) if conversion else nested.to_json(array)).cast(pa.large_binary())


def from_bytes(array: Any, kind: Any) -> Any:
    """Parse values as the type `kind`. Raise ValueError for one that does not parse."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return nested.encoded(from_bytes(array, kind.value_type), kind)
    conversion = conversion_of(kind)
    return conversion.from_text(array, kind) if conversion else nested.from_json(array, kind)


def first_failure(array: Any, convert: Callable[[Any], object]) -> int:
    """Return the index of the first value for which `convert` raises a ValueError."""

    def fails(last: int) -> bool:
        try:
            convert(array[: last + 1])
        except ValueError:
            return True
        return False

    return bisect_left(range(len(array) - 1), True, key=fails)


def _unsupported(field: pa.Field[Any]) -> str | None:
    kind = field.type
    if not isinstance(kind, pa.BaseExtensionType) and (name := (field.metadata or {}).get(b"ARROW:extension:name")):
        return name.decode(errors="replace")  # pyarrow shows an unknown extension type as its storage type
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _unsupported(pa.field("", kind.value_type))
    if nested.is_container(kind):
        return next(filter(None, (_unsupported(kind.field(place)) for place in range(kind.num_fields))), None)
    return None if conversion_of(kind) else str(kind)
