"""Selectors with their markers bound: what to read, and the functions that make a result's row of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.results import Row
from hypercell.cql.selection.nodes import Aggregated, Computed, Constant, Node, Stored, walk
from hypercell.cql.selection.parts import bind_part
from hypercell.cql.values import UNSET, Value
from hypercell.typed.requests import TOKEN, Selector

Evaluator = Callable[[Row], bytes | None]
Leaf = Stored | Aggregated


class Projection(Struct, frozen=True):
    leaves: tuple[Leaf, ...]  # what each of the source's rows must have
    convert: Callable[[Row], Row] | None  # None if those rows are the result


class Compiler:
    """Makes a function of a row from each node, and notes the leaves that the row must have for them."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = values
        self._places: dict[object, int] = {}
        self.leaves: list[Leaf] = []

    def compile(self, node: Node) -> Evaluator:
        if isinstance(node, Stored | Aggregated):
            return itemgetter(self.place_of(node))
        if isinstance(node, Constant):
            value = node.term.bind(self._values)
            return _constant(None if value is UNSET else value)
        if any(isinstance(inner, Constant) and inner.term.bind(self._values) is UNSET for inner in node.arguments):
            raise InvalidRequest("an argument in a selector cannot be unset")
        function = node.function if node.part is None else partial(node.function, bind_part(node.part, self._values))
        arguments = list(map(self.compile, node.arguments))

        def evaluate(row: Row) -> bytes | None:
            return function(*[argument(row) for argument in arguments])

        return _constant(evaluate(())) if is_constant(node) else evaluate

    def place_of(self, leaf: Leaf) -> int:
        key = leaf if isinstance(leaf, Stored) and leaf.part is None else id(leaf)
        if key not in self._places:
            self._places[key] = len(self.leaves)
            self.leaves.append(leaf)
        return self._places[key]


def is_constant(node: Node) -> bool:
    return all(isinstance(inner, Constant) or (isinstance(inner, Computed) and inner.pure) for inner in walk(node))


def selector_of(leaf: Leaf, values: Sequence[Value]) -> Selector:
    """An aggregate must be one that has an `engine_function`."""
    if (stored := leaf.argument if isinstance(leaf, Aggregated) else leaf) is None:
        return TOKEN
    assert isinstance(stored, Stored)
    part = None if stored.part is None else bind_part(stored.part, values)
    return Selector(stored.column.id if stored.column else 0, part, stored.aspect)


def _constant(value: bytes | None) -> Evaluator:
    return lambda row: value
