"""One relation of a WHERE clause, checked by itself."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.syntax import ast
from hypercell.cql.syntax.ast import Operator
from hypercell.cql.terms import InValues, Receiver, Scope, Term
from hypercell.cql.terms.columns import (
    column_named,
    contained_receiver,
    described,
    has_duration,
    key_receiver,
    required,
    value_receiver,
)
from hypercell.cql.terms.prepared import check_in_length
from hypercell.cql.values import Value, split
from hypercell.model.data_types import BIGINT, Kind, tuple_of
from hypercell.model.typed_schema import Column

LOWER_BOUNDS = (Operator.GT, Operator.GTE)
UPPER_BOUNDS = (Operator.LT, Operator.LTE)
INCLUSIVE = (Operator.GTE, Operator.LTE, Operator.EQ)

_Item = Term | tuple[Term, ...]  # a term for the whole left side, or one for each of its columns


class Relation(Struct, frozen=True):
    """`IN (x)` has become `= x`."""

    columns: tuple[Column, ...]
    operator: Operator
    right: tuple[_Item, ...] | InValues  # one item, but for IN
    is_tuple: bool = False
    key: Term | None = None  # of `map[key] = value`

    @property
    def is_bound(self) -> bool:
        return self.operator in LOWER_BOUNDS or self.operator in UPPER_BOUNDS

    @property
    def is_on_elements(self) -> bool:
        return self.key is not None or self.operator in (Operator.CONTAINS, Operator.CONTAINS_KEY)

    @property
    def is_equality(self) -> bool:
        """Whether it lists the values that its columns may have."""
        return not self.is_bound and not self.is_on_elements

    @property
    def term(self) -> Term | None:
        """The right side, if that is a single term for a single column."""
        if self.is_tuple or self.operator is Operator.IN or isinstance(self.right, InValues):
            return None
        return self.right[0] if isinstance(self.right[0], Term) else None

    @property
    def name(self) -> str:
        return ", ".join(shown(column.name) for column in self.columns)

    def bind(self, values: Sequence[Value]) -> list[list[Value]]:
        """Return each item of the right side, as a value for each column. A bound tuple may be shorter."""
        if isinstance(self.right, InValues):
            if not isinstance(items := self.right.bind(values), list):
                raise InvalidRequest(f"the list after {self.name} IN cannot be null or unset")
            return list(map(self._fields, items))
        return [
            self._fields(item.bind(values)) if isinstance(item, Term) else [term.bind(values) for term in item]
            for item in self.right
        ]

    def bind_required(self, values: Sequence[Value]) -> list[list[bytes]]:
        items, what = self.bind(values), f"the value for {self.name}"
        for item in items:
            if len(item) < (1 if self.is_bound else len(self.columns)) and all(isinstance(v, bytes) for v in item):
                raise InvalidRequest(f"{what} has only {len(item)} fields")
        return [[required(value, what) for value in item] for item in items]

    def _fields(self, value: Value) -> list[Value]:
        if self.is_tuple and isinstance(value, bytes):
            return list(split(tuple_of(column.type for column in self.columns), value))
        return [value]


def column_relation(scope: Scope, relation: ast.Relation) -> Relation:
    column, operator = column_named(scope.table, relation.column), _supported(relation.operator)
    type, receiver, key = column.type, Receiver.of(column), None
    if operator in (Operator.CONTAINS, Operator.CONTAINS_KEY):
        receiver = contained_receiver(column, operator is Operator.CONTAINS_KEY)
    elif relation.key is not None:
        if type.kind is not Kind.MAP or type.frozen or operator is not Operator.EQ:
            raise InvalidRequest("in WHERE, `column[key]` needs a map that is not frozen, and the operator =")
        key, receiver = scope.prepare(relation.key, key_receiver(column)), value_receiver(column)
    elif type.is_multi_cell:
        raise InvalidRequest(f"{described(column)} is not frozen, so WHERE cannot compare it as a whole")
    elif has_duration(type) and operator in (*LOWER_BOUNDS, *UPPER_BOUNDS):
        raise InvalidRequest(f"{described(column)} cannot be compared with {operator}: durations have no order")
    if isinstance(relation.value, ast.InList):
        check_in_length(len(relation.value.items))
        items = tuple(scope.prepare(item, receiver) for item in relation.value.items)
        return Relation((column,), Operator.EQ if len(items) == 1 else operator, items)
    if operator is Operator.IN and isinstance(relation.value, ast.Marker):
        return Relation((column,), operator, scope.prepare_in(relation.value, receiver))
    return Relation((column,), operator, (scope.prepare(relation.value, receiver),), key=key)


def tuple_relation(scope: Scope, relation: ast.TupleRelation) -> Relation:
    columns, key = tuple(column_named(scope.table, name) for name in relation.columns), scope.table.clustering_key
    if columns[0] not in key or columns != key[key.index(columns[0]) :][: len(columns)]:
        raise InvalidRequest("a tuple in WHERE must list clustering columns that follow each other in the primary key")
    operator, value = _supported(relation.operator), relation.value
    if operator is Operator.IN and isinstance(value, ast.Marker):
        return Relation(columns, operator, scope.prepare_in(value, Receiver.of_tuple(columns)), is_tuple=True)
    items = value.items if isinstance(value, ast.InList) else (value,)
    check_in_length(len(items))
    if operator is Operator.IN and len(items) == 1:
        operator = Operator.EQ
    return Relation(columns, operator, tuple(_tuple_item(scope, columns, item) for item in items), is_tuple=True)


def token_relation(scope: Scope, relation: ast.TokenRelation) -> Relation:
    key = scope.table.partition_key
    if tuple(column_named(scope.table, name) for name in relation.columns) != key:
        names = ", ".join(shown(column.name) for column in key)
        raise InvalidRequest(f"token() in WHERE takes the partition key, in order: {names}")
    term = scope.prepare(relation.value, Receiver("partition key token", BIGINT))
    return Relation(key, _supported(relation.operator), (term,))


def _tuple_item(scope: Scope, columns: tuple[Column, ...], item: ast.Expression) -> _Item:
    if not isinstance(item, ast.TupleLiteral):
        return scope.prepare(item, Receiver.of_tuple(columns))
    if len(item.items) != len(columns):
        raise InvalidRequest(f"a tuple of {len(item.items)} cannot be compared with {len(columns)} columns")
    return tuple(scope.prepare(field, Receiver.of(column)) for field, column in zip(item.items, columns, strict=True))


def _supported(operator: Operator) -> Operator:
    if operator is Operator.LIKE:
        raise InvalidRequest("LIKE is not supported: it needs a SASI index")
    if operator is Operator.IS_NOT:
        raise InvalidRequest("IS NOT NULL is only for materialized views")
    if operator is Operator.NEQ:
        raise InvalidRequest("!= cannot be used in WHERE")
    return operator
