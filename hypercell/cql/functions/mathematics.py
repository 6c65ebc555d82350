"""abs, exp, log, log10 and round. Each gives the type that it takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from hypercell.cql.functions import decimals
from hypercell.cql.functions.arithmetic import NUMBER_TYPES, wrapped
from hypercell.cql.functions.signatures import Function, on_objects
from hypercell.cql.values.numbers import whole_part
from hypercell.model.data_types import DECIMAL, VARINT, DataType


def _exp(number: float) -> float:
    try:
        return math.exp(number)
    except OverflowError:
        return math.inf


def _logarithm(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda number: function(number) if number > 0 else -math.inf if number == 0 else math.nan


def _round(number: float) -> float:
    """A half goes up, so -2.5 gives -2."""
    if isinstance(number, int) or not math.isfinite(number):
        return number
    return float(math.floor(number) + (number - math.floor(number) >= 0.5))


_FORMS: dict[str, tuple[Callable[[Any], Any], Callable[[Decimal], Decimal]]] = {  # for machine numbers and for decimals
    "abs": (abs, Decimal.copy_abs),
    "exp": (_exp, decimals.exp),
    "log": (_logarithm(math.log), decimals.log),
    "log10": (_logarithm(math.log10), decimals.log10),
    "round": (_round, decimals.round_half_up),
}


def _function(name: str, type: DataType) -> Function:
    plain, on_decimal = _FORMS[name]
    if type == DECIMAL:
        return on_objects(name, (type,), type, on_decimal)
    if type == VARINT:
        return on_objects(name, (type,), type, lambda number: whole_part(on_decimal(Decimal(number))))
    return on_objects(name, (type,), type, lambda number: wrapped(type, plain(number)))


def functions() -> Iterator[Function]:
    return (_function(name, type) for name in _FORMS for type in NUMBER_TYPES)
