"""From a schema and a statement to the next schema."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from msgspec import Struct

from hypercell.cql.errors import AlreadyExists, InvalidRequest, Unauthorized, shown
from hypercell.cql.schema import indexes, keyspaces, tables, user_types, views
from hypercell.cql.schema.names import check_keyspace_name
from hypercell.cql.schema.schemas import Schema, keyspace_of
from hypercell.cql.schema.system_tables import is_system_keyspace
from hypercell.cql.syntax import ast
from hypercell.model.typed_schema import Keyspace, TypedTable


class Circumstances(Struct, frozen=True):
    keyspace: str | None  # from USE
    now: int  # microseconds from 1970, for the time at which a column is dropped
    new_table_id: UUID
    single_copy: bool = False  # storage is one disk, so a replication factor above 1 gets a warning


class Event(Struct, frozen=True):
    """As the protocol gives it, in a result and to the connections that listen."""

    change: Literal["CREATED", "UPDATED", "DROPPED"]
    target: Literal["KEYSPACE", "TABLE", "TYPE"]
    keyspace: str
    name: str | None = None


class SchemaChange(Struct, frozen=True):
    """Everything in it belongs to `event.keyspace`, and must be stored in one transaction."""

    schema: Schema
    event: Event
    keyspace: Keyspace | None = None  # if it is new or changed. Only the event says that it is dropped.
    tables: tuple[TypedTable, ...] = ()  # new or changed
    dropped_tables: tuple[TypedTable, ...] = ()
    warnings: tuple[str, ...] = ()


def apply(schema: Schema, statement: ast.SchemaStatement, circumstances: Circumstances) -> SchemaChange | None:
    """Return None if the statement changes nothing, for which the protocol's result is Void."""
    match statement:
        case ast.CreateIndex():
            return _create_index(schema, statement, circumstances)
        case ast.CreateCode(what):
            raise InvalidRequest(f"CREATE {what.upper()} is not supported: Hypercell never runs a user's code")
    name = statement.name if isinstance(statement.name, str) else keyspace_of(statement.name, circumstances.keyspace)
    _check_changeable(name, statement)
    match statement:
        case ast.CreateKeyspace() | ast.AlterKeyspace():
            return _put_keyspace(schema, statement, circumstances)
        case ast.DropKeyspace():
            return None if statement.if_exists and name not in schema.keyspaces else _drop_keyspace(schema, name)
        case ast.CreateTable():
            return _create_table(schema, name, statement, circumstances)
        case ast.CreateType():
            return _create_type(schema, schema.keyspace(name), statement)
        case ast.AlterTable() | ast.DropTable():
            return _change_table(schema, name, statement, circumstances)
        case ast.AlterType() | ast.DropType():
            return _change_type(schema, name, statement)
        case ast.DropIndex():
            return _drop_index(schema, name, statement)
        case ast.CreateView():
            return _create_view(schema, schema.keyspace(name), statement, circumstances)
        case ast.AlterView() | ast.DropView():
            return _change_view(schema, name, statement)
    if not statement.if_exists:
        raise InvalidRequest(f"keyspace {name} has no {statement.what} {shown(statement.name.name)}")
    return None


def _check_changeable(keyspace: str, statement: ast.SchemaStatement) -> None:
    if is_system_keyspace(keyspace):
        error = InvalidRequest if isinstance(statement, ast.CreateKeyspace | ast.DropIndex) else Unauthorized
        raise error(f"keyspace {keyspace} belongs to the system, and cannot be changed")
    check_keyspace_name(keyspace)


def _change(
    schema: Schema,
    event: Event,
    keyspace: Keyspace | None = None,
    put: Sequence[TypedTable] = (),
    dropped: Sequence[TypedTable] = (),
    warnings: tuple[str, ...] = (),
) -> SchemaChange | None:
    name = event.keyspace
    own = {**schema.tables.get(name, {}), **{table.name: table for table in put}}
    for table in dropped:
        del own[table.name]
    keyspaces = {**schema.keyspaces, name: keyspace or schema.keyspaces[name]}
    after = Schema(keyspaces, {**schema.tables, name: own}, schema.version)
    return None if after == schema else SchemaChange(after, event, keyspace, tuple(put), tuple(dropped), warnings)


def _put_keyspace(
    schema: Schema, statement: ast.CreateKeyspace | ast.AlterKeyspace, circumstances: Circumstances
) -> SchemaChange | None:
    name, exists = statement.name, statement.name in schema.keyspaces
    keyspaces.check_options(statement.options)
    if isinstance(statement, ast.AlterKeyspace):
        if statement.if_exists and not exists:
            return None
        keyspace = keyspaces.alter_keyspace(schema.keyspace(name), statement.options)
    elif "replication" not in statement.options:
        raise InvalidRequest("a keyspace needs the option replication")
    elif not exists:
        keyspace = keyspaces.create_keyspace(name, statement.options)
    elif statement.if_not_exists:
        return None
    else:
        raise AlreadyExists(name)
    warnings: tuple[str, ...] = ()
    if circumstances.single_copy and (factor := keyspaces.replication_factor(keyspace)) > 1:
        warnings = (f"keyspace {name} asks for {factor} copies, but this cluster keeps its data on a single disk",)
    return _change(schema, Event("UPDATED" if exists else "CREATED", "KEYSPACE", name), keyspace, warnings=warnings)


def _drop_keyspace(schema: Schema, name: str) -> SchemaChange:
    dropped = tuple(schema.tables[schema.keyspace(name).name].values())
    others = {other: keyspace for other, keyspace in schema.keyspaces.items() if other != name}
    after = Schema(others, {other: schema.tables[other] for other in others}, schema.version)
    return SchemaChange(after, Event("DROPPED", "KEYSPACE", name), dropped_tables=dropped)


def _create_table(
    schema: Schema, keyspace_name: str, statement: ast.CreateTable, circumstances: Circumstances
) -> SchemaChange | None:
    tables.check_definition(statement)
    keyspace, name = schema.keyspace(keyspace_name), statement.name.name
    if name in schema.tables[keyspace.name]:
        if statement.if_not_exists:
            return None
        raise AlreadyExists(keyspace.name, name)
    return _add_table(schema, tables.create_table(keyspace, statement, circumstances.new_table_id), circumstances)


def _add_table(schema: Schema, table: TypedTable, circumstances: Circumstances) -> SchemaChange | None:
    if table.id != circumstances.new_table_id and schema.has_table_with(table.id):
        raise InvalidRequest(f"another table already has the id {table.id}")
    return _change(schema, Event("CREATED", "TABLE", table.keyspace, table.name), put=[table])


def _change_table(
    schema: Schema, keyspace: str, statement: ast.AlterTable | ast.DropTable, circumstances: Circumstances
) -> SchemaChange | None:
    if statement.if_exists and statement.name.name not in schema.tables.get(keyspace, ()):
        return None
    table = schema.table(statement.name, keyspace)
    if table.view:
        verb = "DROP" if isinstance(statement, ast.DropTable) else "ALTER"
        raise InvalidRequest(f"{table.name} is a materialized view; use {verb} MATERIALIZED VIEW")
    own_views = views.views_of(table, schema.tables[keyspace].values())
    if isinstance(statement, ast.DropTable):
        if own_views:
            names = ", ".join(view.name for view in own_views)
            raise InvalidRequest(f"table {table.name} cannot be dropped before its materialized views: {names}")
        return _change(schema, Event("DROPPED", "TABLE", keyspace, table.name), dropped=[table])
    altered = tables.alter_table(schema.keyspace(keyspace), table, statement.change, circumstances.now)
    put = [altered, *views.follow_alter(own_views, table, altered)]
    return _change(schema, Event("UPDATED", "TABLE", keyspace, table.name), put=put)


def _create_view(
    schema: Schema, keyspace: Keyspace, statement: ast.CreateView, circumstances: Circumstances
) -> SchemaChange | None:
    if statement.query.table.keyspace not in (None, keyspace.name):
        raise InvalidRequest(f"a view must be in the keyspace of its table, which {keyspace.name} is not")
    base, name = schema.table(statement.query.table, keyspace.name), statement.name.name
    if taken := schema.tables[keyspace.name].get(name):
        if not taken.view:
            raise InvalidRequest(f"keyspace {keyspace.name} already has a table {name}")
        if statement.if_not_exists:
            return None
        raise AlreadyExists(keyspace.name, name)
    return _add_table(schema, views.create_view(keyspace, base, statement, circumstances.new_table_id), circumstances)


def _change_view(schema: Schema, keyspace: str, statement: ast.AlterView | ast.DropView) -> SchemaChange | None:
    view = schema.tables.get(keyspace, {}).get(statement.name.name)
    if not (view and view.view):
        if statement.if_exists:
            return None
        raise InvalidRequest(f"keyspace {keyspace} has no materialized view {shown(statement.name.name)}")
    if isinstance(statement, ast.DropView):
        return _change(schema, Event("DROPPED", "TABLE", keyspace, view.name), dropped=[view])
    altered = views.alter_view(view, statement.options)
    return _change(schema, Event("UPDATED", "TABLE", keyspace, view.name), put=[altered])


def _create_index(schema: Schema, statement: ast.CreateIndex, circumstances: Circumstances) -> SchemaChange | None:
    _check_changeable(keyspace_of(statement.table, circumstances.keyspace), statement)
    indexes.check_definition(statement)
    table = schema.table(statement.table, circumstances.keyspace)
    indexed = indexes.create_index(table, statement, indexes.index_names(schema.tables[table.keyspace].values()))
    return _change(schema, Event("UPDATED", "TABLE", table.keyspace, table.name), put=[indexed])


def _drop_index(schema: Schema, keyspace: str, statement: ast.DropIndex) -> SchemaChange | None:
    name = statement.name.name
    if table := indexes.table_with_index(schema.tables.get(keyspace, {}).values(), name):
        return _change(schema, Event("UPDATED", "TABLE", keyspace, table.name), put=[indexes.drop_index(table, name)])
    if statement.if_exists:
        return None
    raise InvalidRequest(f"keyspace {keyspace} has no index {shown(name)}")


def _create_type(schema: Schema, keyspace: Keyspace, statement: ast.CreateType) -> SchemaChange | None:
    if (name := statement.name.name) in keyspace.types_by_name:
        if statement.if_not_exists:
            return None
        raise InvalidRequest(f"keyspace {keyspace.name} already has a type {shown(name)}")
    return _change(schema, Event("CREATED", "TYPE", keyspace.name, name), user_types.create_type(keyspace, statement))


def _change_type(schema: Schema, keyspace_name: str, statement: ast.AlterType | ast.DropType) -> SchemaChange | None:
    keyspace, name = schema.keyspaces.get(keyspace_name), statement.name.name
    if not keyspace or name not in keyspace.types_by_name:
        if statement.if_exists:
            return None
        raise InvalidRequest(f"keyspace {schema.keyspace(keyspace_name).name} has no type {shown(name)}")
    own, type = schema.tables[keyspace.name].values(), keyspace.types_by_name[name]
    if isinstance(statement, ast.DropType):
        return _change(schema, Event("DROPPED", "TYPE", keyspace.name, name), user_types.drop_type(keyspace, own, type))
    altered = user_types.alter_type(keyspace, own, type, statement.change)
    return _change(schema, Event("UPDATED", "TYPE", keyspace.name, name), *altered)
