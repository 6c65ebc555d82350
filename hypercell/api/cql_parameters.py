"""Python objects as the values of a statement's bind markers. docs/python.md lists what each type takes."""

from __future__ import annotations

import dataclasses
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from itertools import cycle
from typing import Any
from uuid import UUID

from hypercell.api.values import Timestamp
from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.prepared import Prepared
from hypercell.cql.types import format_type
from hypercell.cql.values import UNSET, Duration, Value, from_python, from_text, join
from hypercell.cql.values.numbers import INTEGER_BYTES, to_double, to_float
from hypercell.model.data_types import DataType, Kind
from hypercell.model.missing import is_missing
from hypercell.model.timestamps import EPOCH
from hypercell.model.units import SECOND, counted

CqlParameters = Iterable[Any] | Mapping[str, Any]

_MILLISECOND = timedelta(milliseconds=1)
_FINER_THAN_MILLISECONDS = re.compile(r"\.[0-9]{3}0*+[1-9]")
_TOO_FINE = "it is finer than a millisecond, which is what a timestamp counts"
_STRINGS = (str, bytes, bytearray, memoryview)
_ALSO_FROM_TEXT = frozenset(
    {Kind.DATE, Kind.DECIMAL, Kind.DURATION, Kind.INET, Kind.TIME, Kind.TIMESTAMP, Kind.TIMEUUID, Kind.UUID}
)


class WrongType(InvalidRequest, TypeError):
    """A parameter of a class that its CQL type does not take."""


def collected(parameters: CqlParameters) -> Sequence[Any] | Mapping[str, Any]:
    if isinstance(parameters, Mapping):
        return parameters
    if isinstance(parameters, (*_STRINGS, Set)) or not isinstance(parameters, Iterable):
        raise TypeError(f"parameters must be a sequence or a mapping, not {type(parameters).__name__}")
    return [*parameters]


def bind(parameters: Sequence[Any] | Mapping[str, Any], prepared: Prepared) -> list[Value]:
    markers = prepared.markers
    given = _by_name(parameters, prepared) if isinstance(parameters, Mapping) else parameters
    if len(given) != len(markers):
        has = counted(len(markers), "bind marker")
        raise InvalidRequest(f"the statement has {has}, but was given {counted(len(given), 'parameter')}")
    values: list[Value] = []
    for marker, value in zip(markers, given, strict=True):
        try:
            values.append(UNSET if value is UNSET else serialize(marker.type, value))
        except InvalidRequest as error:
            kind = WrongType if isinstance(error, WrongType) else InvalidRequest
            raise kind(f"parameter {len(values) + 1}, for {shown(marker.name)}: {error.cause}") from None
    return values


def serialize(type: DataType, value: Any) -> bytes | None:
    """Return the protocol's bytes for an object, and None for null."""
    if is_missing(value, (type.kind,)):
        return None
    if type.parts:
        return join(type, [serialize(*each) for each in _parts(type, value)])
    if isinstance(value, str) and value and type.kind in _ALSO_FROM_TEXT:
        if type.kind is Kind.TIMESTAMP and _FINER_THAN_MILLISECONDS.search(value):
            raise InvalidRequest(_TOO_FINE)
        return from_text(type, value)
    convert, expected = _NATIVE[type.kind]
    if (converted := convert(value)) is None:
        raise _wrong_type(type, expected, value)
    return from_python(type, converted)


def _by_name(parameters: Mapping[str, Any], prepared: Prepared) -> list[Any]:
    """CQL folds `:userId` to lower case, like any name."""
    if prepared.has_unnamed_markers:
        raise InvalidRequest("a statement with ? takes a sequence of parameters; for a mapping, write :name")
    known = {str(name).lower(): value for name, value in parameters.items()} | {**parameters}
    if missing := [marker.name for marker in prepared.markers if marker.name not in known]:
        raise InvalidRequest(f"no parameter is given for the bind marker {shown(missing[0])}")
    return [known[marker.name] for marker in prepared.markers]


def _wrong_type(type: DataType, expected: str, value: object) -> WrongType:
    return WrongType(f"the type {format_type(type)} takes {expected}, not {value.__class__.__name__}")


def _parts(type: DataType, value: Any) -> Iterable[tuple[DataType, Any]]:
    """Pair each element or field with its type. A map's keys and values alternate."""
    if type.kind is Kind.USER and (fields := _fields_of(value)) is not None:
        if unknown := [name for name in fields if name not in type.field_names]:
            raise InvalidRequest(f"the type {type.name} has no field {shown(str(unknown[0]))}")
        return zip(type.parts, map(fields.get, type.field_names), strict=True)
    if type.kind is Kind.MAP:
        pairs = [*value.items()] if isinstance(value, Mapping) else value
        if not isinstance(pairs, tuple | list) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise _wrong_type(type, "a dict", value)
        return [each for pair in pairs for each in zip(type.parts, pair, strict=True)]
    is_unordered = isinstance(value, Set) and not type.is_collection
    if isinstance(value, (*_STRINGS, Mapping)) or is_unordered or not isinstance(value, Iterable):
        raise _wrong_type(type, _CONTAINERS[type.kind], value)
    items = [*value]
    if type.is_collection:
        return [(type.parts[0], item) for item in items]
    if len(items) != (wanted := type.dimension or len(type.parts)):
        raise InvalidRequest(f"the type {format_type(type)} takes {counted(wanted, 'value')}, not {len(items)}")
    return zip(cycle(type.parts), items)


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    """A named tuple from a result knows the names of its fields as they are in CQL."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(getattr(value, "_cql_names", value._fields), value, strict=True))
    return value if isinstance(value, Mapping) else None


# Each of these returns what `from_python` takes, or None for an object of the wrong class.


def _of_class(*classes: type) -> Callable[[Any], Any]:
    return lambda value: value if isinstance(value, classes) else None


def _integer(value: Any) -> int | None:
    """A `Timestamp` counts nanoseconds, which USING TIMESTAMP would take for microseconds."""
    return int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool | Timestamp) else None


def _boolean(value: Any) -> bool | None:
    is_numpys = getattr(value, "dtype", None) == "bool" and not value.shape
    return bool(value) if isinstance(value, bool) or is_numpys else None


def _real(narrow: Callable[[Any], float]) -> Callable[[Any], float | None]:
    def convert(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
            return None
        number = narrow(value if isinstance(value, int | Decimal) else float(value))
        if math.isinf(number) and number != value:
            raise InvalidRequest("the number is too large for its type")
        if isinstance(value, numbers.Integral) and number != int(value):
            raise InvalidRequest("the integer has more digits than its type keeps; give a float if that will do")
        return number

    return convert


def _decimal(value: Any) -> Decimal | None:
    if isinstance(value, float):
        return Decimal(str(value))
    number = value if isinstance(value, Decimal) else _integer(value)
    return None if number is None else Decimal(number)


def _timestamp(value: Any) -> int | None:
    if isinstance(value, Timestamp):
        if value % 10**6:
            raise InvalidRequest(_TOO_FINE)
        return value // 10**6
    if not isinstance(value, date):
        return _integer(value)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    moment = moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment
    return (moment - EPOCH) // _MILLISECOND  # as every driver does, or `datetime.now()` could not be stored


def _date(value: Any) -> int | None:
    if isinstance(value, datetime):
        return None
    return (value - EPOCH.date()).days if isinstance(value, date) else _integer(value)


def _time(value: Any) -> int | None:
    if isinstance(value, time):
        if value.tzinfo:
            raise InvalidRequest("a time of day cannot have a time zone")
        seconds = (value.hour * 60 + value.minute) * 60 + value.second
        return seconds * SECOND + value.microsecond * 1000 + int(getattr(value, "nanosecond", 0))
    if (nanoseconds := _integer(value)) is not None and not 0 <= nanoseconds < 86_400 * SECOND:
        raise InvalidRequest("a time of day counts the nanoseconds from midnight, and this is outside the day")
    return nanoseconds


def _duration(value: Any) -> Duration | None:
    if isinstance(value, timedelta):
        sign, size = -1 if value < timedelta() else 1, abs(value)
        nanoseconds = size.seconds * SECOND + size.microseconds * 1000 + getattr(size, "nanoseconds", 0)
        return Duration(0, sign * size.days, sign * nanoseconds)
    if not isinstance(value, Duration):
        return None
    if not all(isinstance(field, int) and -(2**63) <= field < 2**63 for field in value):
        raise InvalidRequest("a duration's fields must be whole numbers of at most 64 bits")
    return value


_CONTAINERS = {
    Kind.LIST: "a list",
    Kind.SET: "a set",
    Kind.TUPLE: "a tuple",
    Kind.USER: "a dict, a dataclass or a tuple",
    Kind.VECTOR: "a list",
}
_NATIVE: dict[Kind, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys([*INTEGER_BYTES, Kind.VARINT], (_integer, "an int")),
    **dict.fromkeys([Kind.ASCII, Kind.TEXT], (_of_class(str), "a str")),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], (_of_class(UUID), "a UUID or its text")),
    Kind.BLOB: (_of_class(bytes, bytearray, memoryview), "bytes"),
    Kind.BOOLEAN: (_boolean, "a bool"),
    Kind.DATE: (_date, "a date"),
    Kind.DECIMAL: (_decimal, "a Decimal"),
    Kind.DOUBLE: (_real(to_double), "a float"),
    Kind.DURATION: (_duration, "a Duration or a timedelta"),
    Kind.FLOAT: (_real(to_float), "a float"),
    Kind.INET: (_of_class(IPv4Address, IPv6Address), "an IP address or its text"),
    Kind.TIME: (_time, "a time"),
    Kind.TIMESTAMP: (_timestamp, "a datetime"),
}
