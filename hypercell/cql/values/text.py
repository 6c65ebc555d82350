"""Values from the text of a constant or a JSON string, and the text of values of native types."""

from __future__ import annotations

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from uuid import UUID

from hypercell.cql.errors import shown
from hypercell.cql.values import numbers, temporal
from hypercell.cql.values.durations import duration_text, parse_duration
from hypercell.cql.values.float_text import double_text, float_text
from hypercell.cql.values.objects import from_python, to_python
from hypercell.cql.values.serialized import BadValue, join, validate
from hypercell.model.data_types import DataType, Kind

_HEX = re.compile("[0-9a-fA-F]*")
_UUID = re.compile("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_IPV4 = re.compile(r"[0-9]{1,10}(\.[0-9]{1,10}){0,3}")


def parse_hex(text: str) -> bytes:
    if len(text) % 2 or not _HEX.fullmatch(text):
        raise BadValue(f"{shown(text)} is not an even number of hexadecimal digits")
    return bytes.fromhex(text)


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", ""):
        raise BadValue(f"{shown(text)} is not a boolean")
    return text.lower() == "true"


def _parse_uuid(text: str) -> UUID:
    if not _UUID.fullmatch(text):
        raise BadValue(f"{shown(text)} is not a UUID")
    return UUID(text)


def _parse_inet(text: str) -> IPv4Address | IPv6Address:
    """Cassandra would also look up a host's name."""
    try:
        if _IPV4.fullmatch(text):  # as in inet_aton, the last number fills the bytes that are left
            *first, last = map(int, text.split("."))
            return IPv4Address(bytes(first) + last.to_bytes(4 - len(first)))
        address = IPv6Address(text[1:-1] if text[0] + text[-1] == "[]" else text)
    except (ValueError, OverflowError):
        raise BadValue(f"{shown(text)} is not an IP address") from None
    return address.ipv4_mapped or address


def _inet_text(address: IPv4Address | IPv6Address) -> str:
    if isinstance(address, IPv4Address) or address.ipv4_mapped:
        return str(IPv4Address(address.packed[-4:]))
    return ":".join(group.lstrip("0") or "0" for group in address.packed.hex(":", 2).split(":"))


_FORMS: dict[Kind, tuple[Callable[[str], Any], Callable[[Any], str]]] = {
    **dict.fromkeys(numbers.INTEGER_BYTES, (numbers.parse_integer, str)),
    **dict.fromkeys([Kind.ASCII, Kind.TEXT], (str, str)),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], (_parse_uuid, str)),
    Kind.BLOB: (parse_hex, bytes.hex),
    Kind.BOOLEAN: (_parse_boolean, lambda truth: "true" if truth else "false"),
    Kind.DATE: (temporal.parse_date, temporal.date_text),
    Kind.DECIMAL: (numbers.parse_decimal, numbers.EXACT.to_sci_string),
    Kind.DOUBLE: (numbers.parse_double, double_text),
    Kind.DURATION: (parse_duration, duration_text),
    Kind.FLOAT: (numbers.parse_float, float_text),
    Kind.INET: (_parse_inet, _inet_text),
    Kind.TIME: (temporal.parse_time, temporal.time_text),
    Kind.TIMESTAMP: (temporal.parse_timestamp, temporal.timestamp_text),
    Kind.VARINT: (numbers.parse_integer, numbers.integer_text),
}


def from_text(type: DataType, text: str) -> bytes:
    """The empty string gives the empty value, if the type has one. A blob's text has no `0x`."""
    if type.kind in (Kind.TUPLE, Kind.USER):
        return _parse_fields(type, text)
    if type.parts or not (text or type.kind is Kind.BOOLEAN):
        return validate(type, parse_hex(text))
    return from_python(type, _FORMS[type.kind][0](text))


def to_text(type: DataType, value: bytes) -> str:
    """For a native type. The empty value gives the empty string."""
    return _FORMS[type.kind][1](to_python(type, value)) if value else ""


def _parse_fields(type: DataType, text: str) -> bytes:
    """Cassandra's oldest form of a tuple: '1:@:a\\:b' is (1, null, 'a:b')."""
    fields = re.split(r"(?<!\\):", text, maxsplit=len(type.parts)) if text else []
    if len(fields) > len(type.parts):
        raise BadValue(f"{shown(text)} has more than {len(type.parts)} fields")
    parts = zip(type.parts, fields, strict=False)
    return join(type, [None if f == "@" else from_text(part, re.sub(r"\\([:@])", r"\1", f)) for part, f in parts])
