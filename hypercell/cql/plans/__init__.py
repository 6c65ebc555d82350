"""From a statement and a schema to a plan, which can be run any number of times.

select, select_rules, paged_reads, system_source        SELECT
modifications, assignments, conditions, using           what INSERT, UPDATE and DELETE mean
writes, conditional, batches, batch_log, shared_time    how they are applied
access                                                  roles and permissions
commands                                                every other statement
shortcuts, first_pages, operands                        the common prepared statements, bound by kernels
"""

from __future__ import annotations

from collections.abc import Callable
from uuid import UUID

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.needs import subject_of
from hypercell.cql.plans import commands
from hypercell.cql.plans.access import Access
from hypercell.cql.plans.batches import Batch
from hypercell.cql.plans.modifications import Modification
from hypercell.cql.plans.plan import Plan
from hypercell.cql.plans.select import Select
from hypercell.cql.plans.using import Using
from hypercell.cql.plans.writes import SingleWrite
from hypercell.cql.schema import Schema
from hypercell.cql.schema.schemas import keyspace_of
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Markers, Scope
from hypercell.model.typed_schema import Keyspace, TypedTable

__all__ = ["Plan", "make_plan"]

_BATCH = "[batch]"  # the keyspace and the table of a batch's own markers


def make_plan(
    text: str,
    statement: ast.Statement,
    schema: Schema,
    keyspace: str | None,
    markers: Markers,
    clock: Callable[[], int],
) -> Plan:
    def scope_of(name: ast.Name) -> Scope:
        table = schema.table(name, keyspace)
        return Scope(markers, schema.keyspaces[table.keyspace], table, clock)

    match statement:
        case ast.Select():
            return Select(scope_of(statement.table), statement)
        case ast.Insert() | ast.InsertJson() | ast.Update() | ast.Delete():
            return SingleWrite(Modification(scope_of(statement.table), statement), markers.count)
        case ast.Batch():
            parts = [Modification(scope_of(part.table), part) for part in statement.statements]
            scope = Scope(markers, Keyspace(_BATCH, ()), TypedTable(_BATCH, _BATCH, UUID(int=0), ()))
            return Batch(statement.kind, parts, Using(scope, statement.using))
        case ast.Use():
            return commands.Use(statement.keyspace)
        case ast.Truncate():
            schema.table(statement.table, keyspace)
            return commands.Truncate(statement.table, keyspace)
        case ast.Describe():
            return commands.Describe(statement, keyspace)
    if isinstance(statement, ast.SchemaStatement):
        if markers.count:
            raise InvalidRequest("a statement on the schema cannot have bind markers")
        return commands.ChangeSchema(text, keyspace, keyspace_of(subject_of(statement), keyspace))
    return Access(statement, keyspace)
