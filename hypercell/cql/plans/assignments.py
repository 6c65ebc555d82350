"""What a statement does to one column: an item of SET, a value of INSERT, or a column that DELETE names."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.functions.arithmetic import NUMBER_TYPES
from hypercell.cql.plans.operands import NotPlain, plain, plain_or_null
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Receiver, Scope, Term
from hypercell.cql.terms.columns import (
    column_named,
    described,
    field_index,
    field_receiver,
    key_receiver,
    required,
    value_receiver,
)
from hypercell.cql.values import UNSET, Value
from hypercell.model.data_types import ASCII, TEXT, Kind, set_of
from hypercell.model.typed_schema import Column
from hypercell.typed.requests import Action, Assignment, Element, Field


class Operation(Struct, frozen=True):
    column: Column
    action: Action
    value: Term | None = None
    key: Term | None = None
    field: Field | None = None

    @property
    def adds_to_value(self) -> bool:
        """Whether it is `c = c + x` of a number or a text, which `conditional.py` turns into a SET."""
        return self.action is Action.ADD and not self.column.type.parts and self.column.type.kind is not Kind.COUNTER

    @property
    def reads_list(self) -> bool:
        return self.column.type.kind is Kind.LIST and (self.key is not None or self.action is Action.SUBTRACT)

    @property
    def adds_to_list(self) -> bool:
        """Whether it makes elements, which are ordered by the time at which they were added."""
        type = self.column.type
        return type.kind is Kind.LIST and type.is_multi_cell and not self.reads_list and self.value is not None

    def bind(self, values: Sequence[Value]) -> Assignment | None:
        """Return None if it does nothing."""
        column, part = self.column, self.field
        value = self.value.bind(values) if self.value else None
        element = None
        if self.key:
            key = self.key.bind(values)
            if key is UNSET and self.action is Action.DELETE and column.type.kind is not Kind.MAP:
                return None
            element = Element(required(key, f"the key or index in {shown(column.name)}[...]"))
        if value is UNSET:
            return None
        is_step = self.action in (Action.ADD, Action.SUBTRACT) and not column.type.parts
        if is_step and (value is None or not (value or column.type in (ASCII, TEXT))):
            raise InvalidRequest(f"what is added to {shown(column.name)}, or taken from it, cannot be null or empty")
        return Assignment(column.id, self.action, value, element or part)

    def plain(self) -> Assignment:
        if self.adds_to_value:
            raise NotPlain
        part = Element(plain(self.key)) if self.key else self.field
        return Assignment(self.column.id, self.action, plain_or_null(self.value) if self.value else None, part)


def setting(scope: Scope, column: Column, value: ast.Expression) -> Operation:
    if column.type.kind is Kind.COUNTER:
        raise InvalidRequest(f"counter {shown(column.name)} cannot be set, only added to or subtracted from")
    return Operation(column, Action.SET, scope.prepare(value, Receiver.of(column)))


def assignment(scope: Scope, given: ast.Assignment, is_conditional: bool) -> Operation:
    column = _outside_key(scope, given.column)
    type, receiver = column.type, Receiver.of(column)
    if given.key is not None or given.field is not None:
        key, field = _part(scope, column, given.key, given.field, (Kind.LIST, Kind.MAP))
        receiver = field_receiver(column, field.index) if field else value_receiver(column)
        return Operation(column, Action.SET, scope.prepare(given.value, receiver), key, field)
    if given.action is ast.Action.SET:
        return setting(scope, column, given.value)
    action = Action[given.action.name]
    if action is Action.PREPEND and not (type.kind is Kind.LIST and type.is_multi_cell):
        raise InvalidRequest(f"only a list that is not frozen can be prepended to, which {described(column)} is not")
    adds_to_value = action is Action.ADD and is_conditional and type in (*NUMBER_TYPES, ASCII, TEXT)
    if not (type.kind is Kind.COUNTER or (type.is_collection and type.is_multi_cell) or adds_to_value):
        cause = "+ and - need a counter, or a collection that is not frozen; with IF, + also takes numbers and text"
        raise InvalidRequest(f"{described(column)} cannot be changed in this way: {cause}")
    if action is Action.SUBTRACT and type.kind is Kind.MAP:
        receiver = Receiver(column.name, set_of(type.parts[0]))
    return Operation(column, action, scope.prepare(given.value, receiver))


def deletion(scope: Scope, given: ast.Deletion) -> Operation:
    column = _outside_key(scope, given.column)
    if given.key is None and given.field is None:
        return Operation(column, Action.DELETE)
    key, field = _part(scope, column, given.key, given.field, (Kind.LIST, Kind.SET, Kind.MAP))
    return Operation(column, Action.DELETE, None, key, field)


def _outside_key(scope: Scope, name: str) -> Column:
    if (column := column_named(scope.table, name)).is_primary_key:
        raise InvalidRequest(f"{shown(name)} is in the primary key, so it cannot be changed or deleted by itself")
    return column


def _part(
    scope: Scope, column: Column, key: ast.Expression | None, field: str | None, with_keys: tuple[Kind, ...]
) -> tuple[Term | None, Field | None]:
    if column.type.frozen:
        raise InvalidRequest(f"{described(column)} is frozen, so it can only be written as a whole")
    if key is None:
        return None, Field(field_index(column, field or ""))
    if column.type.kind not in with_keys:
        raise InvalidRequest(f"{described(column)} has no elements that can be changed by a key or an index")
    return scope.prepare(key, key_receiver(column)), None
