"""Runs INSERT, DELETE and INCREMENT. All cells are packed, and so checked, before any is sent."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from hypercell.cells import Cells
from hypercell.client.table import Table
from hypercell.errors import HypercellError
from hypercell.hql.context import Context
from hypercell.hql.places import StatementError
from hypercell.hql.results import Lines, Written
from hypercell.hql.statements import Increment, Mutation, OneColumn, Write
from hypercell.kernels.packing import Packer, SchemaMismatch
from hypercell.kernels.tsv_write import measure

MAX_INLINE_CELLS = 2000  # more are packed in a thread, so that the event loop goes on


class _SchemaMismatchAt(StatementError):
    pass


async def write(context: Context, statement: Write) -> Written | Lines:
    table = await context.table(statement.table)
    try:
        cells = await _packed(table, statement.mutations)
    except _SchemaMismatchAt:  # perhaps only with the schema that we had
        await table.refresh()
        cells = await _packed(table, statement.mutations)
    if statement.check:
        (column, expected), row = statement.check, statement.mutations[0].row
        with _blaming(column):
            applied = await table.check_and_put(row, column.family, column.qualifier, expected, cells)
        return Lines(("true" if applied else "false",))
    if context.flush:
        await table.write(cells)
        return Written(table, *measure(cells.packed))
    mutator = table.mutator()
    await mutator.add(cells)
    return Written(table, *measure(cells.packed), unflushed=mutator)


async def increment(context: Context, statement: Increment) -> Lines:
    table, column = await context.table(statement.table), statement.column
    with _blaming(column):
        return Lines((str(await table.increment(statement.row, column.family, column.qualifier, statement.amount)),))


@contextmanager
def _blaming(column: OneColumn) -> Iterator[None]:
    try:
        yield
    except SchemaMismatch as error:
        raise StatementError(error.code, error.cause, column.offset) from error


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
            raise kind(error.code, error.cause, offset) from error
    return Cells(packer.take(), packer.families)
