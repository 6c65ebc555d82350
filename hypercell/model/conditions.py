"""The conditions of a conditional write. Each compares the latest version of a column with a value.

| The value is | It is compared with | If the column has no cell |
|---|---|---|
| bytes | the column's bytes; a counter's decimal text | only `!=` holds |
| an int | a counter's total | the total is 0 |
| None | nothing: `=` means that there is no cell, and `!=` that there is one | |
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import SchemaMismatch
from hypercell.model.limits import MAX_CONDITIONS
from hypercell.model.schema import Family
from hypercell_idl.rangeserver import Relation

Operand = bytes | int | None

RELATIONS: dict[Relation, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(NamedTuple):
    family: bytes
    qualifier: bytes | None  # None for a bare family: with a value, its column with no qualifier; else any column
    relation: Relation
    value: Operand


def holds(found: bytes | None, relation: Relation, value: Operand) -> bool:
    if isinstance(value, int):
        return RELATIONS[relation](int(found or 0), value)
    if found is None or value is None:
        return relation == ("=" if found == value else "!=")
    return RELATIONS[relation](found, value)


def require_comparable(family: Family, relation: Relation, value: Operand) -> None:
    """Refuse to put numbers in order as text, where 10 would come before 9."""
    is_order = relation not in ("=", "!=")
    if is_order and value is None:
        raise HypercellError(Code.BAD_VALUE, f"{relation} needs a value to compare with")
    if isinstance(value, int) and not family.options.counter:
        cause = f"the column family '{family.name}' is not a COUNTER, so compare it with a string, not a number"
        raise SchemaMismatch(Code.BAD_VALUE, cause)
    if is_order and isinstance(value, bytes) and family.options.counter:
        raise SchemaMismatch(Code.BAD_VALUE, f"for {relation}, compare the counter '{family.name}' with a number")


def require_few(count: int) -> None:
    if count > MAX_CONDITIONS:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"a write may have at most {MAX_CONDITIONS} conditions")
