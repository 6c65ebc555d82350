"""The selectors of one SELECT."""

from __future__ import annotations

from collections.abc import Sequence

from hypercell.cql.results import Columns, Row
from hypercell.cql.selection.nodes import Aggregated, Selected, Stored, has_aggregate
from hypercell.cql.selection.projection import Compiler, Projection
from hypercell.cql.selection.selectors import Selectors
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Scope
from hypercell.cql.values import Value, row_to_json
from hypercell.model.data_types import TEXT
from hypercell.model.typed_schema import Column


class Selection:
    def __init__(self, scope: Scope, statement: ast.Select, from_engine: bool) -> None:
        table, selectors = scope.table, Selectors(scope, from_engine)
        selected = [selectors.check(selector.expression) for selector in statement.selectors]
        names = [selector.alias or one.name for selector, one in zip(statement.selectors, selected, strict=True)]
        if not selected:
            selected = [Selected(column.name, column.type, Stored(column)) for column in table.columns]
            names = list(table.by_name)
        self.nodes = [one.node for one in selected]
        self.stored_columns = list(selectors.columns if statement.selectors else table.columns)
        self.has_aggregate = any(map(has_aggregate, self.nodes))
        self._plain = Columns(table.keyspace, table.name, tuple(names), tuple(one.type for one in selected))
        self._is_json, self._any_column = statement.json, table.partition_key[0]
        self.columns = Columns(table.keyspace, table.name, ("[json]",), (TEXT,)) if statement.json else self._plain

    def whole_columns(self) -> list[Column] | None:
        """Return the columns that it selects, if it does no more than that."""
        columns = [
            node.column
            for node in self.nodes
            if isinstance(node, Stored) and node == Stored(node.column) and node.column
        ]
        return columns if len(columns) == len(self.nodes) and not self._is_json else None

    def bind(self, values: Sequence[Value], extra: Sequence[Column] = ()) -> Projection:
        """The `extra` columns come after the result's own in each row, for the caller to sort by."""
        nodes = [*self.nodes, *map(Stored, extra)]
        leaves = tuple(node for node in nodes if isinstance(node, Stored | Aggregated))
        if len(leaves) == len(nodes) and not self._is_json:
            return Projection(leaves, None)
        compiler = Compiler(values)
        evaluators = list(map(compiler.compile, nodes))
        if not compiler.leaves:  # rows must still be counted
            compiler.place_of(Stored(self._any_column))
        names, types, width = self._plain.names, self._plain.types, len(self.nodes)

        def convert(row: Row) -> Row:
            return [evaluate(row) for evaluate in evaluators]

        def convert_to_json(row: Row) -> Row:
            converted = convert(row)
            return [row_to_json(names, types, converted[:width]).encode(), *converted[width:]]

        return Projection(tuple(compiler.leaves), convert_to_json if self._is_json else convert)
