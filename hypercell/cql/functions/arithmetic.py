"""The operators. Integers wrap round as in Java, and the result has the wider of the operands' types."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import product
from typing import Any

from hypercell.cql.functions import decimals
from hypercell.cql.functions.signatures import KEYSPACE, Function, on_objects
from hypercell.cql.functions.times import TEMPORAL_SHIFTS
from hypercell.cql.syntax import ast
from hypercell.cql.values.numbers import INTEGER_BYTES, Number, to_float, to_integer
from hypercell.model import data_types as types
from hypercell.model.data_types import DataType

NUMBER_TYPES = (
    *(types.TINYINT, types.SMALLINT, types.INT, types.BIGINT, types.COUNTER, types.VARINT),
    *(types.FLOAT, types.DOUBLE, types.DECIMAL),
)
OPERATORS = {"+": "_add", "-": "_substract", "*": "_multiply", "/": "_divide", "%": "_modulo"}  # Cassandra's spelling
NEGATE = "_negate"

_INTEGER_BY_SIZE = {1: types.TINYINT, 2: types.SMALLINT, 4: types.INT, 8: types.BIGINT}
_FRACTIONAL_BY_SIZE = {4: types.FLOAT, 8: types.DOUBLE}
_SIZES = {**INTEGER_BYTES, **{type.kind: size for size, type in _FRACTIONAL_BY_SIZE.items()}}


def operator_name(operation: ast.Operation) -> ast.Name:
    return ast.Name(KEYSPACE, OPERATORS[operation.operator] if len(operation.operands) == 2 else NEGATE)


def wrapped(type: DataType, number: Number) -> Number:
    """Cut a result down to an integer type of fixed size. Other types take it as it is."""
    return to_integer(number, INTEGER_BYTES[type.kind]) if type.kind in INTEGER_BYTES else number


def divide_integers(a: int, b: int) -> int:
    """Round towards zero."""
    if b == 0:
        raise ZeroDivisionError("division by zero")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide_floats(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


_COMMON: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ON_INTEGERS = _COMMON | {"/": divide_integers, "%": lambda a, b: a - b * divide_integers(a, b)}
_ON_FLOATS = _COMMON | {"/": _divide_floats, "%": lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan}
_ON_DECIMALS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": decimals.ROUNDED.add,
    "-": decimals.ROUNDED.subtract,
    "*": decimals.ROUNDED.multiply,
    "/": decimals.divide,
    "%": decimals.remainder,
}


def _result_type(left: DataType, right: DataType) -> DataType:
    size = max(_SIZES.get(left.kind, 99), _SIZES.get(right.kind, 99))
    if {left, right} & {types.FLOAT, types.DOUBLE, types.DECIMAL}:
        return _FRACTIONAL_BY_SIZE.get(size, types.DECIMAL)
    return _INTEGER_BY_SIZE.get(size, types.VARINT)


def _on_numbers(sign: str, left: DataType, right: DataType) -> Function:
    result = _result_type(left, right)
    compute: Callable[[Any, Any], Any]
    converters: list[Callable[[Any], Any]]
    if result == types.DECIMAL:
        compute = _ON_DECIMALS[sign]
        converters = [Decimal if type == types.VARINT else decimals.to_operand for type in (left, right)]
    elif result in (types.FLOAT, types.DOUBLE):
        compute, converters = _ON_FLOATS[sign], [to_float if result == types.FLOAT else float] * 2
    else:
        compute, converters = _ON_INTEGERS[sign], [int, int]
    first, second = converters
    return _binary(sign, left, right, result, lambda a, b: wrapped(result, compute(first(a), second(b))))


def _binary(sign: str, left: DataType, right: DataType, result: DataType, compute: Callable[..., Any]) -> Function:
    return on_objects(OPERATORS[sign], (left, right), result, compute, heading=f"{{}} {sign} {{}}")


def _negation(type: DataType) -> Function:
    negate = Decimal.copy_negate if type == types.DECIMAL else lambda number: wrapped(type, -number)
    return on_objects(NEGATE, (type,), type, negate, heading="-{}")


def functions() -> Iterator[Function]:
    for sign, left, right in product(OPERATORS, NUMBER_TYPES, NUMBER_TYPES):
        yield _on_numbers(sign, left, right)
    yield from map(_negation, NUMBER_TYPES)
    for (sign, type), shift in TEMPORAL_SHIFTS.items():
        yield _binary(sign, type, types.DURATION, type, shift)
    for left, right in product((types.ASCII, types.TEXT), repeat=2):
        yield _binary("+", left, right, left if left == right else types.TEXT, operator.add)
