"""Finds out when a statement is in the wrong language for its table, so that its error can say so."""

from __future__ import annotations

import re
from contextlib import suppress

from hypercell.client.client import Client
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.syntax import ast, parse
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell.model.paths import resolve

MAX_CHARACTERS = 4096  # a longer statement gets no hint, since it is parsed again

# By the wording, since the master sends only a code and a text.
_IS_MISSING = re.compile(r"there is no keyspace |keyspace \w+ has no table\b")


def _table_named_in(statement: ast.Statement) -> ast.Name | None:
    """Of a batch, return the first."""
    if isinstance(statement, ast.Batch):
        return statement.statements[0].table if statement.statements else None
    if isinstance(statement, ast.Select | ast.Write | ast.Truncate | ast.CreateIndex):
        return statement.table
    return (
        statement.name
        if isinstance(statement, ast.CreateTable | ast.AlterTable | ast.DropTable | ast.Describe)
        else None
    )


def is_about_missing_table(error: InvalidRequest, text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and bool(_IS_MISSING.match(error.cause))


async def with_hint(error: InvalidRequest, text: str, keyspace: str | None, client: Client) -> InvalidRequest:
    """Say so if it is a cell table. `client` has the user's rights, and raises if they do not reach the name."""
    name = _table_named_in(parse(text).statement)
    path = f"{name.keyspace or keyspace or ''}/{name.name}" if name else ""
    if re.fullmatch(r"\w{1,255}/\w{1,255}", path, re.ASCII) and await _is_cell_table(client, f"/{path}"):
        advice = f"in hsh, USE '/' and name it '{path}'; in Python, use db.execute or db.table"
        missing, _, _ = error.cause.partition(";")  # without its guess at another name
        return InvalidRequest(f"{missing}: /{path} is a cell table, which takes HQL; {advice}")
    return error


async def seems_cql(statement: bytes, namespace: str, client: Client) -> bool:
    """For a statement that HQL has refused: whether it is CQL, and is not about a cell table."""
    with suppress(HypercellError, UnicodeDecodeError):
        if len(statement) <= MAX_CHARACTERS:
            parsed = parse(f"{statement.decode()}\n").statement
            if (name := _table_named_in(parsed)) is None or name.keyspace:
                return not isinstance(parsed, ast.Use)
            spellings = {word for word in re.findall(r"\w+", statement.decode()) if word.lower() == name.name}
            paths = [resolve(namespace, each) for each in {name.name, *spellings}]  # HQL does not fold a name's case
            return not any([await _is_cell_table(client, path) for path in paths])
    return False


async def _is_cell_table(client: Client, path: str) -> bool:
    with ignoring(Code.TABLE_NOT_FOUND):
        return not (await client.any_table(path)).schema.typed
    return False
