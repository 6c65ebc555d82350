"""Converts any Arrow array to what the kernel takes for a CQL type. A value that would change raises ValueError."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from hypercell.bulk.conversions import nested
from hypercell.bulk.conversions.scalars import TEXT, literal, pc
from hypercell.bulk.layouts import matching
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.typed.arrow_types import NUMBERS, field_names, is_bytes, is_list, is_string, plain_type
from hypercell.bulk.typed.parsing import in_zone, parse
from hypercell.model.data_types import DataType, Kind

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)
_FIELDED = Kind.TUPLE, Kind.USER


class Fitted(NamedTuple):
    """For a native type, `array` has its plain type, but with 64-bit offsets. A duration may be just nanoseconds.

    For a collection or a vector, `array` has the counts of the elements as int64, and `parts` has the elements end to
    end. For a tuple or a user type, only the nulls of `array` matter, and `parts` has the fields.
    """

    array: Any
    parts: Sequence[Fitted] = ()


def fit(array: Any, type: DataType, spec: LoadSpec) -> Fitted:
    array = nested.decoded(array)
    if isinstance(array.type, pa.BaseExtensionType):
        array = _stored(array)
    if array.null_count == len(array):
        return _nulls(len(array), type)
    if type.parts:
        return _from_decoded(array.to_pylist(), type, spec) if is_string(array.type) else _with_parts(array, type, spec)
    if type.kind in (Kind.ASCII, Kind.TEXT, Kind.BLOB) and is_bytes(array.type):
        return Fitted(array.cast(pa.large_binary()))
    if is_string(array.type):
        array = array.cast(TEXT)
        if type.kind not in (Kind.ASCII, Kind.TEXT):
            array = parse(array, type.kind, spec)
        if type.kind in (Kind.ASCII, Kind.TEXT, Kind.BLOB, Kind.INET, *NUMBERS):
            return Fitted(array)
    if (fitted := _FITTERS.get(type.kind, _integers)(array, type, spec)) is None:
        raise _mismatch(array)
    return Fitted(fitted)


def _mismatch(array: Any) -> ValueError:
    return ValueError(f"its type is {array.type}; convert it first")


@contextmanager
def _or_else(cause: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid:
        raise ValueError(cause) from None


def _stored(array: Any) -> Any:
    if array.type.extension_name == "arrow.bool8":
        return array.storage.cast(pa.bool_())
    if array.type.extension_name not in ("arrow.json", "arrow.uuid") and array.null_count < len(array):
        raise _mismatch(array)
    return array.storage


def _nulls(count: int, type: DataType) -> Fitted:
    if type.parts:
        return Fitted(pa.nulls(count, pa.int64()), [_nulls(count * (type.kind in _FIELDED), p) for p in type.parts])
    plain = plain_type(type)
    return Fitted(
        pa.nulls(count, TEXT if plain in (pa.string(), pa.binary()) else getattr(plain, "storage_type", plain))
    )


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _integers(array: Any, type: DataType, spec: LoadSpec) -> Any:
    if pa.types.is_decimal(array.type):
        array = _numbers(array, DataType(Kind.VARINT), spec)
    if pa.types.is_floating(array.type):
        array = _whole(array)
    with _or_else("it is out of range"):
        return array.cast(plain_type(type)) if _is_number(array.type) or array.type == TEXT else None


def _whole(floats: Any) -> Any:
    floats = floats.cast(pa.float64())
    if pc.and_(pc.equal(pc.trunc(floats), floats), pc.is_finite(floats)).false_count:
        raise ValueError("it is not a whole number")
    return floats


def _numbers(array: Any, type: DataType, spec: LoadSpec) -> Any:
    """A float gives the shortest decimal that stands for it."""
    if pa.types.is_floating(array.type) and type.kind is Kind.VARINT:
        return pa.array([None if each is None else f"{each:.0f}" for each in _whole(array).to_pylist()], TEXT)
    if pa.types.is_decimal(array.type):  # by way of the unscaled integer, since Arrow drops the scale of a zero
        unscaled = array.cast(pa.decimal256(76, array.type.scale)).view(pa.decimal256(76, 0)).cast(TEXT)
        if not array.type.scale:
            return unscaled
        array = pc.binary_join_element_wise(unscaled, literal(str(-array.type.scale)), literal("E"))
    elif not _is_number(array.type):
        return None
    return parse(array.cast(TEXT), type.kind, spec)


def _floats(array: Any, type: DataType, spec: LoadSpec) -> Any:
    """A double fits a float if it equals one, or has no more digits than one does, as 0.1."""
    if not _is_number(array.type):
        return None
    if array.type == (wanted := plain_type(type)):
        return array
    if pa.types.is_floating(array.type):
        doubles = array.cast(pa.float64())
    else:
        doubles = array.cast(TEXT).cast(pa.float64())
        with _or_else("it has too many digits"):
            back = doubles.cast(array.type) if pa.types.is_integer(array.type) else doubles.cast(TEXT).cast(array.type)
        if not back.equals(array):
            raise ValueError("it has too many digits")
    if type.kind is Kind.DOUBLE:
        return doubles
    floats = doubles.cast(wanted)
    is_exact = pc.or_(pc.equal(floats.cast(pa.float64()), doubles), pc.is_nan(doubles))
    if is_exact.false_count:
        floats = pc.if_else(is_exact, floats, doubles.cast(TEXT).cast(wanted))  # which is not rounded twice
        if pc.or_(is_exact, pc.equal(floats.cast(TEXT).cast(pa.float64()), doubles)).false_count:
            raise ValueError("a float has too few digits for it; round it first, or use a double")
    return floats


def _timestamps(array: Any, type: DataType, spec: LoadSpec) -> Any:
    if pa.types.is_integer(array.type):
        if not spec.timestamp_unit:
            raise ValueError(f"a number needs a unit; give {spec.option_names.timestamp_unit}")
        array = array.cast(pa.int64()).view(pa.timestamp(spec.timestamp_unit, "UTC"))
    if not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        return None
    zone, is_fine = getattr(array.type, "tz", None), getattr(array.type, "unit", None) in ("us", "ns")
    with _or_else("it is finer than a millisecond; round it first" if is_fine else "it is out of range"):
        times = array.cast(pa.timestamp("ms", zone))
    return times if zone else in_zone(times, spec.time_zone)


def _dates(array: Any, type: DataType, spec: LoadSpec) -> Any:
    if pa.types.is_timestamp(array.type):
        times = pc.local_timestamp(array)
        if not (array := times.cast(pa.date32())).cast(times.type).equals(times):
            raise ValueError("it has a time of day")
    with _or_else("it has a time of day"):
        return array.cast(pa.date32()) if pa.types.is_date(array.type) else None


def _times(array: Any, type: DataType, spec: LoadSpec) -> Any:
    if not pa.types.is_time(array.type):
        return None
    with _or_else("it is not within a day"):
        array.validate(full=True)
    return array.cast(pa.time64("ns"))


def _durations(array: Any, type: DataType, spec: LoadSpec) -> Any:
    if pa.types.is_duration(array.type):
        with _or_else("it is longer than 292 years"):
            return array.cast(pa.duration("ns"))
    return array if array.type == pa.month_day_nano_interval() else None


def _uuids(array: Any, type: DataType, spec: LoadSpec) -> Any:
    with _or_else("it does not have 16 bytes"):
        return array.cast(pa.binary(16)) if is_bytes(array.type) else None


_FITTERS: dict[Kind, Callable[[Any, DataType, LoadSpec], Any]] = {
    **dict.fromkeys([Kind.ASCII, Kind.BLOB, Kind.INET, Kind.TEXT], lambda *_: None),
    **dict.fromkeys([Kind.DOUBLE, Kind.FLOAT], _floats),
    **dict.fromkeys([Kind.TIMEUUID, Kind.UUID], _uuids),
    **dict.fromkeys(NUMBERS, _numbers),
    Kind.BOOLEAN: lambda array, *_: array if array.type == pa.bool_() else None,
    Kind.DATE: _dates,
    Kind.DURATION: _durations,
    Kind.TIME: _times,
    Kind.TIMESTAMP: _timestamps,
}


def _with_parts(array: Any, type: DataType, spec: LoadSpec) -> Fitted:
    if pa.types.is_map(array.type):
        array = nested.as_entry_lists(array)
    if pa.types.is_struct(array.type) and type.kind in _FIELDED:
        counts, children = array, _fields(array, type)
    elif pa.types.is_struct(array.type) and type.kind is Kind.MAP:
        counts, *children = _entries(array)
    elif is_list(array.type) and type.kind is not Kind.USER:
        counts, children = pc.list_value_length(array).cast(pa.int64()), [nested.elements(array)]
        if type.kind is Kind.MAP:
            children = _pairs(children[0]) if len(children[0]) else children * 2
        elif type.kind is Kind.TUPLE:
            children = _items(array, len(type.parts))
    else:
        raise _mismatch(array)
    return Fitted(counts, [fit(child, part, spec) for child, part in zip(children, type.parts, strict=True)])


def _fields(structs: Any, type: DataType) -> list[Any]:
    """A tuple's fields go by their order, and a user type's by name."""
    children: list[Any] = structs.flatten()
    if type.kind is Kind.TUPLE:
        if len(children) != len(type.parts):
            raise ValueError(f"it has {len(children)} fields, not {len(type.parts)}")
        return children
    given = [
        (name, child) for name, child in zip(structs.type.names, children, strict=True) if child.null_count < len(child)
    ]
    return _by_field(given, type, pa.nulls(len(structs)))


def _by_field(given: Sequence[tuple[str, Any]], type: DataType, missing: Any) -> list[Any]:
    found: dict[str, Any] = {}
    for name, item in given:
        if (field := matching(name, field_names(type))) is None:
            raise ValueError(f"the type has no field {name!r}")
        if field in found:
            raise ValueError(f"it has the field {field!r} twice")
        found[field] = item
    return [found.get(name, missing) for name in field_names(type)]


def _items(lists: Any, count: int) -> list[Any]:
    if {*pc.min_max(pc.list_value_length(lists)).as_py().values()} != {count}:
        raise ValueError(f"it does not have {count} items")
    return [pc.list_element(lists, place) for place in range(count)]


def _pairs(entries: Any) -> list[Any]:
    """Polars has a map as a list of structs, and pandas as a list of tuples."""
    if is_list(entries.type):
        return _items(entries, 2)
    if not (pa.types.is_struct(entries.type) and entries.type.num_fields == 2):
        raise ValueError("its elements are not pairs of a key and a value")
    return [*entries.flatten()]


def _entries(structs: Any) -> list[Any]:
    """Return the counts, keys and values of maps. Arrow makes structs of dicts, with null for a missing key."""
    counts = pc.if_else(structs.is_valid(), 0, pa.nulls(len(structs), pa.int64()))
    tables = [pa.table({"row": pa.nulls(0), "key": pa.nulls(0), "value": pa.nulls(0)})]
    for name, child in zip(structs.type.names, structs.flatten(), strict=True):
        rows, counts = pc.indices_nonzero(child.is_valid()), pc.add(counts, child.is_valid().cast(pa.int64()))
        tables.append(pa.table({"row": rows, "key": pa.repeat(literal(name), len(rows)), "value": child.drop_null()}))
    try:
        entries = pa.concat_tables(tables, promote_options="permissive").sort_by("row")
    except pa.ArrowTypeError:
        raise ValueError("its values have several types") from None
    return [counts, entries["key"].combine_chunks(), entries["value"].combine_chunks()]


def _from_decoded(items: list[Any], type: DataType, spec: LoadSpec) -> Fitted:
    """Take decoded JSON, in which an object is a tuple of pairs and a number is a string. A string may be more JSON."""
    if not type.parts:
        if any(isinstance(item, list | tuple) for item in items):
            raise ValueError(f"it has an array or an object in place of a {type.kind}")
        return fit(pa.array([json.dumps(i) if isinstance(i, bool) else i for i in items], TEXT), type, spec)
    rows = [None if item is None else _parts_of(item, type) for item in items]
    counts = pa.array([None if row is None else len(row) for row in rows], pa.int64())
    if type.kind in _FIELDED:
        children = [[row and row[place] for row in rows] for place in range(len(type.parts))]
    else:
        elements = [*chain.from_iterable(filter(None, rows))]
        children = [[pair[place] for pair in elements] for place in (0, 1)] if type.kind is Kind.MAP else [elements]
    return Fitted(counts, [_from_decoded(*each, spec) for each in zip(children, type.parts, strict=True)])


def _parts_of(item: Any, type: DataType) -> Sequence[Any] | None:
    try:
        if isinstance(item, str) and (item := _DECODER.decode(item.strip() or "null")) is None:
            return None
    except (ValueError, RecursionError):
        raise ValueError(f"as text, a {type.kind} is JSON, and this is not") from None
    if isinstance(item, tuple) and type.kind in (*_FIELDED, Kind.MAP):
        return item if type.kind is Kind.MAP else _by_field(item, type, None)
    if not isinstance(item, list) or type.kind in (Kind.MAP, Kind.USER):
        raise ValueError(f"it is not a JSON {'object' if type.kind in (Kind.MAP, Kind.USER) else 'array'}")
    if type.kind is Kind.TUPLE and len(item) != len(type.parts):
        raise ValueError(f"it does not have {len(type.parts)} items")
    return item
