"""Arithmetic on decimals, with the precision and the scale that Cassandra gives each result."""

from __future__ import annotations

from collections.abc import Callable
from decimal import (
    MAX_EMAX,
    MIN_EMIN,
    ROUND_05UP,
    ROUND_DOWN,
    ROUND_HALF_EVEN,
    ROUND_HALF_UP,
    Context,
    Decimal,
    DecimalException,
)

from hypercell.cql.values.float_text import double_text
from hypercell.cql.values.numbers import EXACT, MAX_DIGITS, Number, precision_of, scale_of, too_many_digits

MAX_PRECISION = 10_000  # of a sum, a difference or a product
MIN_PRECISION = 32  # of a quotient, a power or a logarithm
MAX_QUOTIENT_SCALE = 1000
MAX_FUNCTION_PRECISION = 1000  # of a power or a logarithm, whose time grows faster than the square of it


def _context(precision: int, rounding: str) -> Context:
    return Context(prec=precision, rounding=rounding, Emax=MAX_EMAX, Emin=MIN_EMIN)


ROUNDED = _context(MAX_PRECISION, ROUND_HALF_UP)


def to_operand(number: Number) -> Decimal:
    """Cassandra goes through a double, so 2 becomes 2.0. We do too, unless that would change an integer."""
    if isinstance(number, Decimal):
        return number
    converted = Decimal(double_text(float(number)))
    if not converted.is_finite():
        raise ArithmeticError(f"{converted} cannot be a decimal")
    return converted if isinstance(number, float) or converted == number else Decimal(number)


def add_exactly(a: Decimal, b: Decimal) -> Decimal:
    scale = max(scale_of(a), scale_of(b))
    if any(number and number.adjusted() + scale > MAX_DIGITS for number in (a, b)):
        raise too_many_digits()
    return EXACT.add(a, b)


def quotient(a: Decimal, b: Decimal, scale: int, rounding: str) -> Decimal:
    """Return a / b, rounded to so many places."""
    if not b:
        raise ZeroDivisionError("division by zero")
    digits = a.adjusted() - b.adjusted() + scale if a else 0
    if digits > MAX_DIGITS:
        raise too_many_digits()
    # ROUND_05UP leaves a trace of the digits that it drops, so that rounding again is as good as rounding once.
    longer = _context(max(digits, 0) + 3, ROUND_05UP).divide(a, b)
    return longer.quantize(Decimal((0, (1,), -scale)), rounding, EXACT)


def divide(a: Decimal, b: Decimal) -> Decimal:
    scale = max(MIN_PRECISION - (a.adjusted() - b.adjusted()), scale_of(a), scale_of(b), MIN_PRECISION)
    return quotient(a, b, min(scale, MAX_QUOTIENT_SCALE), ROUND_HALF_UP).normalize(EXACT)


def remainder(a: Decimal, b: Decimal) -> Decimal:
    whole, preferred = quotient(a, b, 0, ROUND_DOWN).normalize(EXACT), scale_of(a) - scale_of(b)
    if not whole:
        return a
    if scale_of(whole) < preferred:
        whole = whole.quantize(Decimal((0, (1,), -preferred)), context=EXACT)
    return EXACT.subtract(a, EXACT.multiply(whole, b))


def round_half_up(number: Decimal) -> Decimal:
    return quotient(number, Decimal(1), 0, ROUND_HALF_UP)


def exp(number: Decimal) -> Decimal:
    return _approximate(Context.exp, number)


def log(number: Decimal) -> Decimal:
    return _approximate(Context.ln, _positive(number))


def log10(number: Decimal) -> Decimal:
    result = _approximate(Context.log10, _positive(number))
    padded = Decimal((0, (1,), result.adjusted() + 1 - max(MIN_PRECISION, precision_of(result))))
    return result and result.quantize(padded, context=EXACT)  # even an exact one has all its digits


def _positive(number: Decimal) -> Decimal:
    if number <= 0:
        raise ArithmeticError("only a positive number has a logarithm")
    return number


def _approximate(function: Callable[[Context, Decimal], Decimal], number: Decimal) -> Decimal:
    context = _context(min(max(MIN_PRECISION, precision_of(number)), MAX_FUNCTION_PRECISION), ROUND_HALF_EVEN)
    try:
        return function(context, context.plus(number))
    except DecimalException:
        raise ArithmeticError("the result is too large for a decimal") from None
