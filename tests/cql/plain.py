"""What the kernels for values do, in plain Python and written apart from them."""

import math
import struct
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import cycle
from uuid import UUID

from hypercell.model.data_types import Kind

WIDTHS = {
    **dict.fromkeys([Kind.BOOLEAN, Kind.TINYINT], 1),
    Kind.SMALLINT: 2,
    **dict.fromkeys([Kind.INT, Kind.FLOAT, Kind.DATE], 4),
    **dict.fromkeys([Kind.BIGINT, Kind.COUNTER, Kind.DOUBLE, Kind.TIME, Kind.TIMESTAMP], 8),
    **dict.fromkeys([Kind.UUID, Kind.TIMEUUID], 16),
}
MAY_BE_EMPTY = set(Kind) - {Kind.TINYINT, Kind.SMALLINT, Kind.DATE, Kind.TIME, Kind.DURATION}
MAY_BE_EMPTY -= {Kind.LIST, Kind.SET, Kind.MAP, Kind.VECTOR}
_SIGNED = {Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.COUNTER, Kind.TIMESTAMP, Kind.VARINT}
_WITH_FIELDS = (Kind.TUPLE, Kind.USER)


def varint(number):
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)


def vint(number):
    extra = next(extra for extra in range(9) if extra == 8 or number < 1 << 7 * (extra + 1))
    return (int("1" * extra + "0" * (8 - extra), 2) << 8 * extra | number).to_bytes(extra + 1)


def _take(data, size):
    if size > len(data):
        raise ValueError("too short")
    return data[:size], data[size:]


def _take_vint(data):
    first, data = _take(data, 1)
    bits = f"{first[0]:08b}"
    more, data = _take(data, len(bits) - len(bits.lstrip("1")))
    return int.from_bytes(bytes([int(bits.lstrip("1") or "0", 2)]) + more), data


def join(type, parts):
    if type.kind is Kind.VECTOR:
        return b"".join(part if type.fixed_size else vint(len(part)) + part for part in parts)
    count = (len(parts) // len(type.parts)).to_bytes(4) if type.is_collection else b""
    return count + b"".join(b"\xff" * 4 if part is None else len(part).to_bytes(4) + part for part in parts)


def split(type, data):
    """Raise ValueError if the sizes are wrong."""
    parts, count = [], type.dimension or len(type.parts)
    if type.is_collection:
        head, data = _take(data, 4)
        count = int.from_bytes(head) * len(type.parts)
    while len(parts) < count and (data or type.kind not in _WITH_FIELDS):
        if type.kind is not Kind.VECTOR:
            head, data = _take(data, 4)
            size = int.from_bytes(head, signed=True)
        elif not (size := type.parts[0].fixed_size):
            size, rest = _take_vint(data)
            if data != vint(size) + rest:
                raise ValueError("a padded vint")
            data = rest
        part, data = (None, data) if size < 0 else _take(data, size)
        parts.append(part)
    if data:
        raise ValueError("too long")
    return parts


def normalise(type, value):
    """Raise ValueError if the value is not valid."""
    if not type.parts:
        if not _is_valid(type.kind, value):
            raise ValueError("invalid")
        return value
    parts = [None if part is None else normalise(inner, part) for inner, part in _typed(type, value)]
    if None in parts and type.kind not in _WITH_FIELDS:
        raise ValueError("null")
    if type.kind in (Kind.SET, Kind.MAP):
        entries = {}
        for at in range(0, len(parts), len(type.parts)):
            entry = entries.setdefault(order(type.parts[0], parts[at]), [parts[at]])
            entry[1:] = parts[at + 1 : at + len(type.parts)]
        parts = [part for key in sorted(entries) for part in entries[key]]
    return join(type, parts)


def _typed(type, value):
    return zip(cycle(type.parts), split(type, value))


def _is_valid(kind, value):
    if not value:
        return kind in MAY_BE_EMPTY
    if kind in (Kind.ASCII, Kind.TEXT):
        return value.decode("ascii" if kind is Kind.ASCII else "utf-8")
    if kind is Kind.DURATION:
        months, value = _take_vint(value)
        days, value = _take_vint(value)
        signs = {field % 2 for field in (months, days, _take_vint(value)[0]) if field}
        return max(months, days) < 2**32 and len(signs) < 2
    if kind in WIDTHS:
        return len(value) == WIDTHS[kind] and (kind is not Kind.TIMEUUID or value[6] >> 4 == 1)
    return {Kind.INET: len(value) in (4, 16), Kind.DECIMAL: len(value) > 4}.get(kind, True)


def order(type, value):
    """Return an object that sorts as the value does."""
    return (0,) if value is None else (2, _order(type, value)) if value else (1,)


def _order(type, value):
    kind = type.kind
    if type.parts:
        parts = [order(*part) for part in _typed(type, value)]
        return tuple(parts + [(0,)] * (len(type.parts) - len(parts)) if kind in _WITH_FIELDS else parts)
    if kind in _SIGNED:
        return int.from_bytes(value, signed=True)
    if kind in (Kind.FLOAT, Kind.DOUBLE):
        [number] = struct.unpack(">f" if kind is Kind.FLOAT else ">d", value)
        return (1,) if math.isnan(number) else (0, number, math.copysign(1, number))
    if kind is Kind.DECIMAL:
        context = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
        return Decimal(int.from_bytes(value[4:], signed=True)).scaleb(-int.from_bytes(value[:4], signed=True), context)
    if kind in (Kind.UUID, Kind.TIMEUUID):
        version = value[6] >> 4
        tail = struct.unpack("8b" if kind is Kind.TIMEUUID else "8B", value[8:])
        return version, UUID(bytes=value).time if version == 1 else value[:8], tail
    return value != b"\0" if kind is Kind.BOOLEAN else value
