"""From a column's plain Arrow type to another, exactly or not at all. The arrays are whole, not slices."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import pc
from hypercell.bulk.typed.arrow_types import NUMBERS, field_names, is_list, is_string
from hypercell.bulk.typed.decimals import exact_numbers
from hypercell.bulk.typed.value_text import to_text
from hypercell.model.data_types import DataType, Kind


def cast(array: Any, type: DataType, wanted: Any) -> Any:
    """Raise ValueError if a value would change."""
    if array.type == wanted and not type.parts:
        return array
    if pa.types.is_dictionary(wanted):
        return cast(array, type, wanted.value_type).dictionary_encode().cast(wanted)
    if is_string(wanted):
        return to_text(array, type).cast(wanted)
    if type.parts:
        return _with_parts(array, type, wanted)
    if type.kind is Kind.DURATION and pa.types.is_duration(wanted):
        array = _nanoseconds(array)
    elif type.kind in NUMBERS:
        return array.cast(wanted) if pa.types.is_floating(wanted) else exact_numbers(array, wanted)
    return _exactly(getattr(array, "storage", array), wanted)


def children_of(array: Any) -> list[Any]:
    """Return an array for each of the type's parts."""
    if pa.types.is_map(array.type):
        return [array.keys, array.items]
    return [*map(array.field, range(array.type.num_fields))] if pa.types.is_struct(array.type) else [array.values]


def _with_parts(array: Any, type: DataType, wanted: Any) -> Any:
    kind: Any
    children, buffers = children_of(array), array.buffers()[: array.type.num_buffers]
    if pa.types.is_struct(array.type) and pa.types.is_struct(wanted):
        by_name = dict(zip(field_names(type), zip(children, type.parts, strict=True), strict=True))
        if unknown := {*wanted.names} - by_name.keys():
            raise ValueError(f"it has no field {min(unknown)!r}")
        children, kind = [cast(*by_name[field.name], field.type) for field in wanted], wanted
    elif type.kind is Kind.MAP and pa.types.is_map(wanted):
        parts = [*map(cast, children, type.parts, [wanted.key_type, wanted.item_type])]
        children, kind = [pa.StructArray.from_arrays(parts, fields=[wanted.key_field, wanted.item_field])], wanted
    elif is_list(array.type) and is_list(wanted):
        children = [cast(children[0], type.parts[0], wanted.value_type)]
        kind = pa.list_(wanted.value_type, type.dimension or -1)
    else:
        raise ValueError(f"it is a {type.kind}")
    rebuilt = pa.Array.from_buffers(kind, len(array), buffers, children=children)
    return rebuilt if kind is wanted else rebuilt.cast(wanted)


def _exactly(array: Any, wanted: Any) -> Any:
    """Arrow's safe casts still round floats, and cut the time off a date. So compare what comes back."""
    changed = array.cast(wanted)
    same = pc.equal(changed.cast(array.type), array)
    if pa.types.is_floating(array.type):
        same = pc.or_(same, pc.is_nan(array))
    if same.false_count:
        raise ValueError(f"{array.filter(pc.invert(same))[0]} would change")
    return changed


def _nanoseconds(intervals: Any) -> Any:
    words = pa.Array.from_buffers(pa.int64(), 2 * len(intervals), [None, intervals.buffers()[1]])
    pairs = pa.Array.from_buffers(pa.list_(pa.int64(), 2), len(intervals), intervals.buffers()[:1], children=[words])
    if pc.any(pc.list_element(pairs, 0).cast(pa.bool_())).as_py():
        raise ValueError("a duration has months or days, whose length varies")
    return pc.list_element(pairs, 1).view(pa.duration("ns"))
