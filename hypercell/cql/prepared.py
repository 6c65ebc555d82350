"""A statement that is ready to run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.needs import needs_of, subject_of
from hypercell.cql.plans import make_plan
from hypercell.cql.schema import Schema
from hypercell.cql.syntax import Parsed, ast
from hypercell.cql.terms import Markers
from hypercell.cql.values import Value


class Prepared:
    """It never changes, and holds nothing of a user or a connection, so one cache can serve them all.

    id                      depends on the text alone, and on the keyspace if a name in the text has none
    markers                 a `MarkerSpec` for each bind marker
    partition_key_indexes   the markers by which drivers route it
    columns                 of a SELECT's result, and otherwise None
    needs                   each `Need(right, keyspace)`
    tables                  that it reads or writes, as they were when it was prepared
    is_read                 it changes nothing, so it is safe to run again
    """

    def __init__(
        self, text: str, parsed: Parsed, keyspace: str | None, schema: Schema, clock: Callable[[], int]
    ) -> None:
        self.text, self.keyspace = text, None if _is_qualified(parsed.statement) else keyspace
        self.id = hashlib.md5(f"{self.keyspace or ''}\0{text}".encode(), usedforsecurity=False).digest()
        self.has_unnamed_markers = None in parsed.markers
        self.needs = needs_of(parsed.statement, keyspace)
        markers = Markers(parsed.markers)
        self.plan = make_plan(text, parsed.statement, schema, keyspace, markers, clock)
        self.columns, tables = self.plan.columns, self.plan.tables
        self.tables, self.is_read = tables, isinstance(parsed.statement, ast.Select | ast.Describe | ast.Use)
        self.markers = tuple(markers.specs()) if tables or isinstance(parsed.statement, ast.Batch) else ()
        self.partition_key_indexes = tuple(markers.partition_key_indexes(tables[0])) if len(tables) == 1 else ()
        self._keyspaces = [schema.keyspaces[name] for name in {table.keyspace for table in tables}]

    def is_current(self, schema: Schema) -> bool:
        """Whether preparing it again would give the same."""
        return all(schema.keyspaces.get(keyspace.name) == keyspace for keyspace in self._keyspaces) and all(
            schema.tables[table.keyspace].get(table.name) == table for table in self.tables
        )

    def in_order(self, by_name: Mapping[str, Value]) -> list[Value]:
        """Return a value for each marker. As in Cassandra, one that no marker is named for is ignored."""
        for marker in self.markers:
            if marker.name not in by_name:
                raise InvalidRequest(f"no value is given for the bind marker {shown(marker.name)}")
        return [by_name[marker.name] for marker in self.markers]


def _is_qualified(statement: ast.Statement) -> bool:
    if isinstance(statement, ast.Batch):
        return all(map(_is_qualified, statement.statements))
    if isinstance(statement, ast.Select | ast.Write | ast.Truncate):
        return bool(statement.table.keyspace)
    if isinstance(statement, ast.SchemaStatement):
        return bool(subject_of(statement).keyspace)
    return not isinstance(statement, ast.Describe)
