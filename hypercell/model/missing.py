"""pandas' ways to say that a value is missing."""

from __future__ import annotations

import sys
from collections.abc import Container

from hypercell.model.data_types import Kind


def is_missing(value: object, kinds: Container[Kind]) -> bool:
    """`kinds` are those of the type that receives the value. A NaN is a value only for floats."""
    if isinstance(value, float):
        return value != value and Kind.DOUBLE not in kinds and Kind.FLOAT not in kinds
    pandas = sys.modules.get("pandas")
    return value is None or bool(pandas and (value is pandas.NA or value is pandas.NaT))
