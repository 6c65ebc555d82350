"""Selectors that may not know their type yet."""

from __future__ import annotations

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.selection.nodes import Constant, Selected
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Receiver, Scope
from hypercell.cql.terms.text import term_text
from hypercell.cql.types import Fit, fit_of
from hypercell.model.data_types import DataType


class Selectable:
    """A `functions.Argument`."""

    def fit(self, receiver: DataType) -> Fit:
        raise NotImplementedError

    def select(self, expected: DataType | None) -> Selected:
        """`expected` is the type that it takes if it has none of its own."""
        raise NotImplementedError

    def exact_type(self) -> DataType | None:
        return None

    def likely_type(self) -> DataType | None:
        return self.exact_type()

    def list_length(self) -> int | None:
        return None


class Typed(Selectable):
    def __init__(self, selected: Selected) -> None:
        self._selected = selected

    def fit(self, receiver: DataType) -> Fit:
        return fit_of(self._selected.type, receiver)

    def select(self, expected: DataType | None) -> Selected:
        return self._selected

    def exact_type(self) -> DataType:
        return self._selected.type


class TermSelectable(Selectable):
    """A constant, a marker or null."""

    def __init__(self, scope: Scope, term: ast.Expression) -> None:
        self._name, self._operand = term_text(term), scope.operand(term)

    def fit(self, receiver: DataType) -> Fit:
        return self._operand.fit(receiver)

    def select(self, expected: DataType | None) -> Selected:
        type = known(expected)
        return Selected(self._name, type, Constant(self._operand.prepare(Receiver("[selection]", type))))

    def likely_type(self) -> DataType | None:
        return self._operand.likely_type()


def known(type: DataType | None) -> DataType:
    if type is None:
        raise InvalidRequest("the type of a selected value is not known; give it, as in (int) 1")
    return type
