"""The tests that the range servers make of each row, for ALLOW FILTERING."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hypercell.cql.restrictions.relations import Relation
from hypercell.cql.restrictions.where import Where
from hypercell.cql.syntax import ast
from hypercell.cql.terms.columns import required
from hypercell.cql.values import Value
from hypercell.typed.requests import Element, Operator, Selector, Test

OPERATORS = {
    ast.Operator.EQ: Operator.IN,
    ast.Operator.IN: Operator.IN,
    ast.Operator.NEQ: Operator.NE,
    ast.Operator.LT: Operator.LT,
    ast.Operator.LTE: Operator.LE,
    ast.Operator.GT: Operator.GT,
    ast.Operator.GTE: Operator.GE,
    ast.Operator.CONTAINS: Operator.CONTAINS,
    ast.Operator.CONTAINS_KEY: Operator.CONTAINS_KEY,
}


def filters(where: Where, values: Sequence[Value]) -> tuple[Test, ...]:
    return tuple(test for relation in where.filtered for test in _tests(relation, values))


def _tests(relation: Relation, values: Sequence[Value]) -> Iterator[Test]:
    """A relation on several columns is an equality."""
    if relation.operator is ast.Operator.IN:  # where a null is allowed, and matches nothing
        listed = (item[0] for item in relation.bind(values) if item and item[0] is not None)
        operands = tuple(required(value, f"a value for {relation.name}") for value in listed)
        yield Test(Selector(relation.columns[0].id), Operator.IN, operands)
        return
    part = Element(required(relation.key.bind(values), f"the key for {relation.name}")) if relation.key else None
    for column, value in zip(relation.columns, relation.bind_required(values)[0], strict=True):
        yield Test(Selector(column.id, part), OPERATORS[relation.operator], (value,))
