"""Runs CQL for the shell, and words the hints for a statement in the wrong language."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial

from hypercell.bulk.files import FileAccess
from hypercell.client.client import Client
from hypercell.cql.errors import CqlSyntaxError, InvalidRequest
from hypercell.cql.hints import seems_cql
from hypercell.cql.native import extensions
from hypercell.cql.native.runner import Runner
from hypercell.cql.results import Rows
from hypercell.cql.schema import is_system_keyspace
from hypercell.cql.syntax import ast, parse
from hypercell.hql import statements as hql
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Nothing
from hypercell.hql.syntax.parser import parse as parse_hql
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import resolve
from hypercell.model.schema import Schema
from hypercell_hsh.language import HEAD_BYTES
from hypercell_hsh.output import Paged
from hypercell_hsh.typed_rows import rendered

_QUALIFIED_TABLE = re.compile(rb"\b(?:TABLE|STATS|EXISTS)\s+(\w+)\.(\w+)", re.IGNORECASE)
_SETS_CDC = re.compile(rb"\b(?:WITH|AND)\s+cdc\s*=", re.IGNORECASE)
_KEEPS_CHANGES = re.compile(rb"\bKEEP\s+CHANGES\b", re.IGNORECASE)
_FEED_IN_HQL = "For a cell table's change feed, write KEEP CHANGES 7 DAYS in place of WITH cdc = true."
_FEED_IN_CQL = "For its change feed, write ALTER TABLE keyspace.table WITH cdc = true."
_INSTEAD = {  # for the statements of HQL whose first word CQL lacks
    b"DUMP": "Write SELECT * FROM keyspace.table INTO FILE 'path'.",
    b"INCREMENT": "Write UPDATE keyspace.table SET counter = counter + 1 WHERE ...",
    b"RENAME": "CQL cannot rename a table. Take a snapshot of it, and then CREATE TABLE name FROM SNAPSHOT snapshot.",
}


class CqlStatements:
    is_system_keyspace = staticmethod(is_system_keyspace)

    def __init__(self, client: Client, files: FileAccess) -> None:
        self.runner = Runner(client)
        self._client, self._files = client, files

    async def execute(self, statement: bytes, keyspace: str | None) -> Nothing | Paged:
        try:
            execution = await extensions.start(self.runner, self._files, _text_of(statement), keyspace)
        except CqlSyntaxError as error:
            if keyspace and (table := getattr(_as_hql(statement), "table", None)):
                path = f"{keyspace}/{table.text}"
                if (schema := await self._schema_of(f"/{path}")) and not schema.typed:
                    cause = f"/{path} is a cell table, and in a keyspace hsh speaks CQL; USE '/', and name it '{path}'"
                    raise CqlSyntaxError(cause) from None
            raise _with_caret(error, statement) from None
        except InvalidRequest as error:
            if "is a cell table" in error.cause and _SETS_CDC.search(statement, 0, HEAD_BYTES):
                raise InvalidRequest(f"{error.cause}\n{_FEED_IN_HQL}") from None
            raise
        first = execution.first
        if isinstance(first, Rows):
            return Paged(partial(rendered, execution), first.warnings)
        return Nothing("; ".join(first.warnings))

    async def after_hql_refused(self, statement: bytes, namespace: str, error: HypercellError) -> Nothing | Paged:
        """Describe what only CQL can. Otherwise raise the error, with a hint if the statement seems to be CQL."""
        if re.fullmatch(rb"SHOW\s+KEYSPACES", statement, re.IGNORECASE):
            return await self.execute(b"DESCRIBE KEYSPACES", None)
        as_hql, as_cql = _as_hql(statement), _as_cql(statement)
        if isinstance(as_hql, hql.DescribeTable | hql.ShowCreateTable):
            schema = await self._schema_of(resolve(namespace, as_hql.table.text))
            if schema and (typed := schema.typed):
                return await self.execute(f'DESCRIBE "{typed.keyspace}"."{typed.name}"'.encode(), None)  # or a view
        if isinstance(as_cql, ast.Describe) and await self._describes_keyspaces(as_cql):
            return await self.execute(statement, None)
        if error.code is Code.HQL_PARSE_ERROR:
            hint = await self._hint(statement, namespace)
        elif "is a typed table" not in error.cause:
            hint = ""
        elif _KEEPS_CHANGES.search(statement, 0, HEAD_BYTES):
            hint = _FEED_IN_CQL
        else:
            hint = _INSTEAD.get(statement.split()[0].upper(), "")
        if hint:
            raise HypercellError(error.code, f"{error.cause}\n{hint}")
        raise error

    async def _describes_keyspaces(self, statement: ast.Describe) -> bool:
        if statement.what or statement.name is None:
            return statement.what != "table"
        with suppress(HypercellError):
            return statement.name.name in (await self.runner.schema()).keyspaces
        return False

    async def _hint(self, statement: bytes, namespace: str) -> str:
        if await seems_cql(statement, namespace, self._client):
            return "This is CQL, which hsh speaks in a keyspace: USE one, or write keyspace.table."
        if _SETS_CDC.search(statement, 0, HEAD_BYTES):
            return _FEED_IN_HQL
        if found := _QUALIFIED_TABLE.search(statement, 0, HEAD_BYTES):
            keyspace, table = map(bytes.decode, found.groups())
            return f"Here a table has no keyspace: write {table} after USE {keyspace}, or '{keyspace}/{table}' in /."
        return ""

    async def _schema_of(self, path: str) -> Schema | None:
        with suppress(HypercellError):
            return (await self._client.any_table(path)).schema
        return None


def _text_of(statement: bytes) -> str:
    """The splitter has taken the line break that CQL needs after a last comment."""
    try:
        text = statement.decode()
    except UnicodeDecodeError as error:
        cause = "CQL must be UTF-8; write other bytes as a blob, such as 0xff"
        line_start = statement.rfind(b"\n", 0, error.start) + 1
        column = len(statement[line_start : error.start].decode()) + 1
        raise CqlSyntaxError(cause, statement.count(b"\n", 0, error.start) + 1, column) from None
    return f"{text}\n" if re.search("--|//", text.rpartition("\n")[2]) else text


def _with_caret(error: CqlSyntaxError, statement: bytes) -> HypercellError:
    if not error.line:
        return error
    text = statement.decode(errors="surrogateescape")
    *above, line = f"{text}\n".split("\n", error.line)[: error.line]
    offset = len("\n".join([*above, line[: error.column - 1]]).encode(errors="surrogateescape"))
    return StatementError(error.code, error.reason, min(offset, len(statement))).shown_in(statement)


def _as_hql(statement: bytes) -> hql.Statement | None:
    with suppress(HypercellError):
        return parse_hql(statement) if len(statement) <= HEAD_BYTES else None
    return None


def _as_cql(statement: bytes) -> ast.Statement | None:
    with suppress(HypercellError):
        return parse(_text_of(statement)).statement if len(statement) <= HEAD_BYTES else None
    return None
