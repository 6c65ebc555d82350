"""USE, TRUNCATE, DESCRIBE and schema statements. They are checked when they run, against the schema of that moment."""

from __future__ import annotations

from uuid import UUID

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import Options
from hypercell.cql.paging import Offset, decode_state, encode_state
from hypercell.cql.plans.plan import Plan
from hypercell.cql.results import Columns, Result, Rows, SetKeyspace, Void, pack_rows
from hypercell.cql.schema import describe
from hypercell.cql.syntax import ast

_NO_TABLE = UUID(int=0)


class Use(Plan):
    def __init__(self, keyspace: str) -> None:
        self._keyspace = keyspace

    async def run(self, backend: Backend, options: Options) -> Result:
        if self._keyspace not in backend.schema.keyspaces:
            await backend.refresh_schema()
        return SetKeyspace(backend.schema.keyspace(self._keyspace).name)


class Truncate(Plan):
    def __init__(self, name: ast.Name, keyspace: str | None) -> None:
        self._name, self._keyspace = name, keyspace

    async def run(self, backend: Backend, options: Options) -> Result:
        await backend.refresh_schema()
        return Void(await backend.truncate(backend.schema.table(self._name, self._keyspace)))


class ChangeSchema(Plan):
    def __init__(self, text: str, current_keyspace: str | None, changed_keyspace: str) -> None:
        self._arguments = text, current_keyspace, changed_keyspace

    async def run(self, backend: Backend, options: Options) -> Result:
        return await backend.change_schema(*self._arguments)


class Describe(Plan):
    def __init__(self, statement: ast.Describe, keyspace: str | None) -> None:
        self._statement, self._keyspace = statement, keyspace

    async def run(self, backend: Backend, options: Options) -> Result:
        await backend.refresh_schema()
        cluster = await backend.describe_cluster()
        schema, start = backend.schema, 0
        if options.paging_state is not None:
            offset = decode_state(options.paging_state, Offset, _NO_TABLE)
            if offset.schema_version != schema.version:
                raise InvalidRequest("the schema has changed since the last page of this DESCRIBE; start it again")
            start = offset.rows
        described = describe(schema, self._statement, self._keyspace, cluster)
        end = start + options.page_size if options.page_size > 0 else len(described.rows)
        is_full = options.page_size > 0 and end <= len(described.rows)
        state = encode_state(Offset(schema.version, end), _NO_TABLE) if is_full else None
        columns = Columns("system", "describe", tuple(described.columns), tuple(described.columns.values()))
        rows = described.rows[start:end]
        return Rows(columns, len(rows), pack_rows(rows), state)
