"""Lists, structs and maps as compact JSON, whose leaves have the text that they would have in cells of their own.

A map is an object. Bytes are base64, and a float that JSON cannot represent is the string "nan", "inf" or "-inf".
"""

from __future__ import annotations

import binascii
import json
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT, InJson, conversion_of, joined, literal, pc

_ESCAPED = [chr(code) for code in (ord("\\"), ord('"'), *range(32))]  # the backslash first
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)


def is_container(kind: Any) -> bool:
    return pa.types.is_nested(kind) and not (pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind))


def decoded(array: Any) -> Any:
    """Undo dictionary and run-end encoding, at a cost that follows the array's length and not its dictionary's."""
    if pa.types.is_run_end_encoded(array.type):
        if not len(array):
            return _taken(array.values, pa.nulls(0, pa.int64()))
        first, count = array.find_physical_offset(), array.find_physical_length()  # a slice shares all the runs
        ends, numbers = array.run_ends[first : first + count], pa.array(range(first, first + count))
        runs = pa.RunEndEncodedArray.from_arrays(ends, numbers)
        return _taken(array.values, pc.run_end_decode(runs.slice(array.offset, len(array))))
    return _taken(array.dictionary, array.indices) if pa.types.is_dictionary(array.type) else array


def encoded(values: Any, kind: Any) -> Any:
    if pa.types.is_run_end_encoded(kind):
        ends = pa.array(range(1, len(values) + 1), kind.run_end_type)
        return pa.RunEndEncodedArray.from_arrays(ends, values, kind)
    coded = values.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices.cast(kind.index_type), coded.dictionary, ordered=kind.ordered)


def _taken(values: Any, indices: Any) -> Any:
    """Like `take`, which Arrow does not implement for the view types that Polars uses for strings."""
    values = decoded(values)
    if not (pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type)):
        return values.take(indices)
    buffers = values.buffers()  # validity, the views of 16 bytes each, and the data that they point into
    views = pa.Array.from_buffers(pa.binary(16), len(values), buffers[:2], offset=values.offset).take(indices)
    taken = pa.Array.from_buffers(values.type, len(views), [*views.buffers(), *buffers[2:]])
    return taken.cast(TEXT if pa.types.is_string_view(values.type) else pa.large_binary())


def to_json(array: Any) -> Any:
    array = decoded(array)
    if pa.types.is_struct(array.type):
        keys = [json.dumps(field.name, ensure_ascii=False) + ":" for field in array.type]
        members = [joined(key, _member(child)) for key, child in zip(keys, array.flatten(), strict=True)]
        text = joined("{", pc.binary_join_element_wise(*members, literal(",")), "}") if members else literal("{}")
        return pc.if_else(array.is_valid(), text, pa.nulls(len(array), TEXT))
    if pa.types.is_map(array.type):
        array = as_entry_lists(array)
        keys, items = elements(array).flatten()
        return joined("{", joined_lists(array, joined(_as_string(to_json(keys)), ":", _member(items))), "}")
    conversion = conversion_of(array.type)
    if conversion is None:
        return joined("[", joined_lists(array, _member(elements(array))), "]")
    text = conversion.to_text(array)
    if conversion.in_json is InJson.BASE64:
        coded = [None if data is None else binascii.b2a_base64(data, newline=False) for data in text.to_pylist()]
        return joined('"', pa.array(coded, TEXT), '"')
    if conversion.in_json is InJson.STRING:
        return quoted(text)
    return pc.replace_substring_regex(text, "^-?(nan|inf)$", r'"\0"') if pa.types.is_floating(array.type) else text


def as_entry_lists(maps: Any) -> Any:
    """View maps as lists of entries. Arrow's own cast aborts the process on some slices."""
    kind = pa.list_(maps.type.field(0))
    return pa.Array.from_buffers(kind, len(maps), maps.buffers()[:2], offset=maps.offset, children=[maps.values])


def elements(lists: Any) -> Any:
    """Flatten lists. With no elements, `flatten` would build an empty array, which fails for some types."""
    return lists.flatten() if pc.sum(pc.list_value_length(lists)).as_py() else lists.values[:0]


def _member(array: Any) -> Any:
    return pc.fill_null(to_json(array), literal("null"))


def _as_string(keys: Any) -> Any:
    return pc.if_else(pc.starts_with(keys, '"'), keys, quoted(keys))


def quoted(text: Any) -> Any:
    if pc.any(pc.match_substring_regex(text, r'[\x00-\x1f"\\]')).as_py():
        for character in _ESCAPED:
            text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return joined('"', text, '"')


def joined_lists(lists: Any, members: Any) -> Any:
    """Join each list's elements with commas. `members` holds the text of every element."""
    zero = literal("0").cast(pa.int64())
    ends = pc.cumulative_sum(pc.fill_null(pc.list_value_length(lists).cast(pa.int64()), zero))
    offsets = pa.concat_arrays([pa.repeat(zero, 1), ends])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, members, mask=lists.is_null()), literal(","))


def from_json(text: Any, kind: Any) -> Any:
    try:
        return _built([None if each is None else _DECODER.decode(each) for each in text.cast(TEXT).to_pylist()], kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _built(values: list[Any], kind: Any) -> Any:
    """Build an array from decoded JSON, in which an object is a tuple of pairs and a number is a string."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return encoded(_built(values, kind.value_type), kind)
    if conversion := conversion_of(kind):
        _expect(values, str, bool)
        if conversion.in_json is InJson.BASE64:
            data = [None if each is None else binascii.a2b_base64(str(each), strict_mode=True) for each in values]
            return conversion.from_text(pa.array(data, pa.large_binary()), kind)
        return conversion.from_text(pa.array([json.dumps(v) if type(v) is bool else v for v in values], TEXT), kind)
    _expect(values, tuple if pa.types.is_struct(kind) or pa.types.is_map(kind) else list)
    mask = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        objects = [dict(value or ()) for value in values]
        fields = [_built([each.get(field.name) for each in objects], field.type) for field in kind]
        empty: list[Any] = [None if value is None else {} for value in values]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=mask) if fields else pa.array(empty, kind)
    if pa.types.is_fixed_size_list(kind):
        values = [[None] * kind.list_size if value is None else value for value in values]
        if any(len(value) != kind.list_size for value in values):
            raise ValueError("it has another length")
    sizes, members = [len(value or ()) for value in values], list(chain.from_iterable(filter(None, values)))
    offsets = [0, *accumulate(sizes)]
    if pa.types.is_map(kind):
        key_type = kind.key_type.value_type if pa.types.is_dictionary(kind.key_type) else kind.key_type
        keys = [key if conversion_of(key_type) else _DECODER.decode(key) for key, _ in members]
        keys, items = _built(keys, kind.key_type), _built([item for _, item in members], kind.item_type)
        maps: Any = pa.MapArray
        return maps.from_arrays(offsets, keys, items, type=kind, mask=mask)
    children = _built(members, kind.value_type)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        views: Any = pa.ListViewArray if pa.types.is_list_view(kind) else pa.LargeListViewArray
        return views.from_arrays(offsets[:-1], sizes, children, type=kind, mask=mask)
    if pa.types.is_fixed_size_list(kind):
        return pa.Array.from_buffers(kind, len(values), [pc.invert(mask).buffers()[1]], children=[children])
    lists: Any = pa.ListArray if pa.types.is_list(kind) else pa.LargeListArray
    return lists.from_arrays(offsets, children, type=kind, mask=mask)


def _expect(values: list[Any], *types: type) -> None:
    if not {*types, type(None)}.issuperset(map(type, values)):
        raise ValueError("it has another shape")
