"""Values from JSON, by Cassandra's rules. Every type also takes a string with its text, or with more JSON."""

from __future__ import annotations

import json
import math
import re
from decimal import Decimal
from itertools import chain, cycle
from typing import Any, NoReturn

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.missing_names import no_column
from hypercell.cql.types import format_type
from hypercell.cql.values import numbers
from hypercell.cql.values.float_text import double_text
from hypercell.cql.values.objects import from_python
from hypercell.cql.values.serialized import BadValue, join
from hypercell.cql.values.text import from_text
from hypercell.model.data_types import DataType, Kind
from hypercell.model.typed_schema import TypedTable


class _Number:
    """Kept as text until its type is known."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} must be in quotes")


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_refuse_constant)
_INTEGERS = frozenset({Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.VARINT})
_SHAPES = {_Number: "a number", bool: "a boolean", str: "a string", list: "an array", dict: "an object"}


def from_json(type: DataType, text: str) -> bytes | None:
    return _value(type, _decode(text))


def row_from_json(table: TypedTable, text: str) -> dict[str, bytes | None]:
    """Return the values of the columns that INSERT JSON names."""
    if not isinstance(parsed := _decode(text), dict):
        raise InvalidRequest(f"INSERT JSON needs an object, not {shown(text)}")
    row = {}
    for name, item in _by_name(parsed).items():
        if name not in table.by_name:
            raise no_column(table, name)
        try:
            row[name] = _value(table.by_name[name].type, item)
        except BadValue as error:
            raise InvalidRequest(f"in the JSON for column {shown(name)}: {error}") from None
    return row


def _decode(text: str) -> Any:
    """Like Cassandra, read the first value and ignore the rest."""
    text = text.lstrip(" \t\r\n")
    try:
        parsed, end = _DECODER.raw_decode(text)
        if not isinstance(parsed, str | list | dict) and re.match(
            r"\S" if isinstance(parsed, _Number) else r"\w", text[end:]
        ):
            raise ValueError(f"unexpected text at character {end}")
    except RecursionError:
        raise BadValue("the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadValue(f"{shown(text)} is not JSON: {error}") from None
    return parsed


def _by_name(parsed: dict[str, Any]) -> dict[str, Any]:
    """A key is a name in CQL: in lower case, unless it has quotes of its own.

    As in Cassandra, a key that had to be changed wins over one that was given as the name is.
    """
    names = {key: key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key.lower() for key in parsed}
    return {names[key]: parsed[key] for key in sorted(parsed, key=lambda key: names[key] != key)}


def _value(type: DataType, parsed: Any) -> bytes | None:
    if parsed is None:
        return None
    if type.parts:
        items = _items(type, _decode(parsed) if isinstance(parsed, str) else parsed)
        return join(type, map(_value, cycle(type.parts), items))
    kind = type.kind
    if isinstance(parsed, _Number):
        return _number(type, parsed.text)
    if isinstance(parsed, bool) and kind is Kind.BOOLEAN:
        return from_python(type, parsed)
    if not isinstance(parsed, str) or kind is Kind.COUNTER or (kind is Kind.VARINT and not parsed):
        raise _mismatch(type, parsed)
    if kind is Kind.BLOB and not parsed.startswith("0x"):
        raise BadValue(f"a blob starts with 0x, and {shown(parsed)} does not")
    return from_text(type, parsed[2:] if kind is Kind.BLOB else parsed)


def _items(type: DataType, parsed: Any) -> list[Any]:
    if not isinstance(parsed, dict if type.kind in (Kind.MAP, Kind.USER) else list):
        raise _mismatch(type, parsed)
    if isinstance(parsed, list):
        count = {Kind.TUPLE: len(type.parts), Kind.VECTOR: type.dimension}.get(type.kind, len(parsed))
        if len(parsed) != count:
            raise BadValue(f"{format_type(type)} needs {count} items, not {len(parsed)}")
        return parsed
    if type.kind is Kind.MAP:
        return list(chain.from_iterable(parsed.items()))
    fields = _by_name(parsed)
    items = [fields.pop(name, None) for name in type.field_names]
    if fields:
        raise BadValue(f"type {format_type(type)} has no field {shown(next(iter(fields)))}")
    return items


def _number(type: DataType, text: str) -> bytes:
    whole = text.lstrip("-").isdigit()
    if type.kind in (Kind.FLOAT, Kind.DOUBLE):
        return from_text(type, "0" if text == "-0" else text)
    if type.kind is Kind.DECIMAL:
        # Cassandra goes through a double, so 1.50 becomes 1.5. We do too, unless that would lose digits.
        exact = numbers.parse_decimal(text)
        short = Decimal(double_text(float(text))) if not whole and math.isfinite(float(text)) else exact
        return from_python(type, short if short == exact else exact)
    # Cassandra takes no number below 2^31 for a timestamp, which catches a count of seconds.
    if type.kind in _INTEGERS or (type.kind is Kind.TIMESTAMP and not -(2**31) <= numbers.parse_integer(text) < 2**31):
        return from_text(type, text)
    raise BadValue(f"the number {shown(text)} is not a value of type {type.kind}; try it as a string")


def _mismatch(type: DataType, parsed: Any) -> BadValue:
    return BadValue(f"{_SHAPES.get(parsed.__class__, 'null')} is not a value of type {format_type(type)}")
