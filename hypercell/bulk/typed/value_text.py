"""Values as the text that files have. `parsing.py` reads it back.

A blob is `0x` and hexadecimal digits, and a duration is ISO 8601. A value with parts is JSON, in which a map and a user
type are objects, and a float that JSON lacks is a string.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions import nested, to_bytes
from hypercell.bulk.conversions.scalars import TEXT, joined, literal, pc
from hypercell.bulk.typed.arrow_types import NUMBERS
from hypercell.model.data_types import DataType, Kind
from hypercell.model.units import SECOND


def to_text(array: Any, type: DataType) -> Any:
    """`array` has the plain type. Raise ValueError for a date outside the years 0000 to 9999."""
    if type.parts:
        return to_json(array, type)
    if type.kind is Kind.BLOB:
        return pa.array([None if data is None else f"0x{data.hex()}" for data in array.to_pylist()], TEXT)
    if type.kind is Kind.DURATION:
        return pa.array([interval and duration_text(*interval) for interval in array.to_pylist()], TEXT)
    if type.kind is Kind.TIMESTAMP:
        return pc.binary_replace_slice(to_bytes(array).cast(TEXT), 23, 26, "")  # to the millisecond
    return (array if pa.types.is_floating(array.type) else to_bytes(array)).cast(TEXT)


def to_json(array: Any, type: DataType) -> Any:
    if type.kind is Kind.USER:
        text = json_objects(type.field_names, array.flatten(), type.parts)
    elif type.kind is Kind.TUPLE:
        text = _enclosed("[]", map(_member, array.flatten(), type.parts))
    elif type.kind is Kind.MAP:
        lists = nested.as_entry_lists(array)
        keys, items = nested.elements(lists).flatten()
        entries = joined(nested.quoted(to_text(keys, type.parts[0])), ":", _member(items, type.parts[1]))
        return joined("{", nested.joined_lists(lists, entries), "}")
    elif type.parts:
        return joined("[", nested.joined_lists(array, _member(nested.elements(array), type.parts[0])), "]")
    elif pa.types.is_floating(array.type):
        return pc.replace_substring_regex(to_text(array, type), "^-?(nan|inf)$", r'"\0"')
    else:
        is_bare = type.kind in (Kind.BOOLEAN, *NUMBERS) or pa.types.is_integer(array.type)
        return to_text(array, type) if is_bare else nested.quoted(to_text(array, type))
    return pc.if_else(array.is_valid(), text, pa.nulls(len(array), TEXT))


def json_objects(names: Sequence[str], arrays: Sequence[Any], types: Sequence[DataType]) -> Any:
    keys = (json.dumps(name, ensure_ascii=False) + ":" for name in names)
    return _enclosed("{}", map(joined, keys, map(_member, arrays, types)))


def _enclosed(brackets: str, members: Iterable[Any]) -> Any:
    return joined(brackets[0], pc.binary_join_element_wise(*members, literal(",")), brackets[1])


def _member(array: Any, type: DataType) -> Any:
    return pc.fill_null(to_json(array, type), literal("null"))


def duration_text(months: int, days: int, nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), SECOND)
    date = f"{abs(months)}M" * bool(months) + f"{abs(days)}D" * bool(days)
    clock = f"T{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S" if nanoseconds or not date else ""
    return f"{'-' * (min(months, days, nanoseconds) < 0)}P{date}{clock}"
