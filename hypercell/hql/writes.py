"""Runs INSERT, DELETE and INCREMENT. All cells are packed, and so checked, before any is sent."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from hypercell.bulk.kernels.tsv_write import measure
from hypercell.client.atomic import with_family_id
from hypercell.client.table import Table
from hypercell.hql.context import Context
from hypercell.hql.hints import family_hint
from hypercell.hql.intersections import common_rows
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Lines, Written
from hypercell.hql.statements import Check, DeleteRows, Increment, Mutation, OneColumn, Write
from hypercell.model.cells import Cells, Flag
from hypercell.model.conditions import Condition
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Packer, SchemaMismatch, UnknownFamily

MAX_INLINE_CELLS = 2000  # more are packed in a thread, so as not to block the event loop


class _SchemaMismatchAt(StatementError):
    pass


async def write(context: Context, statement: Write) -> Written | Lines:
    table = await context.table(statement.table)
    try:
        cells = await _packed(table, statement.mutations)
    except _SchemaMismatchAt:  # the cached schema may be stale
        await table.refresh()
        cells = await _packed(table, statement.mutations)
    if statement.one_version:
        cells = await _packed(table, await _version_deletes(table, statement.mutations))
    if statement.checks:
        return Lines.of_one("applied", await _write_if(table, statement.mutations[0].row, statement.checks, cells))
    if context.flush:
        await table.write(cells)
        return Written(table, *measure(cells.packed))
    mutator = table.mutator()
    await mutator.add(cells)
    return Written(table, *measure(cells.packed), unflushed=mutator)


async def delete_rows(context: Context, statement: DeleteRows) -> None:
    table, intervals = await context.table(statement.table), common_rows(statement.row_conditions)
    if any(not (each.start or each.end) for each in intervals):
        cause = "an empty prefix or lower bound would delete every row; for that, use TRUNCATE"
        raise HypercellError(Code.BAD_SCAN_SPEC, cause)
    await table.delete_rows(intervals)


async def increment(context: Context, statement: Increment) -> Lines:
    table, column = await context.table(statement.table), statement.column
    with _blaming(column, table):
        total = await table.increment(statement.row, column.family, column.qualifier or b"", statement.amount)
    return Lines.of_one("total", total)


async def _write_if(table: Table, row: bytes, checks: tuple[Check, ...], cells: Cells) -> bool:
    conditions = [Condition(column.family, column.qualifier, relation, value) for column, relation, value in checks]
    try:
        return await table.check_and_mutate(row, conditions, cells)
    except SchemaMismatch:
        for check, condition in zip(checks, conditions, strict=True):  # to point at the one that is at fault
            with _blaming(check.column, table):
                with_family_id(table.schema, table.families, row, condition)
        raise


async def _version_deletes(table: Table, deletes: list[Mutation]) -> list[Mutation]:
    """A version tombstone names one column, so look up the columns of a row or a family."""
    wide = [delete for delete in deletes if delete.flag != Flag.DELETE_VERSION]
    if not wide:
        return deletes
    first, families = wide[0], {delete.family for delete in wide if delete.flag == Flag.DELETE_FAMILY}
    assert first.timestamp is not None, "VERSION takes a timestamp"
    found = await table.columns_at(first.row, families, first.timestamp)
    return [
        *(delete for delete in deletes if delete.flag == Flag.DELETE_VERSION),
        *(first._replace(family=family, qualifier=qualifier, flag=Flag.DELETE_VERSION) for family, qualifier in found),
    ]


@contextmanager
def _blaming(column: OneColumn, table: Table) -> Iterator[None]:
    try:
        yield
    except SchemaMismatch as error:
        hint = family_hint(column.family, table.families)
        raise StatementError(error.code, error.cause + hint, column.offset) from error


async def _packed(table: Table, mutations: list[Mutation]) -> Cells:
    packer = Packer(table.families)
    if len(mutations) <= MAX_INLINE_CELLS:
        return _fill(packer, mutations)
    return await asyncio.to_thread(_fill, packer, mutations)


def _fill(packer: Packer, mutations: list[Mutation]) -> Cells:
    for row, family, qualifier, value, timestamp, flag, offset in mutations:
        try:
            packer.add(row, family, qualifier, value, timestamp, flag)
        except HypercellError as error:
            kind = _SchemaMismatchAt if isinstance(error, SchemaMismatch) else StatementError
            hint = family_hint(family, packer.families) if isinstance(error, UnknownFamily) else ""
            raise kind(error.code, error.cause + hint, offset) from error
    return Cells(packer.take(), packer.families)
