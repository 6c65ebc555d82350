"""count, sum, avg, min and max. They skip nulls; the sum and the mean of nothing are 0."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import ROUND_HALF_EVEN, Decimal
from fractions import Fraction
from functools import partial

from hypercell.cql.functions import decimals
from hypercell.cql.functions.arithmetic import NUMBER_TYPES, divide_integers, wrapped
from hypercell.cql.functions.signatures import Accumulator, Aggregate, Factory, Request, failure
from hypercell.cql.values import from_python, to_python
from hypercell.cql.values.numbers import scale_of
from hypercell.cql.values.serialized import BadValue
from hypercell.model.data_types import BIGINT, BLOB, DECIMAL, DOUBLE, FLOAT, DataType
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type


class _Count:
    def __init__(self, nulls_too: bool) -> None:
        self._nulls_too, self._count = nulls_too, 0

    def add(self, value: bytes | None = None) -> None:
        self._count += self._nulls_too or value is not None

    def result(self) -> bytes:
        return from_python(BIGINT, self._count)


class _Extreme:
    def __init__(self, type: DataType, direction: int) -> None:
        self._type, self._direction = compile_type(type), direction
        self._best: bytes | None = None

    def add(self, value: bytes | None = None) -> None:
        if value is not None and (self._best is None or compare(self._type, value, self._best) == self._direction):
            self._best = value

    def result(self) -> bytes | None:
        return self._best


class _IntegerTotal:
    """A sum wraps round at the type's size. A mean is that of the true sum."""

    def __init__(self, type: DataType, mean: bool) -> None:
        self._type, self._mean = type, mean
        self._sum = self._count = 0

    def add(self, value: bytes | None = None) -> None:
        if value:
            self._sum += to_python(self._type, value)
            self._count += 1

    def result(self) -> bytes:
        total = divide_integers(self._sum, self._count or 1) if self._mean else wrapped(self._type, self._sum)
        return from_python(self._type, total)


class _FloatTotal:
    """Kahan's compensated sum, in doubles."""

    def __init__(self, type: DataType, mean: bool) -> None:
        self._type, self._mean = type, mean
        self._count = 0
        self._sum = self._error = 0.0
        self._not_finite = 0.0  # the sum of the infinities and NaNs
        self._overflow = Fraction()  # what the sum could not hold

    def add(self, value: bytes | None = None) -> None:
        if not value:
            return
        number = to_python(self._type, value)
        self._count += 1
        corrected = number - self._error
        total = self._sum + corrected
        if math.isfinite(total):
            self._sum, self._error = total, (total - self._sum) - corrected
        elif math.isfinite(number):
            self._overflow += Fraction(number)
        else:
            self._not_finite += number

    def result(self) -> bytes:
        count = self._count if self._mean and self._count else 1
        total = (self._sum + self._error) / count
        if self._overflow:
            exact = (self._overflow + Fraction(self._sum)) / count
            try:
                total = float(exact)
            except OverflowError:
                total = math.inf if exact > 0 else -math.inf
        return from_python(self._type, self._not_finite or total)


class _DecimalTotal:
    """A sum is exact. A mean is a running one, rounded at each step to the places seen so far, as in Cassandra."""

    def __init__(self, mean: bool) -> None:
        self._mean, self._count, self._total = mean, 0, Decimal()

    def add(self, value: bytes | None = None) -> None:
        if not value:
            return
        self._count += 1
        step = to_python(DECIMAL, value)
        try:
            if self._mean:
                gap = decimals.add_exactly(step, self._total.copy_negate())
                step = decimals.quotient(gap, Decimal(self._count), scale_of(gap), ROUND_HALF_EVEN)
            self._total = decimals.add_exactly(self._total, step)
        except BadValue as error:
            raise failure("avg" if self._mean else "sum", [DECIMAL], error) from None

    def result(self) -> bytes:
        return from_python(DECIMAL, self._total)


def _start_total(type: DataType, mean: bool) -> Accumulator:
    if type == DECIMAL:
        return _DecimalTotal(mean)
    return _FloatTotal(type, mean) if type in (FLOAT, DOUBLE) else _IntegerTotal(type, mean)


def aggregate(name: str, type: DataType) -> Aggregate:
    """Return sum, avg, min or max for a type that has it."""
    if name in ("min", "max"):
        start = partial(_Extreme, type, 1 if name == "max" else -1)
        return Aggregate(name=name, parameters=(type,), returns=type, start=start)
    return Aggregate(name=name, parameters=(type,), returns=type, start=partial(_start_total, type, name == "avg"))


def _extreme(request: Request) -> Aggregate:
    return aggregate(request.name, request.only_argument())


def functions() -> Iterator[Aggregate]:
    for name in ("count_rows", "countRows"):
        yield Aggregate(name=name, parameters=(), returns=BIGINT, start=partial(_Count, True), heading="count")
    yield Aggregate(name="count", parameters=(BLOB,), returns=BIGINT, start=partial(_Count, False))
    yield from (aggregate(name, type) for name in ("sum", "avg") for type in NUMBER_TYPES)


FACTORIES: dict[str, Factory] = {"min": _extreme, "max": _extreme}
