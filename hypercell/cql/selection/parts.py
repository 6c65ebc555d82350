"""Takes elements, slices and fields of values that are not whole columns, and their write times and TTLs.

The range servers do the same for the first level of a column.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.selection.nodes import Computed, Key, Keys, Node, Part, Stored
from hypercell.cql.terms import Term
from hypercell.cql.terms.columns import required
from hypercell.cql.values import UNSET, Value, split
from hypercell.model.data_types import BIGINT, DataType, Kind, list_of
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type
from hypercell.typed.requests import Aspect, Element, Elements, Field

BoundPart = Element | Elements | Field

_TIMES = list_of(BIGINT)  # it also splits and joins TTLs, since neither looks into the elements


def bind_part(part: Part, values: Sequence[Value]) -> BoundPart:
    if isinstance(part, Key):
        return Element(required(part.key.bind(values), "the key of a selected element"))
    return Elements(_end(part.low, values), _end(part.high, values)) if isinstance(part, Keys) else Field(part)


def part_of(whole: Node, type: DataType, part: Part, in_source: bool) -> Node:
    if in_source and isinstance(whole, Stored) and whole == Stored(whole.column):
        return Stored(whole.column, part)
    return Computed(partial(_take, type), (whole,), part)


def times_of(node: Node, aspect: Aspect, types: Sequence[DataType]) -> Node:
    """The node takes parts of a stored column. `types` are those of the column and of each part in turn."""
    if isinstance(node, Stored):
        return Stored(node.column, node.part, aspect)
    assert isinstance(node, Computed)
    whole = node.arguments[0]
    has_several = all(type.is_multi_cell for type in types[:-1])
    times = times_of(whole, Aspect.WRITETIME if aspect is Aspect.MAX_WRITETIME else aspect, types[:-1])
    function = partial(_take_times, types[-2], has_several, aspect is Aspect.MAX_WRITETIME)
    return Computed(function, (whole, times), node.part)


def _end(term: Term | None, values: Sequence[Value]) -> bytes | None:
    value = term.bind(values) if term else UNSET
    if value is None:
        raise InvalidRequest("an end of a selected slice cannot be null")
    return None if value is UNSET else value


def _picked(type: DataType, part: BoundPart, whole: bytes) -> dict[int, list[bytes | None]]:
    """Return the chosen elements by their indexes, a map's with their keys."""
    items = split(type, whole)
    if isinstance(part, Field):
        return {at: [item] for at, item in enumerate(items) if at == part.index and item is not None}
    low, high = (part.key, part.key) if isinstance(part, Element) else (part.first, part.last)
    key_type, width = compile_type(type.parts[0]), 2 if type.kind is Kind.MAP else 1
    return {
        at: items[at * width : (at + 1) * width]
        for at, key in enumerate(items[::width])
        if not (isinstance(low, bytes) and compare(key_type, key or b"", low) < 0)
        and not (isinstance(high, bytes) and compare(key_type, key or b"", high) > 0)
    }


def _take(type: DataType, part: BoundPart, whole: bytes | None) -> bytes | None:
    if whole is None:
        return None
    picked = list(_picked(type, part, whole).values())
    if not isinstance(part, Elements):
        return picked[0][-1] if picked else None
    return compile_type(type).join(item for entry in picked for item in entry) if picked or type.frozen else None


def _take_times(
    type: DataType, has_several: bool, latest: bool, part: BoundPart, whole: bytes | None, times: bytes | None
) -> bytes | None:
    if whole is None or times is None or not (picked := _picked(type, part, whole)):
        return None
    if not has_several:
        return times
    chosen = [time for at, time in enumerate(split(_TIMES, times)) if at in picked]
    if latest:
        return max(chosen, key=lambda time: int.from_bytes(time or b"", signed=True))
    return compile_type(_TIMES).join(chosen) if isinstance(part, Elements) else chosen[0]
