"""Numbers as bytes and from text, and Java's conversions between them."""

from __future__ import annotations

import math
import re
import struct
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from hypercell.cql.errors import shown
from hypercell.cql.values.serialized import BadValue
from hypercell.model.data_types import MAX_NUMBER_BYTES, Kind

Number = int | float | Decimal

INTEGER_BYTES = {Kind.TINYINT: 1, Kind.SMALLINT: 2, Kind.INT: 4, Kind.BIGINT: 8, Kind.COUNTER: 8}
MAX_DIGITS = math.ceil((8 * MAX_NUMBER_BYTES - 1) * math.log10(2))
EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)

_FLOAT = struct.Struct(">f")
_INTEGER_TEXT = re.compile(r"[+-]?[0-9]+")
_DECIMAL_TEXT = r"(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_IS_DECIMAL = re.compile(rf"[+-]?{_DECIMAL_TEXT}").fullmatch
_FLOAT_TEXT = re.compile(rf"\s*([+-]?(?:NaN|Infinity))\s*|\s*([+-]?{_DECIMAL_TEXT})[fFdD]?\s*", re.ASCII)


def pack_integer(number: int, size: int) -> bytes:
    try:
        return number.to_bytes(size, signed=True)
    except OverflowError:
        raise BadValue(f"{shown(integer_text(number))} does not fit {8 * size} bits") from None


def unpack_integer(value: bytes) -> int:
    return int.from_bytes(value, signed=True)


def pack_varint(number: int) -> bytes:
    size = (~number if number < 0 else number).bit_length() // 8 + 1
    if size > MAX_NUMBER_BYTES:
        raise too_many_digits()
    return number.to_bytes(size, signed=True)


def pack_decimal(number: Decimal) -> bytes:
    if not number.is_finite():
        raise BadValue(f"{number} is not a decimal")
    scale = scale_of(number)
    if not -(2**31) <= scale < 2**31:
        raise BadValue(f"the exponent of the decimal {shown(str(number))} is out of range")
    return pack_integer(scale, 4) + pack_varint(whole_part(number.scaleb(scale, EXACT)))


def unpack_decimal(value: bytes) -> Decimal:
    return Decimal(unpack_integer(value[4:])).scaleb(-unpack_integer(value[:4]), EXACT)


def scale_of(number: Decimal) -> int:
    """Return the number of places after the point, which is negative for 1E+3."""
    return -int(number.as_tuple().exponent)


def precision_of(number: Decimal) -> int:
    return len(number.as_tuple().digits)


def whole_part(number: Decimal) -> int:
    if not number or number.adjusted() < 0:
        return 0
    if number.adjusted() >= MAX_DIGITS:
        raise too_many_digits()
    return int(number)


def too_many_digits() -> BadValue:
    return BadValue(f"a number's digits take more than the limit of {MAX_NUMBER_BYTES} bytes")


def integer_text(number: int) -> str:
    """Unlike `str`, this has no limit of 4,300 digits."""
    return str(Decimal(number))


def parse_integer(text: str) -> int:
    if not _INTEGER_TEXT.fullmatch(text):
        raise BadValue(f"{shown(text)} is not an integer")
    return int(text) if len(text) < 100 else whole_part(Decimal(text))


def parse_decimal(text: str) -> Decimal:
    try:
        if _IS_DECIMAL(text):
            return Decimal(text, EXACT)
    except ArithmeticError:
        raise BadValue(f"the exponent of the decimal {shown(text)} is out of range") from None
    raise BadValue(f"{shown(text)} is not a decimal")


def parse_double(text: str) -> float:
    return float(_float_text(text))


def parse_float(text: str) -> float:
    return to_float(_float_text(text))


def to_double(number: Number | str) -> float:
    try:
        return float(number)
    except OverflowError:
        return -math.inf if Decimal(number) < 0 else math.inf


def to_float(number: Number | str) -> float:
    """Return the nearest 32-bit float."""
    double = to_double(number)
    nearest = _narrowed(double)
    other = 2 * double - nearest
    if isinstance(number, float) or not math.isfinite(other) or other == nearest or other != _narrowed(other):
        return nearest
    # The double lies halfway between two floats, so the digits that it lost decide.
    error = Decimal(number).compare(Decimal(double))
    return max(nearest, other) if error > 0 else min(nearest, other) if error < 0 else nearest


def to_integer(number: Number, size: int) -> int:
    """As a cast in Java: a float saturates at 32 or 64 bits, a fraction is cut off, and high bits are dropped."""
    if isinstance(number, float):
        limit = 1 << (8 * max(size, 4) - 1)
        number = 0 if math.isnan(number) else int(max(-limit, min(limit - 1, number)))
    elif isinstance(number, Decimal):
        number = 0 if scale_of(number) <= -64 else whole_part(number)
    half = 1 << (8 * size - 1)
    return (number + half) % (2 * half) - half


def _narrowed(double: float) -> float:
    try:
        return float(_FLOAT.unpack(_FLOAT.pack(double))[0])
    except OverflowError:
        return math.copysign(math.inf, double)


def _float_text(text: str) -> str:
    if not (match := _FLOAT_TEXT.fullmatch(text)):
        raise BadValue(f"{shown(text)} is not a number")
    return "NaN" if "NaN" in text else match[1] or match[2]
