"""Columns of Python objects, in a dict of lists or a pandas frame.

Arrow refuses some as a whole, such as integers past 64 bits or a mixture of types. It changes others, at any depth: it
drops nanoseconds, or the time from a datetime among dates, and gives all decimals one scale. Such a column is turned
into text instead, and each value is then fitted or refused by itself.
"""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT
from hypercell.bulk.layouts import matching
from hypercell.bulk.typed.value_text import duration_text
from hypercell.model.data_types import Kind
from hypercell.model.missing import is_missing
from hypercell.model.typed_schema import TypedTable

MAX_STRUCT_GROWTH = 16  # Arrow makes dicts into structs, in which every row has a place for the keys of all rows

_SIMPLE = {str, bytes, int, float}  # Arrow holds any mixture of these exactly, or refuses it
_COLLECTIONS = list, tuple, set, frozenset


def with_arrays(data: Any, table: TypedTable) -> Any:
    """Return the data with an Arrow array in place of each column of objects."""

    def array(name: object, values: Any) -> Any:
        column = table.by_name.get(matching(str(name), table.by_name) or "")
        kinds = {part.kind for part in column.type.walk()} if column else set()
        return _array([*(values.where(values.notna(), None) if hasattr(values, "notna") else values)], kinds)

    if isinstance(data, Mapping):
        return {name: array(name, each) if _is_column(each) else each for name, each in data.items()}
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        index_is_fields = all(name and name not in data.columns for name in data.index.names)
        data = data.reset_index() if index_is_fields else data.copy(deep=False)
        for place, (name, values) in enumerate([*data.items()]):
            if _has_objects(values):
                data.isetitem(place, pandas.arrays.ArrowExtensionArray(array(name, values)))
    return data


def _has_objects(values: Any) -> bool:
    """Whether it is a collection of Python's, or an array of NumPy's or pandas' that holds objects."""
    return isinstance(values, _COLLECTIONS) or (hasattr(values, "dtype") and values.dtype == "object")


def _is_column(values: Any) -> bool:
    return _has_objects(values) and not isinstance(values, set | frozenset)  # whose order is not that of the rows


def _array(values: Sequence[Any], kinds: set[Kind]) -> Any:
    """`kinds` are those of the column's type and of its parts."""
    if len(types := _types_of(values)) > 1 or not types <= _SIMPLE:
        values = [None if is_missing(each, kinds) else each for each in values]
    if _are_kept_whole(values, kinds):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values)
    plain = (_plain(each, kinds) for each in values)
    return pa.array([each if each is None or isinstance(each, str) else json.dumps(each) for each in plain], TEXT)


def _types_of(values: Iterable[Any]) -> set[type]:
    return {*map(type, values)} - {NoneType}


def _are_kept_whole(values: Sequence[Any], kinds: set[Kind]) -> bool:
    """Whether Arrow would hold them exactly, if at all, and in memory that is in proportion to theirs."""
    if (types := _types_of(values)) <= _SIMPLE:
        return True
    given = [each for each in values if each is not None]

    def has(*wanted: type) -> bool:
        return any(issubclass(each, wanted) for each in types)

    if has(Mapping):
        return all(issubclass(each, Mapping) for each in types) and _suit_a_struct(given, len(values), kinds)
    if has(date, time, timedelta):
        zones = {(type(each), getattr(each, "tzinfo", None) is None) for each in given}
        return len(zones) == 1 and (time, False) not in zones and not any(map(_nanoseconds, given))
    if has(Decimal) and Kind.DECIMAL in kinds:
        scales = {each.as_tuple().exponent if isinstance(each, Decimal) else 0 for each in given}
        return len(scales) == 1 and all(isinstance(exponent, int) and exponent <= 0 for exponent in scales)
    if has(bool):
        return types == {bool}
    return _are_kept_whole([*chain.from_iterable(filter(_has_objects, given))], kinds)


def _suit_a_struct(dicts: Sequence[Mapping[Any, Any]], rows: int, kinds: set[Kind]) -> bool:
    fields = defaultdict(list)
    for key, value in chain.from_iterable(each.items() for each in dicts):
        fields[key].append(value)
    is_dense = len(fields) * rows <= MAX_STRUCT_GROWTH * (rows + sum(map(len, dicts)))
    return is_dense and all(_are_kept_whole(field, kinds) for field in fields.values())


def _nanoseconds(value: Any) -> int:
    """Those past the microsecond, which pandas has."""
    return int(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _plain(value: Any, kinds: set[Kind]) -> Any:
    """Return None, text, or lists and dicts of those."""
    if is_missing(value, kinds):
        return None
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return f"0x{value.hex()}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_text(0, 0, value // timedelta(microseconds=1) * 1000 + _nanoseconds(value))
    if isinstance(value, Mapping):
        entries = ((_plain(key, kinds), _plain(item, kinds)) for key, item in value.items())
        return {key if isinstance(key, str) else json.dumps(key): item for key, item in entries}
    return [_plain(each, kinds) for each in value] if isinstance(value, Iterable) else str(value)
