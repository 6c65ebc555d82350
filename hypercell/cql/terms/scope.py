"""The setting in which a statement's terms are prepared."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

from hypercell.cql import functions
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.syntax import ast
from hypercell.cql.terms.constants import ConstantOperand, prepare_constant
from hypercell.cql.terms.literals import CollectionOperand, FieldsOperand, TupleOperand
from hypercell.cql.terms.markers import Markers, Receiver
from hypercell.cql.terms.operands import CallOperand, Hinted, MarkerOperand, NullOperand, Operand
from hypercell.cql.terms.prepared import Bound, BoundValues, InValues, ListedValues, Term, check_in_length
from hypercell.cql.types import resolve_type
from hypercell.model.data_types import Kind, list_of
from hypercell.model.typed_schema import Keyspace, TypedTable
from hypercell.typed.kernels.value_type import compile_type


class Scope:
    """`clock` gives nanoseconds from 1970. now() and its like read it whenever their term is bound."""

    def __init__(
        self, markers: Markers, keyspace: Keyspace, table: TypedTable, clock: Callable[[], int] = time.time_ns
    ) -> None:
        self.markers, self.keyspace, self.table = markers, keyspace, table
        self.context = functions.Context(table, clock)

    def prepare(self, expression: ast.Expression, receiver: Receiver) -> Term:
        if isinstance(expression, ast.Constant):
            return prepare_constant(expression, receiver)
        return self.operand(expression).prepare(receiver)

    def prepare_optional(self, expression: ast.Expression | None, receiver: Receiver) -> Term | None:
        return None if expression is None else self.prepare(expression, receiver)

    def prepare_in(self, values: ast.InList | ast.Marker, receiver: Receiver) -> InValues:
        """The receiver is that of one item."""
        if isinstance(values, ast.InList):
            check_in_length(len(values.items))
            return ListedValues(tuple(self.prepare(item, receiver) for item in values.items))
        name = f"in{receiver.name}" if receiver.is_tuple_of_columns else f"in({receiver.name})"
        spec = self.markers.add(values.index, self.table, Receiver(name, list_of(receiver.type).freeze()))
        return BoundValues(values.index, spec.type)

    def operand(self, expression: ast.Expression) -> Operand:
        match expression:
            case ast.Marker(index):
                return MarkerOperand(partial(self._declare, index))
            case ast.Constant():
                return ConstantOperand(expression)
            case ast.Null():
                return NullOperand()
            case ast.ListLiteral(items):
                return CollectionOperand(Kind.LIST, self._operands(items))
            case ast.SetLiteral(items):
                return CollectionOperand(Kind.SET, self._operands(items))
            case ast.MapLiteral(entries):
                return CollectionOperand(Kind.MAP, self._operands(chain.from_iterable(entries)))
            case ast.TupleLiteral(items):
                return TupleOperand(self._operands(items))
            case ast.FieldsLiteral(fields):
                return FieldsOperand({name: self.operand(item) for name, item in fields})
            case ast.TypeHint(type, operand):
                return Hinted(resolve_type(type, self.keyspace), self.operand(operand))
            case ast.Call(name, arguments):
                return CallOperand(name, self._operands(arguments), self.context)
            case ast.Cast(operand, target):
                return CallOperand(functions.cast_name(target), [self.operand(operand)], self.context)
            case ast.Operation(_, operands):
                return CallOperand(functions.operator_name(expression), self._operands(operands), self.context)
        raise InvalidRequest("a column cannot be read here")

    def _operands(self, expressions: Iterable[ast.Expression]) -> list[Operand]:
        return list(map(self.operand, expressions))

    def _declare(self, index: int, receiver: Receiver) -> Term:
        return Bound(index, self.markers.add(index, self.table, receiver).name, compile_type(receiver.type))
