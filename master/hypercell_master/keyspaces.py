"""Creates, alters and drops keyspaces, user types, typed tables, and their indexes and views.

A statement is applied to the schema as it is in the master's turn, so statements from any number of gateways take
effect one after another. Each takes effect in one transaction, which also logs it for the gateways to follow.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import chain
from uuid import uuid4

from msgspec import json
from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import BATCH_BYTES, CHANGE_OVERHEAD_BYTES, Change, Create, Delete, Replace
from hypercell.catalog.identity import BUILT_IN_NAMESPACES
from hypercell.catalog.keyspaces import StoredTable, logging_edit, read_keyspaces, read_typed_table, read_typed_tables
from hypercell.catalog.records import BATCH_LOG_PATH, KeyspaceRecord, TableRecord, keyspace_node, name_node
from hypercell.cql.errors import AlreadyExists, InvalidRequest
from hypercell.cql.followed_schema import FollowedSchema
from hypercell.cql.needs import subject_of
from hypercell.cql.schema import Circumstances, Schema, SchemaChange, apply, is_system_keyspace
from hypercell.cql.schema.indexes import table_with_index, with_free_index_names
from hypercell.cql.schema.moving import move_table
from hypercell.cql.schema.names import check_keyspace_name
from hypercell.cql.schema.schemas import keyspace_of
from hypercell.cql.schema.views import views_of
from hypercell.cql.syntax import ast, parse
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.model.paths import split_path
from hypercell.model.ranges import RangeRecord
from hypercell.model.schema import StoredView, schema_of_typed
from hypercell.model.schema_rules import require_no_view
from hypercell.model.typed_schema import Keyspace, TypedTable
from hypercell.typed.kernels.partition_key import MIN_TOKEN, before_token
from hypercell_idl import keyspaces as calls
from hypercell_master.auto_snapshots import AutoSnapshots
from hypercell_master.context import Context
from hypercell_master.schemas import Schemas, empty_ranges
from hypercell_master.views import Views, listed_views

MAX_STATEMENT_CHARACTERS = 1 * MIB  # which is more than a transaction can hold
MAX_INLINE_CHARACTERS = 4 * KIB  # more are parsed on a thread
MAX_FIRST_RANGES = 16

_EVENTS: dict[type, tuple[calls.Change, calls.Target]] = {
    ast.CreateKeyspace: ("CREATED", "KEYSPACE"),
    ast.AlterKeyspace: ("UPDATED", "KEYSPACE"),
    ast.DropKeyspace: ("DROPPED", "KEYSPACE"),
    ast.CreateTable: ("CREATED", "TABLE"),
    ast.AlterTable: ("UPDATED", "TABLE"),
    ast.DropTable: ("DROPPED", "TABLE"),
    ast.CreateIndex: ("UPDATED", "TABLE"),
    ast.DropIndex: ("UPDATED", "TABLE"),
    ast.CreateView: ("CREATED", "TABLE"),
    ast.AlterView: ("UPDATED", "TABLE"),
    ast.DropView: ("DROPPED", "TABLE"),
    ast.CreateType: ("CREATED", "TYPE"),
    ast.AlterType: ("UPDATED", "TYPE"),
    ast.DropType: ("DROPPED", "TYPE"),
}


class Keyspaces:
    def __init__(self, context: Context, schemas: Schemas) -> None:
        self._context = context
        self._catalog = context.catalog
        self._schemas = schemas
        self.views = Views(context, schemas, self._first_ranges)
        self._followed = FollowedSchema(context.catalog, context.catalog.sync, context.tasks)
        self._parsing = asyncio.Lock()  # a tree takes some fifty times the memory of its text
        self._dropping_keyspaces: set[str] = set()
        self._has_inherited = False  # whether it has looked for the drops that an earlier master left unfinished

    async def change(self, call: calls.ChangeSchema, snapshots: AutoSnapshots) -> calls.SchemaOutcome:
        statement = await self._parse(call)
        keyspace, subject = call.path[1:], subject_of(statement).name
        outcome, dropped = calls.SchemaOutcome(), list[str]()
        kind = _EVENTS.get(type(statement))  # not from `plan`, which a retry of finished work does not run
        if isinstance(statement, ast.DropIndex):  # such a retry no longer finds the table
            table = table_with_index((await self._schema()).tables.get(keyspace, {}).values(), subject)
            kind, subject = (kind, table.name) if table else (("UPDATED", "KEYSPACE"), "")
        if kind:
            outcome.event = *kind, keyspace, None if kind[1] == "KEYSPACE" else subject

        async def plan() -> list[Change]:
            if isinstance(statement, ast.CreateKeyspace):
                _check_new_name(keyspace)
                await self._clear_away(keyspace)
            generation, single_copy = self._schemas.next_generation(), not self._context.storage.is_remote
            circumstances = Circumstances(call.current_keyspace, generation // 1000, uuid4(), single_copy)
            if (change := apply(await self._schema(), statement, circumstances)) is None:
                outcome.event = None
                return []
            outcome.warnings = (*unkept, *change.warnings)
            if isinstance(statement, ast.CreateKeyspace) and await self._catalog.children(name_node(call.path)):
                outcome.warnings += (f"{call.path} has cell tables or namespaces, which CQL leaves alone",)
            return await self._changes_for(change, dropped)

        unkept = await snapshots.take(call.token, await self._doomed(statement, keyspace), "dropped")
        if isinstance(statement, ast.AlterTable | ast.CreateIndex | ast.DropIndex):  # a range must meet every schema
            await self._settle(keyspace, subject)
        base = await self._base_of(statement, keyspace, subject)
        await self._settle(keyspace, base)
        try:
            await self._schemas.once(call.token, plan)
        except AlreadyExists:
            return calls.SchemaOutcome(outcome.event, already_exists=True)
        match statement:
            case ast.CreateTable():
                await self._schemas.until_open(f"{call.path}/{subject}")
            case ast.AlterTable() | ast.CreateIndex() | ast.DropIndex():
                await self._settle(keyspace, subject)
            case ast.CreateView():
                await self._schemas.until_open(f"{call.path}/{subject}")
                await self._settle(keyspace, base)
                await self._schemas.until_views_are_built(f"{call.path}/{base}")
            case ast.AlterView() | ast.DropView() if outcome.event:
                await self._settle(keyspace, base)
                if isinstance(statement, ast.DropView):
                    await self._schemas.until_gone(dropped)
            case ast.AlterType():
                users = _users_of(await self._schema(), keyspace, subject)
                await asyncio.gather(*(self._schemas.settle(f"{call.path}/{name}") for name in users))
            case ast.DropTable() if outcome.event:
                await self._schemas.until_gone(dropped)
            case ast.DropKeyspace() if outcome.event:
                async with self._schemas.turn:
                    outcome.warnings += await self._clear_away(keyspace)
                await self._schemas.until_gone([])
        return outcome

    async def truncate(self, call: calls.Truncate, snapshots: AutoSnapshots) -> tuple[str, ...]:
        async def contents() -> tuple[TableRecord, list[RangeRecord]]:
            if (table := await read_typed_table(self._catalog, call.path)) is None:
                raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no typed table {call.path}")
            require_no_view(call.path, table.stored.record.schema, "be truncated by itself")
            return TableRecord(self.views.emptied(table.typed, table)), self._first_ranges()

        async def with_views(_: str, record: TableRecord, old: TableRecord | None) -> tuple[TableRecord, list[Change]]:
            return await self.views.renew(record, [view.table for view in old.schema.views] if old else [])

        warnings = await snapshots.take(call.token, [call.path], "truncated")
        await self._schemas.install(call.token, call.path, contents, with_views, may_replace=True)
        return warnings

    async def restore(self, call: calls.RestoreKeyspace) -> None:
        async def plan() -> list[Change]:
            keyspace = json.decode(call.keyspace, type=Keyspace)
            _check_new_name(keyspace.name)
            await self._clear_away(keyspace.name)
            if keyspace.name in (await self._schema()).keyspaces or is_system_keyspace(keyspace.name):
                raise AlreadyExists(keyspace.name)
            return [await logging_edit(self._catalog, keyspace.name, None), *await self._putting(keyspace)]

        await self._schemas.once(call.token, plan)

    async def create_batch_log(self, call: calls.CreateBatchLog) -> None:
        async with self._schemas.turn:
            if await self._schemas.name(BATCH_LOG_PATH) is None:
                id, made = self._new_table(json.decode(call.table, type=TypedTable))
                await self._schemas.commit([*await self._schemas.new_name(BATCH_LOG_PATH, id), *made])

    async def place(
        self, path: str, record: TableRecord, replaced: TableRecord | None
    ) -> tuple[TableRecord, list[Change]]:
        """Fit a table from a snapshot or a backup into its keyspace. This is the `Placing` for those."""
        typed, old = record.schema.typed, replaced.schema.typed if replaced else None
        if replaced and bool(typed) != bool(old):
            kinds = ("a typed", "a cell") if old else ("a cell", "a typed")
            raise HypercellError(
                Code.INVALID_OPERATION, f"{path} is {kinds[0]} table, but the copy is of {kinds[1]} one"
            )
        if typed is None:
            return record, []
        if replaced:
            require_no_view(path, replaced.schema, "be replaced")
        is_renamed = split_path(path)[1] != typed.name
        schema, (namespace, name) = await self._schema(), split_path(path)
        if (keyspace := schema.keyspaces.get(namespace[1:])) is None or is_system_keyspace(keyspace.name):
            cause = f"{path} would be a typed table, but {namespace} is not a keyspace"
            raise HypercellError(Code.INVALID_OPERATION, f"{cause}; make one with CQL's CREATE KEYSPACE")
        with_types, typed = move_table(typed, keyspace, name)
        typed = with_free_index_names(typed, schema.tables[keyspace.name].values())
        if not (old and old.id == typed.id) and schema.has_table_with(typed.id):
            typed = replace(typed, id=uuid4())
        record = replace(record, schema=replace(record.schema, typed=typed))
        record, changes = await self.views.place(record, replaced, is_renamed, schema)
        changes += await self._putting(with_types) if with_types != keyspace else []
        names = [name, *(view.table.name for view in record.schema.views)]
        return record, [await logging_edit(self._catalog, keyspace.name, names), *changes]

    async def finish_drops(self) -> None:
        """Clear away the keyspaces whose DROP was cut short."""
        if not self._has_inherited:
            await self._catalog.sync()
            names = await self._catalog.children(records.KEYSPACES)
            self._dropping_keyspaces |= {*names} - (await read_keyspaces(self._catalog)).keys()
            self._has_inherited = True
        for name in [*self._dropping_keyspaces]:
            async with self._schemas.turn:
                await self._clear_away(name)

    async def _parse(self, call: calls.ChangeSchema) -> ast.SchemaStatement:
        if (size := len(call.statement)) > MAX_STATEMENT_CHARACTERS:
            raise InvalidRequest(f"the statement has {size} characters, and one on the schema may have {MIB}")
        async with self._parsing:
            is_long = size > MAX_INLINE_CHARACTERS
            parsed = await asyncio.to_thread(parse, call.statement) if is_long else parse(call.statement)
        if parsed.markers or not isinstance(statement := parsed.statement, ast.SchemaStatement):
            raise InvalidRequest("the statement does not change the schema, or has bind markers")
        if call.path != f"/{keyspace_of(subject_of(statement), call.current_keyspace)}":  # which the rights went by
            raise InvalidRequest(f"the statement is not about the keyspace {call.path}")
        return statement

    async def _schema(self) -> Schema:
        await self._followed.reload()
        return self._followed.schema

    async def _doomed(self, statement: ast.SchemaStatement, keyspace: str) -> list[str]:
        """Return the paths of the tables that the statement would drop."""
        if not isinstance(statement, ast.DropTable | ast.DropKeyspace) or is_system_keyspace(keyspace):
            return []
        tables = (await self._schema()).tables.get(keyspace, {})
        if isinstance(statement, ast.DropKeyspace):
            return [f"/{keyspace}/{name}" for name in tables]
        table = tables.get(statement.name.name)
        return [f"/{keyspace}/{table.name}"] if table and not views_of(table, tables.values()) else []

    async def _base_of(self, statement: ast.SchemaStatement, keyspace: str, subject: str) -> str:
        """Return the name of the table whose view the statement is about, if there is one."""
        if isinstance(statement, ast.AlterView | ast.DropView):
            view = (await self._schema()).tables.get(keyspace, {}).get(subject)
            return view.view.base if view and view.view else ""
        return statement.query.table.name if isinstance(statement, ast.CreateView) else ""

    async def _settle(self, keyspace: str, name: str) -> None:
        """Wait for a table and its views.

        The names are unchecked, and hyperspace closes the connection on which it is asked for a huge one.
        """
        if name and name in (tables := (await self._schema()).tables.get(keyspace, {})):
            for table in (tables[name], *views_of(tables[name], tables.values())):
                await self._schemas.settle(f"/{keyspace}/{table.name}")

    async def _changes_for(self, change: SchemaChange, dropped: list[str]) -> list[Change]:
        """The ids of the tables that it drops at once are added to `dropped`."""
        event, catalog = change.event, self._catalog
        name, names = event.keyspace, [table.name for table in (*change.tables, *change.dropped_tables)]
        if (event.change, event.target) == ("DROPPED", "KEYSPACE"):
            stored = await catalog.get(keyspace_node(name), KeyspaceRecord)
            assert stored, "keyspaces change only in our turn"
            self._dropping_keyspaces.add(name)
            marking = Replace(keyspace_node(name), replace(stored.record, dropped=True), stored.version)
            return [await logging_edit(catalog, name, None), marking]
        changes = [await logging_edit(catalog, name, names)]
        changes += await self._putting(change.keyspace) if change.keyspace else []
        after, new_ids = change.schema.tables[name], dict[str, str]()
        bases = {table.view.base for table in (*change.tables, *change.dropped_tables) if table.view}
        present = await read_typed_tables(catalog, name, {*names, *bases})
        for table in change.tables:
            if table.name not in present:
                new_ids[table.name], made = await self._creating(table)
                changes += made
        for table in (after[each] for each in present if each in after):
            old = present[table.name]
            views = listed_views(old.stored.record.schema, table, views_of(table, after.values()), new_ids)
            changes += await self._altering(old, table, views)
        for table in change.dropped_tables:
            changes += await self._dropping(present[table.name])
            dropped.append(present[table.name].id)
        return changes

    async def _putting(self, keyspace: Keyspace) -> list[Change]:
        """A namespace that has the name of a new keyspace becomes that keyspace."""
        node, record, path = keyspace_node(keyspace.name), KeyspaceRecord(keyspace), f"/{keyspace.name}"
        if stored := await self._catalog.read(node):
            return [Replace(node, record, stored[1])]
        if (name := await self._schemas.name(path)) and name.record.table:
            raise InvalidRequest(f"{path} is the name of a cell table, so no keyspace can have it")
        return [Create(node, record), *([] if name else await self._schemas.new_name(path, table=""))]

    async def _creating(self, table: TypedTable) -> tuple[str, list[Change]]:
        if taken := await self._schemas.name(path := table.path):
            raise InvalidRequest(f"{path} is the name of a {'cell table' if taken.record.table else 'namespace'}")
        id, made = self._new_table(table)
        return id, [*await self._schemas.new_name(path, id), *made]

    def _new_table(self, table: TypedTable) -> tuple[str, list[Change]]:
        id, record = records.new_id(), TableRecord(schema_of_typed(table, self._schemas.next_generation()))
        ranges = [Create(records.range_node(id, records.new_id()), range) for range in self._first_ranges()]
        return id, [Create(records.table_node(id), record), *ranges]

    def _first_ranges(self) -> list[RangeRecord]:
        """Tokens are spread evenly, so a table can use every range server from its first write."""
        count = min(len(self._context.open_servers()), MAX_FIRST_RANGES)
        return empty_ranges(tuple(before_token(MIN_TOKEN + part * 2**64 // count) for part in range(1, count)))

    async def _altering(self, old: StoredTable, table: TypedTable, views: tuple[StoredView, ...]) -> list[Change]:
        await self._schemas.require_no_pins(old.id)
        record, version = old.stored
        generation = self._schemas.next_generation(record.schema.generation)
        schema = replace(record.schema, typed=table, views=views, generation=generation)
        return [Replace(records.table_node(old.id), replace(record, schema=schema), version)]

    async def _dropping(self, table: StoredTable) -> list[Change]:
        name = name_node(table.typed.path)
        return [Delete(name), await self._schemas.dropping(table.id, table.stored)]

    async def _clear_away(self, name: str) -> tuple[str, ...]:
        """If the keyspace is marked as dropped, remove its tables and then itself. Return warnings. Call in the turn.

        What CQL does not show is not dropped with it: cell tables, namespaces and snapshots keep the namespace alive.
        """
        path, stored = f"/{name}", await self._catalog.get(keyspace_node(name), KeyspaceRecord)
        if stored is None or not stored.record.dropped:
            self._dropping_keyspaces.discard(name)
            return ()
        tables = [*(await read_typed_tables(self._catalog, name)).values()]
        for group in _in_groups(tables):
            await self._schemas.commit([*chain(*await asyncio.gather(*map(self._dropping, group)))])
            self._context.reach("keyspace.tables_dropped")
        is_used = await self._catalog.children(name_node(path)) or await self._schemas.snapshots_in(path)
        await self._schemas.commit([Delete(keyspace_node(name)), *([] if is_used else [Delete(name_node(path))])])
        self._dropping_keyspaces.discard(name)
        return (f"the namespace {path} stays, since it has cell tables, namespaces or snapshots",) if is_used else ()


def _check_new_name(keyspace: str) -> None:
    check_keyspace_name(keyspace)
    if f"/{keyspace}" in BUILT_IN_NAMESPACES:
        raise InvalidRequest(f"/{keyspace} is a built-in namespace, so no keyspace can have its name")


def _users_of(schema: Schema, keyspace: str, type: str) -> list[str]:
    tables = schema.tables.get(keyspace, {}).values()
    return [t.name for t in tables if any(part.name == type for column in t.columns for part in column.type.walk())]


def _in_groups(tables: Sequence[StoredTable]) -> list[list[StoredTable]]:
    """Each can be dropped in one transaction."""
    groups: list[list[StoredTable]] = []
    room = 0
    for table in tables:
        size = len(records.encode(table.stored.record)) + 2 * (CHANGE_OVERHEAD_BYTES + len(table.typed.name) + 100)
        if size > room:
            groups.append([])
            room = BATCH_BYTES
        groups[-1].append(table)
        room -= size
    return groups
