"""Checks selectors, and gives each its name and type.

A column has a type of its own. A constant or a marker has none here, so it needs a hint or a function to give it one.
"""

from __future__ import annotations

from collections.abc import Sequence

from hypercell.cql import functions
from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.selection.literals import BracesSelectable, ListSelectable, TupleSelectable
from hypercell.cql.selection.nodes import (
    Aggregated,
    Computed,
    Constant,
    Key,
    Keys,
    Part,
    Selected,
    Stored,
    has_aggregate,
)
from hypercell.cql.selection.parts import part_of, times_of
from hypercell.cql.selection.selectables import Selectable, TermSelectable, Typed
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Fixed, Receiver, Scope
from hypercell.cql.terms.columns import column_named, described, field_index, key_receiver
from hypercell.cql.terms.text import term_text, type_text
from hypercell.cql.types import format_type, resolve_type
from hypercell.model.data_types import BIGINT, INT, DataType, Kind, list_of
from hypercell.model.typed_schema import Column
from hypercell.typed.requests import Aspect

_ASPECTS = {"writetime": Aspect.WRITETIME, "maxwritetime": Aspect.MAX_WRITETIME, "ttl": Aspect.TTL}


class Selectors:
    """`from_engine` is false for a system table, whose source gives only whole columns."""

    def __init__(self, scope: Scope, from_engine: bool) -> None:
        self._scope, self._from_engine = scope, from_engine
        self.columns: dict[Column, None] = {}  # all that have been named

    def check(self, expression: ast.Expression) -> Selected:
        return self._selectable(expression).select(None)

    def _selectable(self, expression: ast.Expression) -> Selectable:
        match expression:
            case ast.ListLiteral(items):
                return ListSelectable(Kind.LIST, list(map(self._selectable, items)))
            case ast.SetLiteral(items):
                return ListSelectable(Kind.SET, list(map(self._selectable, items)))
            case ast.TupleLiteral(items):
                return TupleSelectable(list(map(self._selectable, items)))
            case ast.MapLiteral(entries):
                return BracesSelectable([(key, self._selectable(item)) for key, item in entries], self._selectable)
            case ast.ColumnRef(name):
                self.columns[column := column_named(self._scope.table, name)] = None
                return Typed(Selected(name, column.type, Stored(column)))
            case ast.TypeHint():
                return Typed(self._hinted(expression))
            case ast.Call(name, arguments):
                return Typed(self._call(name, list(map(self._selectable, arguments))))
            case ast.Operation(_, operands):
                return Typed(self._call(functions.operator_name(expression), list(map(self._selectable, operands))))
            case ast.Cast(operand, type):
                if (inner := self.check(operand)).type != type:
                    inner = self._call(functions.cast_name(type), [Typed(inner)])
                return Typed(inner)
            case ast.FieldRef() | ast.ElementRef() | ast.SliceRef():
                return Typed(self._parts(expression)[-1])
            case ast.CellProperty():
                return Typed(self._cell_property(expression))
        return TermSelectable(self._scope, expression)

    def _hinted(self, hint: ast.TypeHint) -> Selected:
        type, operand = resolve_type(hint.type, self._scope.keyspace).freeze(), self._selectable(hint.operand)
        if not operand.fit(type):
            raise InvalidRequest(f"the value after ({format_type(type)}) is not of that type")
        inner = operand.select(type)
        return Selected(f"({type_text(hint.type, self._scope.keyspace.name)}){inner.name}", type, inner.node)

    def _call(self, name: ast.Name, arguments: Sequence[Selectable]) -> Selected:
        function = functions.resolve(name, arguments, None, self._scope.context)
        given = [argument.select(type) for argument, type in zip(arguments, function.parameters, strict=True)]
        heading, nodes = function.column_name([one.name for one in given]), tuple(one.node for one in given)
        if isinstance(function, functions.Aggregate):
            if any(map(has_aggregate, nodes)):
                raise InvalidRequest(f"the argument of {function.name}() cannot be an aggregate too")
            node, type = (nodes[0], given[0].type) if given else (None, None)
            return Selected(heading, function.returns, Aggregated(function, node, type))
        if (
            function.name == "token"
            and self._from_engine
            and nodes == tuple(map(Stored, self._scope.table.partition_key))
        ):
            return Selected(heading, BIGINT, Stored(None, aspect=Aspect.TOKEN))
        return Selected(
            heading, function.returns, Computed(function.call, nodes, None, function.pure, function.monotonic)
        )

    def _parts(self, expression: ast.Expression) -> list[Selected]:
        """Return the whole, and then each part that is taken in turn."""
        if not isinstance(expression, ast.FieldRef | ast.ElementRef | ast.SliceRef):
            selectable = self._selectable(expression)
            if isinstance(selectable, TupleSelectable) and len(selectable.items) == 1:  # mere parentheses
                return [selectable.select(selectable.items[0].exact_type())]
            return [selectable.select(None)]
        chain = self._parts(expression.operand)
        whole = chain[-1]
        suffix, type, part = self._part(Receiver(whole.name, whole.type), expression)
        return [*chain, Selected(whole.name + suffix, type, part_of(whole.node, whole.type, part, self._from_engine))]

    def _part(self, whole: Receiver, taken: ast.FieldRef | ast.ElementRef | ast.SliceRef) -> tuple[str, DataType, Part]:
        if isinstance(taken, ast.FieldRef):
            index = field_index(whole, taken.field)
            return f".{taken.field}", whole.type.parts[index], index
        if whole.type.kind not in (Kind.SET, Kind.MAP):
            raise InvalidRequest(f"{described(whole)} is not a set or a map, so its elements cannot be selected")
        scope, key = self._scope, key_receiver(whole)
        if isinstance(taken, ast.ElementRef):
            return f"[{term_text(taken.key)}]", whole.type.parts[-1], Key(scope.prepare(taken.key, key))
        keys = Keys(scope.prepare_optional(taken.low, key), scope.prepare_optional(taken.high, key))
        return f"[{term_text(taken.low)}..{term_text(taken.high)}]", whole.type, keys

    def _cell_property(self, property: ast.CellProperty) -> Selected:
        chain, aspect = self._parts(property.operand), _ASPECTS[property.function]
        if self._scope.table.by_name[chain[0].name].is_primary_key:
            raise InvalidRequest(f"{shown(chain[0].name)} is in the primary key, and so has no {property.function}")
        types, type = [link.type for link in chain], INT if aspect is Aspect.TTL else BIGINT
        if aspect is not Aspect.MAX_WRITETIME and all(link.is_multi_cell for link in types):
            type = list_of(type)
        node = times_of(chain[-1].node, aspect, types) if self._from_engine else Constant(Fixed(None))
        return Selected(f"{property.function}({chain[-1].name})", type, node)
