"""Which right a statement needs, and where. The text alone decides, so a refusal tells nothing of the schema."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.cql.errors import Unauthorized
from hypercell.cql.schema import is_system_keyspace
from hypercell.cql.schema.schemas import keyspace_of
from hypercell.cql.syntax import ast
from hypercell_idl.access import Right


class Need(NamedTuple):
    right: Right
    keyspace: str


def needs_of(statement: ast.Statement, current_keyspace: str | None) -> frozenset[Need]:
    """USE, DESCRIBE and the system tables need none: a user's schema has only the keyspaces that it may read."""
    match statement:
        case ast.Batch():
            return frozenset().union(*(needs_of(part, current_keyspace) for part in statement.statements))
        case ast.Select():
            keyspace = keyspace_of(statement.table, current_keyspace)
            return frozenset([] if is_system_keyspace(keyspace) else [Need(Right.READ, keyspace)])
        case ast.Insert() | ast.InsertJson() | ast.Update() | ast.Delete() | ast.Truncate():
            if is_system_keyspace(keyspace := keyspace_of(statement.table, current_keyspace)):
                raise Unauthorized(f"keyspace {keyspace} belongs to the system, and cannot be written")
            return frozenset([Need(Right.ADMIN if isinstance(statement, ast.Truncate) else Right.WRITE, keyspace)])
        case ast.CreateKeyspace() | ast.AlterKeyspace() | ast.DropKeyspace():
            return frozenset([Need(Right.ADMIN, statement.name)])
    if not isinstance(statement, ast.SchemaStatement):
        return frozenset()
    return frozenset([Need(Right.ADMIN, keyspace_of(subject_of(statement), current_keyspace))])


def subject_of(statement: ast.SchemaStatement) -> ast.Name:
    """Return the name that says which keyspace the statement changes."""
    if isinstance(statement, ast.CreateKeyspace | ast.AlterKeyspace | ast.DropKeyspace):
        return ast.Name(statement.name, statement.name)
    if isinstance(statement, ast.CreateIndex):
        return statement.table
    return statement.table or statement.name if isinstance(statement, ast.DropCode) else statement.name
