"""CAST, and the functions to and from blobs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec.structs import replace

from hypercell.cql.functions import times
from hypercell.cql.functions.arithmetic import NUMBER_TYPES, wrapped
from hypercell.cql.functions.signatures import KEYSPACE, Function, on_objects, spellings
from hypercell.cql.syntax import ast
from hypercell.cql.values import from_python, numbers, to_text, validate
from hypercell.cql.values.float_text import double_text, float_text
from hypercell.model import data_types as types
from hypercell.model.data_types import ASCII, BLOB, DATE, TEXT, TIMESTAMP, TIMEUUID, DataType

_WITH_TEXT = (*NUMBER_TYPES, types.BOOLEAN, DATE, types.INET, types.TIME, TIMESTAMP, TIMEUUID, types.UUID)


def cast_name(type: DataType) -> ast.Name:
    return ast.Name(KEYSPACE, f"cast_as_{type.kind}")


def _to_varint(number: numbers.Number) -> int:
    if isinstance(number, float) and not math.isfinite(number):
        return numbers.to_integer(number, 8)
    return numbers.whole_part(Decimal(number))


def _converter(source: DataType, target: DataType) -> Callable[[Any], Any]:
    if target == types.DECIMAL:
        text = {types.FLOAT: float_text, types.DOUBLE: double_text}.get(source)
        return (lambda number: Decimal(text(number))) if text else Decimal
    special: dict[DataType, Callable[[Any], Any]] = {
        types.FLOAT: numbers.to_float,
        types.DOUBLE: numbers.to_double,
        types.VARINT: _to_varint,
    }
    return special.get(target, partial(wrapped, target))


def _as_text(source: DataType, value: bytes | None) -> bytes | None:
    return from_python(ASCII, to_text(source, value)) if value else None


def _casts() -> Iterator[Function]:
    for source in NUMBER_TYPES:
        for target in NUMBER_TYPES:
            if target not in (source, types.COUNTER):
                yield on_objects(cast_name(target).name, (source,), target, _converter(source, target))
    for source, target in ((TIMEUUID, DATE), (TIMEUUID, TIMESTAMP), (TIMESTAMP, DATE), (DATE, TIMESTAMP)):
        yield on_objects(cast_name(target).name, (source,), target, partial(times.convert, source, target))
    for source in _WITH_TEXT:
        for target in (ASCII, TEXT):
            call = partial(_as_text, source)
            yield Function(name=cast_name(target).name, parameters=(source,), returns=target, call=call)
    yield Function(name=cast_name(TEXT).name, parameters=(ASCII,), returns=TEXT, call=_unchanged)


def _unchanged(value: bytes | None) -> bytes | None:
    return value


def _from_blob(type: DataType, value: bytes | None) -> bytes | None:
    return None if value is None else validate(type, value)


def functions() -> Iterator[Function]:
    for cast in _casts():
        for name in (cast.name, f"castAs{cast.returns.kind.title()}"):
            yield replace(cast, name=name, heading=f"cast({{}} as {cast.returns.kind})")
    for type_name, type in types.NATIVE_TYPES.items():
        if type != BLOB:
            for name in spellings(f"{type_name}_as_blob"):
                yield Function(name=name, parameters=(type,), returns=BLOB, call=_unchanged)
            for name in spellings(f"blob_as_{type_name}"):
                yield Function(name=name, parameters=(BLOB,), returns=type, call=partial(_from_blob, type))
