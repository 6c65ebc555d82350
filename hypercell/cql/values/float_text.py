"""Floating-point numbers as text, as Java 17 prints them.

The digits always read back as the same number, but are not always the fewest that would: 2^31 as a float is
2.14748365E9, and 1e23 is 1.0E23 but 2e23 is 1.9999999999999998E23. Only for some floats near 1e25, where Java's
arithmetic overflows, and for some subnormal numbers, does our last digit differ.
"""

from __future__ import annotations

import math


def double_text(number: float) -> str:
    if 1e-3 <= abs(number) < 1e7 and len(text := repr(number)) < 16:  # nearly every number that a person wrote
        return text
    return _text(number, precision=53, min_exponent=-1074)


def float_text(number: float) -> str:
    return _text(number, precision=24, min_exponent=-149)


def _text(number: float, precision: int, min_exponent: int) -> str:
    if math.isnan(number):
        return "NaN"
    sign = "-" if math.copysign(1, number) < 0 else ""
    if math.isinf(number) or number == 0:
        return sign + ("Infinity" if number else "0.0")
    ulp_exponent = max(math.frexp(number)[1] - precision, min_exponent)
    if number.is_integer() and abs(number) < 2**63:
        digits, exponent = _integer_digits(int(abs(number)), ulp_exponent)
    else:
        digits, exponent = _fraction_digits(int(math.ldexp(abs(number), -ulp_exponent)), ulp_exponent)
    if not -3 <= exponent < 7:
        return f"{sign}{digits[0]}.{digits[1:] or 0}E{exponent}"
    if exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{sign}{digits[: exponent + 1].ljust(exponent + 1, '0')}.{digits[exponent + 1 :] or 0}"


def _integer_digits(number: int, ulp_exponent: int) -> tuple[str, int]:
    """Only the digits that lie wholly within a quarter of the gap to the next number are rounded away."""
    unit = 10 ** (len(str(1 << max(ulp_exponent - 2, 0))) - 1)
    digits = str((number + unit // 2) // unit * unit)
    return digits.rstrip("0"), len(digits) - 1


def _fraction_digits(mantissa: int, ulp_exponent: int) -> tuple[str, int]:
    """Take digits until what is left is less than half the gap to the next number, as Steele and White do."""
    exponent = math.floor(math.log10(mantissa) + ulp_exponent * math.log10(2) + 1e-9)  # or one too many
    scale = (1 << max(ulp_exponent, 0)) * 10 ** max(-exponent, 0)
    unit = (4 << max(-ulp_exponent, 0)) * 10 ** max(exponent, 0)
    rest = 4 * mantissa * scale
    margin = scale * (1 if mantissa.bit_count() == 1 else 2)  # below a power of two, the gap is half as wide
    digits, places = 0, 0
    at_least = 1 if -3 <= exponent < 8 else 2
    while True:
        digit, rest = divmod(rest, unit)
        digits, places = 10 * digits + digit, places + 1
        low, high = rest < margin, rest + margin > unit
        if (low or high) and places >= at_least:
            break
        rest, margin = 10 * rest, 10 * margin
    if high and (not low or 2 * rest > unit or (2 * rest == unit and digits % 2)):
        digits += 1
    return str(digits).rstrip("0"), exponent + len(str(digits)) - places
