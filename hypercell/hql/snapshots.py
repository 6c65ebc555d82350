"""Runs the statements about snapshots."""

from __future__ import annotations

import time

from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError, pointing_at
from hypercell.hql.results import Lines
from hypercell.hql.statements import CloneSnapshot, CreateSnapshot, DropSnapshot, Name, ShowSnapshots
from hypercell.model.errors import Code, ignoring
from hypercell.model.paths import parts_of
from hypercell.model.units import SECOND


async def create(context: Context, statement: CreateSnapshot) -> None:
    path = _path(context, statement.snapshot)
    async with context.needing_table(statement.table):
        await context.client.create_snapshot(path, context.table_path(statement.table))


async def clone(context: Context, statement: CloneSnapshot) -> None:
    path, table_path = _path(context, statement.snapshot), context.table_path(statement.table)
    with (
        ignoring(Code.MASTER_TABLE_EXISTS, when=statement.if_not_exists),
        pointing_at(statement.snapshot.offset, Code.SNAPSHOT_NOT_FOUND),
    ):
        await context.client.clone_snapshot(path, table_path, replace=statement.replace)


async def drop(context: Context, statement: DropSnapshot) -> None:
    with ignoring(Code.SNAPSHOT_NOT_FOUND, when=statement.if_exists):
        await context.client.drop_snapshot(_path(context, statement.snapshot))


async def show(context: Context, statement: ShowSnapshots) -> Lines:
    snapshots = await context.client.snapshots(context.namespace)
    rows = [[each.name, each.table_path, _local_time(each.taken_at)] for each in snapshots]
    return Lines.of_rows(["snapshot", "table", "taken"], rows)


def _path(context: Context, name: Name) -> str:
    """Like a table's name, a snapshot's is always relative."""
    if not parts_of(name.text):
        raise StatementError(Code.INVALID_ARGUMENT, "a snapshot needs a name", name.offset)
    return context.table_path(name)


def _local_time(nanoseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(nanoseconds // SECOND))
