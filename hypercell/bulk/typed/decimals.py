"""Finds the Arrow type for decimals and varints. Each CQL decimal has its own scale; an Arrow array has one."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import pc

DIGITS_OF_128_BITS = 38
DIGITS_OF_256_BITS = 76


@dataclass
class Extent:
    """Of some numbers, which are given as text."""

    whole_digits: int = 0
    scales: set[int] = field(default_factory=set)

    def include(self, texts: Any) -> None:
        has_exponent = pc.match_substring(texts, "E")
        for number in map(Decimal, pc.unique(texts.filter(has_exponent)).to_pylist()):
            self.whole_digits = max(self.whole_digits, number.adjusted() + 1)
            self.scales.add(-int(number.as_tuple().exponent))
        digits = pc.ascii_ltrim(texts.filter(pc.invert(has_exponent)), "-0")
        fractions = pc.binary_length(pc.ascii_ltrim(digits, "0123456789"))  # each with its point
        longest = pc.max(pc.subtract(pc.binary_length(digits), fractions)).as_py()
        self.whole_digits = max(self.whole_digits, longest or 0)
        self.scales.update(max(size - 1, 0) for size in pc.unique(fractions).to_pylist())

    def type(self, keeps_scales: bool = False) -> Any:
        """Return None if only text will do."""
        scale = max([0, *self.scales])
        if scale + self.whole_digits > DIGITS_OF_256_BITS or (keeps_scales and not self.scales <= {scale}):
            return None
        if scale + self.whole_digits > DIGITS_OF_128_BITS:
            return pa.decimal256(DIGITS_OF_256_BITS, scale)
        return pa.decimal128(DIGITS_OF_128_BITS, scale)


def exact_numbers(texts: Any, wanted: Any) -> Any:
    """Convert to a decimal or an integer type. Arrow's parser can overflow, so it gets a type that is wide enough."""
    if not (pa.types.is_decimal(wanted) or pa.types.is_integer(wanted)):
        raise ValueError("it is a number")
    (extent := Extent()).include(texts)
    if (own := extent.type()) is None:
        raise ValueError(f"its numbers need more than {DIGITS_OF_256_BITS} digits")
    if extent.whole_digits > getattr(wanted, "precision", 20) - getattr(wanted, "scale", 0):
        raise ValueError(f"a number has {extent.whole_digits} digits before its point")
    return texts.cast(own).cast(wanted)
