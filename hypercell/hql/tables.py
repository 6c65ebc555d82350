"""Runs the statements that make, change, drop and show tables."""

from __future__ import annotations

from collections.abc import Callable

from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Lines, Nothing
from hypercell.hql.schema_builder import edited
from hypercell.hql.schema_files import in_place_of, read_schema
from hypercell.hql.schema_text import to_hql, to_rows
from hypercell.hql.statements import (
    Add,
    AlterTable,
    AlterTableWith,
    CreateTable,
    CreateTableLike,
    CreateTableWith,
    DescribeTable,
    DropTable,
    ExistsTable,
    KeepChanges,
    Name,
    ReadReplicas,
    RenameTable,
    ShowCreateTable,
    Truncate,
)
from hypercell.model.errors import Code, ignoring
from hypercell.model.schema import Schema
from hypercell.model.schema_xml import to_xml

MAX_ALTER_ATTEMPTS = 5  # an ALTER is retried if it conflicts with a concurrent one


async def create(context: Context, statement: CreateTable) -> None:
    empty = Schema((), statement.group_defaults, statement.family_defaults, statement.group_commit_interval)
    options = KeepChanges(statement.keep_changes), ReadReplicas(statement.read_replicas)
    schema = edited(empty, [*map(Add, statement.definitions), *options])
    await _create(context, statement, schema)


async def create_like(context: Context, statement: CreateTableLike) -> None:
    original = await context.table(statement.original, fresh=True)
    await _create(context, statement, original.schema)


async def create_with(context: Context, statement: CreateTableWith) -> None:
    await _create(context, statement, await read_schema(context, statement.file))


async def _create(context: Context, statement: CreateTable | CreateTableLike | CreateTableWith, schema: Schema) -> None:
    with ignoring(Code.MASTER_TABLE_EXISTS, when=statement.if_not_exists):
        await context.client.create_table(_own_path(context, statement.table), schema, statement.split_rows)


async def alter(context: Context, statement: AlterTable) -> None:
    await _alter(context, statement.table, lambda old: edited(old, statement.changes))


async def alter_with(context: Context, statement: AlterTableWith) -> None:
    new = await read_schema(context, statement.file)
    await _alter(context, statement.table, lambda old: in_place_of(old, new))


async def rename(context: Context, statement: RenameTable) -> None:
    async with context.needing_table(statement.table):
        await context.client.rename_table(_own_path(context, statement.table), _own_path(context, statement.new_name))


async def drop(context: Context, statement: DropTable) -> None:
    path = _own_path(context, statement.table)
    async with context.needing_table(statement.table):
        with ignoring(Code.TABLE_NOT_FOUND, when=statement.if_exists):
            await context.client.drop_table(path)


async def truncate(context: Context, statement: Truncate) -> Nothing:
    async with context.needing_table(statement.table):
        return Nothing("; ".join(await context.client.truncate_table(_own_path(context, statement.table))))


async def exists(context: Context, statement: ExistsTable) -> Lines:
    return Lines.of_one("exists", await context.client.table_exists(context.table_path(statement.table)))


async def show_create(context: Context, statement: ShowCreateTable) -> Lines:
    table = await context.table(statement.table, fresh=True)
    return Lines((to_hql(statement.table.text, table.schema),))


async def describe(context: Context, statement: DescribeTable) -> Lines:
    table = await context.table(statement.table, fresh=True)
    return Lines((to_xml(table.schema, statement.with_ids),), rows=to_rows(table.schema) if statement.brief else None)


async def _alter(context: Context, name: Name, edit: Callable[[Schema], Schema]) -> None:
    if "^." in name.text:
        raise StatementError(Code.UNSUPPORTED_OPERATION, "a pseudo table cannot be altered", name.offset)
    path = _own_path(context, name)
    for attempts_left in reversed(range(MAX_ALTER_ATTEMPTS)):
        table = await context.table(name, fresh=True)
        with ignoring(Code.MASTER_SCHEMA_GENERATION_MISMATCH, when=attempts_left > 0):
            await context.client.alter_table(path, edit(table.schema))
            break


def _own_path(context: Context, name: Name) -> str:
    """Return the path of a table that users may create, alter, rename or drop."""
    path = context.table_path(name)
    if path.rpartition("/")[2].startswith("^"):
        raise StatementError(Code.SYNTAX_ERROR, "a table's name may not start with '^'", name.offset)
    return path
