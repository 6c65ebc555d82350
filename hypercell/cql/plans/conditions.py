"""The conditions after IF."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.plans.operands import NotPlain, plain_or_null
from hypercell.cql.restrictions.filters import OPERATORS
from hypercell.cql.restrictions.relations import LOWER_BOUNDS, UPPER_BOUNDS
from hypercell.cql.syntax import ast
from hypercell.cql.syntax.ast import Operator
from hypercell.cql.terms import InValues, Receiver, Scope, Term
from hypercell.cql.terms.columns import (
    column_named,
    contained_receiver,
    described,
    field_index,
    field_receiver,
    has_duration,
    key_receiver,
    required,
    value_receiver,
)
from hypercell.cql.values import UNSET, Value
from hypercell.model.data_types import Kind
from hypercell.model.typed_schema import Column
from hypercell.typed.requests import Element, Field, Selector, Test

_BOUNDS = (*LOWER_BOUNDS, *UPPER_BOUNDS)
_NO_ELEMENTS = bytes(4)


class Condition(Struct, frozen=True):
    column: Column
    operator: Operator
    right: Term | InValues
    key: Term | None = None
    field: Field | None = None

    def bind(self, values: Sequence[Value]) -> Test:
        name, element = shown(self.column.name), None
        if self.key:
            element = Element(key := required(self.key.bind(values), f"the key or index in IF {name}[...]"))
            if self.column.type.kind is Kind.LIST and (not key or key[0] & 0x80):
                raise InvalidRequest(f"the index in IF {name}[...] cannot be negative or empty")
        selector = Selector(self.column.id, element or self.field)
        if isinstance(self.right, InValues):
            if not isinstance(items := self.right.bind(values), list):
                raise InvalidRequest(f"the list after IF {name} IN cannot be null or unset")
            return Test(selector, OPERATORS[self.operator], tuple(item for item in items if item is not UNSET))
        value = self.right.bind(values)
        if value is UNSET or (value is None and self.operator not in (Operator.EQ, Operator.NEQ)):
            required(value, f"the value after IF {name} {self.operator}")
        type = self.column.type
        is_whole_collection = type.is_collection and type.is_multi_cell and not element
        if is_whole_collection and self.operator in _BOUNDS and value == _NO_ELEMENTS:
            raise InvalidRequest(f"an empty {type.kind} is null, so it cannot stand after IF {name} {self.operator}")
        return Test(selector, OPERATORS[self.operator], (None if value is UNSET else value,))

    def plain(self) -> Test:
        if self.key or isinstance(self.right, InValues):
            raise NotPlain
        return Test(Selector(self.column.id, self.field), OPERATORS[self.operator], (plain_or_null(self.right),))


def condition(scope: Scope, given: ast.Relation) -> Condition:
    column, operator = column_named(scope.table, given.column), given.operator
    if column.is_primary_key:
        raise InvalidRequest(f"{shown(column.name)} is in the primary key, so it belongs in WHERE and not after IF")
    receiver, key, field = Receiver.of(column), None, None
    if given.key is not None:
        if column.type.kind not in (Kind.LIST, Kind.MAP):
            raise InvalidRequest(f"{described(column)} is not a list or a map, so IF cannot take an element of it")
        key, receiver = scope.prepare(given.key, key_receiver(column)), value_receiver(column)
    elif given.field is not None:
        field = Field(field_index(column, given.field))
        receiver = field_receiver(column, field.index)
    elif operator in (Operator.CONTAINS, Operator.CONTAINS_KEY):
        receiver = contained_receiver(column, operator is Operator.CONTAINS_KEY)
    if operator in _BOUNDS and has_duration(receiver.type):
        raise InvalidRequest(f"{described(receiver)} cannot be compared with {operator}: durations have no order")
    value = given.value
    if isinstance(value, ast.InList) or (operator is Operator.IN and isinstance(value, ast.Marker)):
        return Condition(column, operator, scope.prepare_in(value, receiver), key, field)
    return Condition(column, operator, scope.prepare(value, receiver), key, field)
