"""The tests that the range servers make of each row, with or without an index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.restrictions.indexes import IndexUse
from hypercell.cql.restrictions.relations import Relation
from hypercell.cql.syntax import ast
from hypercell.cql.terms.columns import required
from hypercell.cql.values import Value
from hypercell.model.data_types import Kind
from hypercell.model.text_analysis import Analysis
from hypercell.model.typed_schema import Index
from hypercell.typed.requests import Element, Operator, Selector, Test

MAX_LOOKED_UP_BYTES = 0xFFFF  # of a value that only a plain index serves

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


def filters(use: IndexUse, values: Sequence[Value]) -> tuple[Test, ...]:
    return tuple(test for relation in use.filtered for test in _tests(relation, use.indexes_for(relation), values))


def _tests(relation: Relation, indexes: list[Index], values: Sequence[Value]) -> Iterator[Test]:
    """A relation on several columns is an equality."""
    if relation.operator is ast.Operator.IN:  # where a null is allowed, and matches nothing
        listed = (item[0] for item in relation.bind(values) if item and item[0] is not None)
        operands = tuple(required(value, f"a value for {relation.name}") for value in listed)
        yield Test(Selector(relation.columns[0].id), Operator.IN, operands)
        return
    part = Element(required(relation.key.bind(values), f"the key for {relation.name}")) if relation.key else None
    for column, value in zip(relation.columns, relation.bind_required(values)[0], strict=True):
        selector, own = Selector(column.id, part), [index for index in indexes if index.column == column.id]
        sai = next((index for index in own if index.is_sai), None)
        if own and not sai and len(value) > MAX_LOOKED_UP_BYTES:
            raise InvalidRequest(f"the index {own[0].name} cannot be asked for over {MAX_LOOKED_UP_BYTES} bytes")
        yield Test(selector, OPERATORS[relation.operator], (value,), sai.analysis if sai else Analysis.NONE)
        if sai and not column.type.parts and column.type.kind not in (Kind.ASCII, Kind.TEXT, Kind.BOOLEAN):
            yield Test(selector, Operator.NE, (b"",))  # SAI never finds an empty value of such a type
