"""From a statement and a schema to a plan, which can be run any number of times."""

from __future__ import annotations

from collections.abc import Callable

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.needs import subject_of
from hypercell.cql.plans import commands
from hypercell.cql.plans.plan import Plan
from hypercell.cql.schema import Schema
from hypercell.cql.schema.schemas import keyspace_of
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Markers

__all__ = ["Plan", "make_plan"]


def make_plan(
    text: str,
    statement: ast.Statement,
    schema: Schema,
    keyspace: str | None,
    markers: Markers,
    clock: Callable[[], int],
) -> Plan:
    match statement:
        case ast.Use():
            return commands.Use(statement.keyspace)
        case ast.Truncate():
            return commands.Truncate(statement.table, keyspace)
        case ast.Describe():
            return commands.Describe(statement, keyspace)
    if isinstance(statement, ast.SchemaStatement):
        return commands.ChangeSchema(text, keyspace, keyspace_of(subject_of(statement), keyspace))
    raise InvalidRequest(f"{type(statement).__name__} is not supported yet")
